/* Opening libfabric: what all workers have in common. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/settings.h"
#include "transport/ofi/provider.h"
#include "wireup/proof.h"

#define OLDEST_KNOWN FI_VERSION(1, 11)

struct kn_ofi kn_ofi;

bool kn_ofi_bind(void *library, struct kn_probe_result *probe)
{
    bool has_all = true;
#define BIND(name) has_all &= (*(void **)&kn_ofi.name = dlsym(library, #name)) != NULL;
    KN_OFI_FUNCTIONS(BIND)
    if (!has_all || kn_ofi.fi_version() < OLDEST_KNOWN)
        return false;
    snprintf(probe->library, sizeof probe->library, "libfabric %u.%u",
             FI_MAJOR(kn_ofi.fi_version()), FI_MINOR(kn_ofi.fi_version()));
    return true;
}

/* Slingshot delivers only within one virtual network (VNI), which the batch system gives a job. */
static uint32_t virtual_network_of(const struct fi_info *info)
{
    /* As in the provider's fi_cxi_ext.h, which only a libfabric with cxi installs. */
    const struct {
        uint32_t version, address, resource_group, vni;
    } *nic = info->nic ? info->nic->prov_attr : NULL;
    return nic && nic->version == 1 ? nic->vni : strtoul(kn_env("SLINGSHOT_VNIS") ?: "0", NULL, 10);
}

/* Omni-Path joins only processes with one key. */
static const char *job_key_of(const struct kn_ofi_provider *provider)
{
    if (!provider->reads_job_key || !(provider->networks & 1U << KN_NETWORK_OMNI_PATH))
        return "";
    return kn_env(strcmp(kn_ofi.rails[0]->fabric_attr->prov_name, "opx") == 0 ? "FI_OPX_UUID"
                                                                              : "FI_PSM2_UUID")
               ?: "";
}

bool kn_ofi_open(const struct kn_fabric_hints *hints, struct kn_probe_result *probe)
{
    struct kn_ofi_provider provider;
    if (!kn_ofi_choose_provider(hints, &provider, probe))
        return false;
    const struct fi_info *info = kn_ofi.rails[0];
    kn_ofi.ranks = hints->ranks;
    const char *layers = info->fabric_attr->prov_name;
    snprintf(probe->device, sizeof probe->device, "%s on %s", layers, info->domain_attr->name);
    for (int i = 1; i < kn_ofi.rail_count; i++)
        kn_text_append(probe->device, sizeof probe->device, "%s",
                       kn_ofi.rails[i]->domain_attr->name);

    char protocol[200];
    snprintf(protocol, sizeof protocol, "%s %u %d %.64s", layers,
             provider.networks & 1U << KN_NETWORK_SLINGSHOT ? virtual_network_of(info) : 0,
             (info->caps & FI_TAGGED) != 0, job_key_of(&provider));
    kn_fabric_ofi.protocol =
        kn_hash_text((uint64_t)info->ep_attr->protocol << 32 | info->addr_format, protocol);
    kn_ofi.times_out = provider.times_out;
    /* Over tcp, rxm 1.17 would free a read twice if it closed a connection in its midst. */
    kn_ofi.closes_connections = kn_ofi.fi_version() >= FI_VERSION(1, 17) &&
                                strcmp(layers, "verbs;ofi_rxm") == 0 &&
                                strcmp(kn_env("FI_AV_REMOVE_CLEANUP") ?: "", "1") == 0;
    kn_fabric_ofi.subtransports = 1;
    kn_fabric_ofi.offloads_atomics = kn_fabric_ofi.has_atomics && provider.offloads_atomics;
    kn_fabric_ofi.device_memory_problem =
        kn_ofi.has_hmem ? NULL
        : provider.has_gpu_rdma && !hints->expects_device_memory
            ? "CUDA was not loaded before MPI_Init; KOINE_GPU_RDMA=on asks libfabric for it anyway"
            : "libfabric's provider does not reach device memory";
    /* The key is in the environment only while the fabric opens. */
    kn_fabric_ofi.gives_more_workers = !provider.reads_job_key;
    return true;
}

void kn_ofi_close(void)
{
    while (kn_ofi.rail_count)
        kn_ofi.fi_freeinfo(kn_ofi.rails[--kn_ofi.rail_count]);
}
