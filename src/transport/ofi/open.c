/* Opening libfabric: what all workers have in common. */
#include <stdio.h>

#include "transport/ofi/provider.h"
#include "wireup/proof.h"

bool kn_ofi_open(const struct kn_fabric_hints *hints, struct kn_probe_result *probe)
{
    struct fi_info *info = kn_ofi_choose_provider(hints, probe);
    if (!info)
        return false;
    kn_ofi.rails[0] = info;
    kn_ofi.rail_count = 1;
    kn_ofi.ranks = hints->ranks;
    const char *provider = info->fabric_attr->prov_name;
    snprintf(probe->device, sizeof probe->device, "%s on %s", provider, info->domain_attr->name);
    /* Only puts wait for delivery, and they ask for it. */
    info->tx_attr->op_flags &= ~FI_DELIVERY_COMPLETE;
    kn_fabric_ofi.protocol =
        kn_hash_text((uint64_t)info->ep_attr->protocol << 32 | info->addr_format, provider);
    kn_fabric_ofi.subtransports = 1;
    /* Omni-Path's providers may read the job's key from the environment whenever they open a
     * context, and the environment cannot be changed safely once the program runs. */
    kn_fabric_ofi.gives_more_workers =
        strncmp(provider, "psm", 3) != 0 && strncmp(provider, "opx", 3) != 0;
    return true;
}

void kn_ofi_close(void)
{
    while (kn_ofi.rail_count)
        kn_ofi.fi_freeinfo(kn_ofi.rails[--kn_ofi.rail_count]);
}
