#include "transport/tcp/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fnmatch.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>

#include "base/descriptors.h"
#include "base/files.h"
#include "base/memory.h"
#include "base/settings.h"
#include "wireup/number.h"

enum { MOST = KN_LENGTH(kn_tcp_own.list), BITS = 128, IPV4_BITS = 32 };

struct kn_tcp_addresses kn_tcp_own;

/* Every address of this node, allowed or not. */
static struct local {
    struct in6_addr address;
    int prefix_bits;
    /* The place of the first item of KOINE_TCP_INTERFACES that allows it, or -1. */
    int item;
    int speed;
    bool is_loopback;
    char interface[IF_NAMESIZE];
} * locals;
static int local_count;

union kn_tcp_sockaddr kn_tcp_sockaddr_of(const struct in6_addr *address, uint16_t port)
{
    union kn_tcp_sockaddr name = {.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)}};
    if (IN6_IS_ADDR_V4MAPPED(address)) {
        name.v4.sin_family = AF_INET;
        name.v4.sin_addr.s_addr = address->s6_addr32[3];
    } else {
        name.v6.sin6_addr = *address;
    }
    return name;
}

struct in6_addr kn_tcp_address_of(const struct sockaddr *name)
{
    if (name->sa_family == AF_INET6)
        return ((const struct sockaddr_in6 *)name)->sin6_addr;
    uint32_t v4 = ((const struct sockaddr_in *)name)->sin_addr.s_addr;
    return (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), v4}};
}

const char *kn_tcp_address_text(const struct in6_addr *address, char text[INET6_ADDRSTRLEN])
{
    if (IN6_IS_ADDR_V4MAPPED(address))
        return inet_ntop(AF_INET, &address->s6_addr32[3], text, INET6_ADDRSTRLEN);
    return inet_ntop(AF_INET6, address, text, INET6_ADDRSTRLEN);
}

static int common_bits(const struct in6_addr *a, const struct in6_addr *b)
{
    for (int i = 0; i < BITS / 32; i++)
        if (a->s6_addr32[i] != b->s6_addr32[i])
            return 32 * i + __builtin_clz(ntohl(a->s6_addr32[i] ^ b->s6_addr32[i]));
    return BITS;
}

/* `subnet` is an address, with or without "/bits". */
static bool lies_in(const struct in6_addr *address, char *subnet)
{
    const char *base = strsep(&subnet, "/");
    struct in6_addr start = {.s6_addr32[2] = htonl(0xffff)};
    bool is_v4 = inet_pton(AF_INET, base, &start.s6_addr32[3]) == 1;
    if (is_v4 != IN6_IS_ADDR_V4MAPPED(address) ||
        (!is_v4 && inet_pton(AF_INET6, base, &start) != 1))
        return false;
    int width = is_v4 ? IPV4_BITS : BITS, bits = subnet ? kn_parse_number(subnet) : width;
    return bits >= 0 && common_bits(address, &start) - (BITS - width) >= bits;
}

static int allowing_item(const char *interface, const struct in6_addr *address)
{
    char *items = kn_copy_string(kn_setting_text(KOINE_TCP_INTERFACES)), *rest = items;
    bool excludes = !*items || *rest == '^';
    int found = -1;
    rest += *rest == '^';
    for (int place = 0; rest && found < 0; place++) {
        char *item = strsep(&rest, ", \t\r\n");
        if (fnmatch(item, interface, FNM_CASEFOLD) == 0 || lies_in(address, item))
            found = place;
    }
    free(items);
    return !excludes ? found : found < 0 ? 0 : -1;
}

/* In Mb/s, or -1. Virtual links claim a speed too, so only those with hardware are asked. */
static int link_speed(const char *interface)
{
    return kn_parse_number(
        kn_first_line("/sys/class/net/%s/device/net/%s/speed", interface, interface).text);
}

static void add_local(const struct ifaddrs *entry)
{
    int family = entry->ifa_addr ? entry->ifa_addr->sa_family : AF_UNSPEC;
    if ((family != AF_INET && family != AF_INET6) || !entry->ifa_netmask)
        return;
    struct local local = {.address = kn_tcp_address_of(entry->ifa_addr),
                          .is_loopback = entry->ifa_flags & IFF_LOOPBACK,
                          .item = -1};
    snprintf(local.interface, sizeof local.interface, "%s", entry->ifa_name);
    struct in6_addr mask = kn_tcp_address_of(entry->ifa_netmask);
    local.prefix_bits = family == AF_INET ? BITS - IPV4_BITS : 0;
    for (int i = local.prefix_bits / 32; i < BITS / 32; i++)
        local.prefix_bits += __builtin_popcount(mask.s6_addr32[i]);
    if ((entry->ifa_flags & IFF_RUNNING) && !IN6_IS_ADDR_LINKLOCAL(&local.address))
        local.item = allowing_item(entry->ifa_name, &local.address);
    if (local.item >= 0 && !local.is_loopback)
        local.speed = link_speed(entry->ifa_name);
    locals = kn_reallocate(locals, local_count + 1, sizeof *locals);
    locals[local_count++] = local;
}

