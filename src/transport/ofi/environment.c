/* The variables that libfabric and its providers read, once for the whole process. */
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "transport/ofi/provider.h"
#include "wireup/wireup.h"

/* Before 2.0, libfabric asks in a way that many kernels allow only to root. */
static bool may_use_userfaultfd(void)
{
    enum { USER_MODE_ONLY = 1 };
    int flags = kn_ofi.fi_version() >= FI_VERSION(2, 0) ? USER_MODE_ONLY : 0;
    int fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | flags);
    if (fd >= 0)
        close(fd);
    return fd >= 0;
}

/* The default monitor of libfabric's cache patches the C library. Two providers cannot do without
 * a cache: opx does not open, and cxi pins memory for every message. */
static void avoid_memory_hooks(const struct kn_hardware *hardware, struct kn_process_state *process)
{
    bool needs_monitor = kn_hardware_has(hardware, KN_NETWORK_OMNI_PATH);
    bool needs_cache = needs_monitor || kn_hardware_has(hardware, KN_NETWORK_SLINGSHOT);
    if (needs_cache && may_use_userfaultfd())
        kn_set_defaults(process, "FI_MR_CACHE_MONITOR=userfaultfd");
    else if (!needs_monitor)
        kn_set_defaults(process, "FI_MR_CACHE_MONITOR=disabled FI_MR_CACHE_MAX_COUNT=0 "
                                 "FI_MR_CACHE_MAX_SIZE");
}

/* Jobs on Omni-Path that share a node must not share a key. */
static void set_job_keys(unsigned long long name, struct kn_process_state *process)
{
    for (int version = 2; version <= 3; version++)
        kn_set_defaults(process, "FI_PSM%d_UUID=%08llx-%04llx-%04llx-0000-000000000001", version,
                        name >> 32, name >> 16 & 0xffff, name & 0xffff);
    kn_set_defaults(process, "FI_OPX_UUID=%016llx%016x", name, 1);
}

/* Over verbs, rxm makes a completion queue of 256 entries for each peer that it is told to expect,
 * 1024 by default: too few for a large job, and more than some NICs can hold. The least here leaves
 * room for spawned peers and other users, and the most fits a ConnectX. */
static void set_universe_size(const struct kn_fabric_hints *hints, struct kn_process_state *process)
{
    enum { LEAST_PEERS = 120, MOST_PEERS = 16000 };
    if (!kn_hardware_has(&hints->hardware, KN_NETWORK_EFA) &&
        !kn_hardware_has(&hints->hardware, KN_NETWORK_SLINGSHOT))
        kn_set_defaults(process, "FI_UNIVERSE_SIZE=%d",
                        KN_MIN(KN_MAX(hints->ranks, LEAST_PEERS), MOST_PEERS));
}

void kn_ofi_environment(const struct kn_fabric_hints *hints, struct kn_process_state *process,
                        bool is_bound)
{
    /* The PSM libraries would install signal handlers as they load, and bind the process anew. */
    kn_set_defaults(process, "IPATH_NO_BACKTRACE=1");
    kn_set_defaults(process, "HFI_NO_BACKTRACE=1");
    kn_set_defaults(process, "HFI_NO_CPUAFFINITY=1");
    /* libfabric reads its own only at the first fi_getinfo(). */
    if (!is_bound)
        return;
    /* It excludes a provider that does not exist. */
    if (hints->ignores_settings)
        kn_override_variable(process, "FI_PROVIDER=^none");
    if (!hints->allows_memory_hooks)
        avoid_memory_hooks(&hints->hardware, process);
    /* Its cache would hold device memory that the program has freed. */
    if (hints->expects_device_memory)
        kn_set_defaults(process, "FI_MR_CUDA_CACHE_MONITOR_ENABLED=0");
    /* On older kernels EFA aborts a program that forks, or one that asks for both of these. */
    kn_set_defaults(process, "FI_EFA_FORK_SAFE=1 FI_EFA_USE_HUGE_PAGE");
    /* Slingshot would abort once unexpected messages have filled the NIC's lists. */
    kn_set_defaults(process, "FI_CXI_RX_MATCH_MODE=hybrid");
    /* Removing a failed peer's address then closes its connection. */
    if (kn_job.tolerates_failures)
        kn_set_defaults(process, "FI_AV_REMOVE_CLEANUP=1");
    set_universe_size(hints, process);
    set_job_keys(hints->job_name, process);
}
