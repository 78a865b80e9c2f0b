/* The variables that libfabric and its providers read as they load. */
#include <stdio.h>

#include "transport/ofi/provider.h"

const char *const *kn_ofi_environment(const struct kn_fabric_hints *hints)
{
    /* Jobs on Omni-Path that share a node must not share a key. */
    static char psm2_key[64], psm3_key[64], opx_key[64];
    unsigned long long name = hints->job_name;
    char uuid[40];
    snprintf(uuid, sizeof uuid, "%08llx-%04llx-%04llx-0000-000000000001", name >> 32,
             name >> 16 & 0xffff, name & 0xffff);
    snprintf(psm2_key, sizeof psm2_key, "FI_PSM2_UUID=%s", uuid);
    snprintf(psm3_key, sizeof psm3_key, "FI_PSM3_UUID=%s", uuid);
    snprintf(opx_key, sizeof opx_key, "FI_OPX_UUID=%016llx%016x", name, 1);
    static const char *const variables[] = {
        /* For Omni-Path alone: opx does not open without a monitor, and this one needs no hooks. */
        "FI_MR_CACHE_MONITOR=userfaultfd",
        /* No hooks on the allocator, and so no cache of registrations. */
        "FI_MR_CACHE_MONITOR=disabled", "FI_MR_CACHE_MAX_COUNT=0",
        /* The PSM libraries would install signal handlers, and bind the process anew. */
        "IPATH_NO_BACKTRACE=1", "HFI_NO_BACKTRACE=1", "HFI_NO_CPUAFFINITY=1",
        /* On older kernels, EFA would abort a program that forks. */
        "FI_EFA_FORK_SAFE=1",
        /* Slingshot would abort once unexpected messages have filled the NIC's lists. */
        "FI_CXI_RX_MATCH_MODE=hybrid", psm2_key, psm3_key, opx_key, NULL};
    for (int i = 0; i < hints->hardware.count; i++)
        if (hints->hardware.ports[i].network == KN_NETWORK_OMNI_PATH)
            return variables;
    return variables + 1;
}
