/* Which of a provider's domains a rank opens. */
#include "transport/fabric/nearest.h"
#include "transport/ofi/provider.h"

/* Providers name a domain after its device: "cxi0", "rdmap0s6-rdm". Those with "-dgram" are for
 * datagrams, over which a layer would emulate all else. */
static bool is_domain_of(const struct fi_info *info, const struct kn_port *port)
{
    const char *name = info->domain_attr->name;
    size_t length = strlen(port->device);
    return strncmp(name, port->device, length) == 0 &&
           (!name[length] || (name[length] == '-' && !strstr(name + length, "-dgram")));
}

/* The first one, which the provider holds best; if `model` is given, the first that is like it. */
static struct fi_info *find_domain(struct fi_info *domains, const struct kn_port *port,
                                   const struct fi_info *model)
{
    for (struct fi_info *info = domains; info; info = info->next)
        if (is_domain_of(info, port) &&
            (!model || (kn_ofi_are_alike(info, model) && info->addr_format == model->addr_format)))
            return info;
    return NULL;
}

static bool add_rail(const struct fi_info *info)
{
    struct fi_info *copy = kn_ofi.fi_dupinfo(info);
    if (copy)
        kn_ofi.rails[kn_ofi.rail_count++] = copy;
    return copy;
}

/* A rank gets its messages on one NIC, which any of a peer's must reach: so all are on a subnet. */
static bool share_out(const struct kn_fabric_hints *hints, const struct kn_ofi_provider *provider,
                      struct fi_info *domains, const struct kn_port *best)
{
    const struct kn_hardware *hardware = &hints->hardware;
    const struct fi_info *model = find_domain(domains, best, NULL);
    const struct kn_port *ports[KN_MOST_PORTS] = {best};
    int count = 1;
    for (const struct kn_port *port = best + 1; port < hardware->ports + hardware->count; port++)
        if (kn_ports_are_alike(port, best) && port->subnet == best->subnet &&
            strcmp(port->device, ports[count - 1]->device) != 0 &&
            find_domain(domains, port, model))
            ports[count++] = port;
    int share = kn_take_share_of_ports(ports, count, hints->local_rank, hints->local_ranks);
    share = provider->has_rails ? KN_MIN(share, KN_OFI_MOST_RAILS) : 1;
    for (int i = 0; i < share && add_rail(find_domain(domains, ports[i], model)); i++)
        ;
    kn_fabric_ofi.unused_ports = ~(UINT64_C(1) << (best - hardware->ports));
    return kn_ofi.rail_count;
}

bool kn_ofi_choose_rails(const struct kn_fabric_hints *hints,
                         const struct kn_ofi_provider *provider, struct fi_info *domains)
{
    uint64_t its_ports = 0;
    for (int i = 0; i < hints->hardware.count; i++) {
        const struct kn_port *port = &hints->hardware.ports[i];
        if (!(provider->networks & 1U << port->network))
            continue;
        if (find_domain(domains, port, NULL))
            return share_out(hints, provider, domains, port);
        its_ports |= UINT64_C(1) << i;
    }
    /* opx has one domain for all its NICs, and takes the nearest itself. */
    kn_fabric_ofi.unused_ports = ~its_ports;
    return (hints->is_demanded || !provider->drives_any_device) && add_rail(domains);
}