static int better_first(const void *left, const void *right)
{
    const struct local *a = left, *b = right;
    /* Loopback leads, so that a long list never crowds it out; no other node tries it. */
    return b->is_loopback - a->is_loopback ?: a->item - b->item ?: b->speed - a->speed ?:
           IN6_IS_ADDR_V4MAPPED(&b->address) - IN6_IS_ADDR_V4MAPPED(&a->address) ?:
           memcmp(&a->address, &b->address, sizeof a->address);
}

static bool decline_all(const struct ifaddrs *entries, struct kn_reason *why)
{
    const char *setting = kn_setting_text(KOINE_TCP_INTERFACES);
    if (!*setting)
        return kn_decline(why, "no network interface is up");
    char names[sizeof why->text] = "";
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
        if (entry->ifa_addr && entry->ifa_addr->sa_family == AF_PACKET &&
            (entry->ifa_flags & IFF_RUNNING))
            snprintf(names + strlen(names), sizeof names - strlen(names), " %s", entry->ifa_name);
    return kn_decline(why,
                      "KOINE_TCP_INTERFACES is '%.80s', which matches no address here; "
                      "the interfaces that are up are:%s",
                      setting, names);
}

bool kn_tcp_find_own_addresses(struct kn_reason *why)
{
    /* The failure detector's thread may be reading them. */
    if (kn_tcp_own.count)
        return true;
    struct ifaddrs *entries;
    if (getifaddrs(&entries) != 0)
        return kn_decline(why, "the network interfaces cannot be listed: %s", kn_error_text(errno));
    local_count = 0;
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
        add_local(entry);
    if (local_count)
        qsort(locals, local_count, sizeof *locals, better_first);
    for (int i = 0; i < local_count && kn_tcp_own.count < MOST; i++) {
        if (locals[i].item < 0 || (locals[i].is_loopback && kn_tcp_own.count))
            continue;
        kn_tcp_own.list[kn_tcp_own.count++] = locals[i].address;
        kn_tcp_own.has_loopback |= locals[i].is_loopback;
    }
    bool found = kn_tcp_own.count || decline_all(entries, why);
    freeifaddrs(entries);
    return found;
}

const char *kn_tcp_own_interface(int place)
{
    const struct local *local = locals;
    while (local->item < 0 || !IN6_ARE_ADDR_EQUAL(&local->address, &kn_tcp_own.list[place]))
        local++;
    return local->interface;
}

const char *kn_tcp_best_interface(void)
{
    return kn_tcp_own_interface(kn_tcp_own.has_loopback && kn_tcp_own.count > 1);
}

bool kn_tcp_is_own(const struct in6_addr *address)
{
    for (int i = 0; i < kn_tcp_own.count; i++)
        if (IN6_ARE_ADDR_EQUAL(address, &kn_tcp_own.list[i]))
            return true;
    return false;
}

enum nearness { ON_OUR_SUBNET, ROUTED, OURS };

static enum nearness nearness_of(const struct in6_addr *address)
{
    enum nearness nearness = ROUTED;
    for (const struct local *local = locals; local < locals + local_count; local++) {
        int bits = common_bits(address, &local->address);
        if (bits == BITS)
            return OURS;
        if (local->item >= 0 && bits >= local->prefix_bits)
            nearness = ON_OUR_SUBNET;
    }
    return nearness;
}

int kn_tcp_rank_addresses(struct kn_tcp_addresses *theirs)
{
    const struct kn_tcp_addresses given = *theirs;
    int placed = 0, usable = 0;
    for (enum nearness nearness = ON_OUR_SUBNET; nearness <= OURS; nearness++) {
        usable = placed;
        for (int i = 0; i < given.count; i++)
            if (nearness_of(&given.list[i]) == nearness)
                theirs->list[placed++] = given.list[i];
    }
    /* A peer all of whose addresses are ours is on this machine. */
    return usable ?: placed;
}
