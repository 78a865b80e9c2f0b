#include "plan/hosts.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <ifaddrs.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/settings.h"
#include "common/die.h"
#include "common/number.h"
#include "common/pool.h"
#include "plan/host_range.h"

/* A name goes to ssh, which may put it into a ProxyCommand, and must not pass for an option. */
static const char *checked_name(const char *name, const char *kind, const char *place)
{
    bool is_valid = *name && *name != '-';
    for (const char *c = name; *c; c++)
        is_valid &= isalnum((unsigned char)*c) || strchr("._-:%@", *c);
    if (!is_valid)
        kn_die("%s: \"%.60s\" is not a %s name", place, name, kind);
    return name;
}

uint32_t kn_hosts_parse_slots(const char *text, const char *place)
{
    uint32_t slots;
    if (!kn_number_parse(text, &slots))
        kn_die("%s: \"%.60s\" is not a number of slots", place, text);
    return slots;
}

static bool is_ipv6(const char *text)
{
    struct in6_addr address;
    return strchr(text, ':') &&
           inet_pton(AF_INET6, kn_pool_text(text, strcspn(text, "%")), &address) == 1;
}

/* Cuts ":slots" off `*name`, and the brackets off an IPv6 address. */
static const char *take_slots(char **name)
{
    if (is_ipv6(*name))
        return NULL;
    char *end = strchr(*name, ']');
    if (**name == '[' && end && (!end[1] || end[1] == ':') &&
        is_ipv6(kn_pool_text(*name + 1, (size_t)(end - *name) - 1))) {
        *end = '\0';
        ++*name;
        return end[1] ? end + 2 : NULL;
    }
    char *slots = *name;
    strsep(&slots, ":");
    return slots;
}

static const char *allocated_host(const char *name, struct kn_hosts allocation, const char *place)
{
    uint32_t index;
    if (tolower((unsigned char)name[1]) != 'n' || !kn_number_parse(name + 2, &index))
        kn_die("%s: \"%.60s\" is not a host name; +n0 is the first allocated host", place, name);
    if (index >= allocation.count)
        kn_die("%s: there is no host %s in an allocation of %zu", place, name, allocation.count);
    return allocation.items[index].login.host;
}

/* A file with a line per slot stays short this way. */
static void append(struct kn_hosts *hosts, struct kn_host host)
{
    struct kn_host *last = hosts->count ? &hosts->items[hosts->count - 1] : NULL;
    if (last && !last->max_slots && !host.max_slots && !host.binding &&
        strcasecmp(last->login.host, host.login.host) == 0) {
        last->repeats++;
        last->slots =
            (uint32_t)KN_MIN((size_t)KN_MAX(last->slots, 1) + KN_MAX(host.slots, 1), INT32_MAX);
    } else {
        KN_APPEND(hosts->items, hosts->count) = host;
    }
}

void kn_hosts_add(struct kn_hosts *hosts, const char *text, struct kn_host like,
                  struct kn_hosts allocation, const char *place)
{
    char *name = kn_pool_copy(text);
    char *at = strrchr(name, '@');
    if (at) {
        *at = '\0';
        like.login.user = name;
        name = at + 1;
    }
    if (like.login.user)
        checked_name(like.login.user, "user", place);
    const char *slots = take_slots(&name);
    if (slots && kn_word_matches(slots, "[*] auto"))
        like.slots = 0;
    else if (slots && !(like.slots = kn_hosts_parse_slots(slots, place)))
        return;
    if (like.max_slots && like.slots > like.max_slots)
        kn_die("%s: slots=%u exceeds max_slots=%u", place, like.slots, like.max_slots);
    like.slots = like.slots ? like.slots : like.max_slots;

    struct kn_words names =
        kn_host_range_expand(*name == '+' ? allocated_host(name, allocation, place) : name,
                             KN_MOST_HOSTS - hosts->mentions, place);
    hosts->mentions += names.count;
    for (size_t i = 0; i < names.count; i++) {
        like.login.host = checked_name(names.items[i], "host", place);
        append(hosts, like);
    }
}

void kn_hosts_add_list(struct kn_hosts *hosts, const char *list, struct kn_hosts allocation,
                       const char *place)
{
    struct kn_words items = kn_host_range_split(list);
    for (size_t i = 0; i < items.count; i++)
        kn_hosts_add(hosts, items.items[i], (struct kn_host){.slots = 1}, allocation, place);
}

const char *kn_host_own_name(void)
{
    static struct utsname system;
    if (!*system.nodename)
        uname(&system);
    return system.nodename;
}

static bool is_own_address(int family, const char *text)
{
    struct in6_addr wanted;
    static struct ifaddrs *interfaces;
    if (inet_pton(family, text, &wanted) != 1 || (!interfaces && getifaddrs(&interfaces) < 0))
        return false;
    for (struct ifaddrs *interface = interfaces; interface; interface = interface->ifa_next) {
        const void *address = interface->ifa_addr;
        if (!address || interface->ifa_addr->sa_family != family)
            continue;
        if (family == AF_INET ? !memcmp(&((const struct sockaddr_in *)address)->sin_addr, &wanted,
                                        sizeof(struct in_addr))
                              : !memcmp(&((const struct sockaddr_in6 *)address)->sin6_addr, &wanted,
                                        sizeof wanted))
            return true;
    }
    return false;
}

/* "n1" is "n1.example.org", but "n1.a.org" is not "n1.b.org". */
static bool is_same_name(const char *a, const char *b)
{
    size_t shorter = KN_MIN(strlen(a), strlen(b));
    return strncasecmp(a, b, shorter) == 0 && strchr(".", a[shorter]) && strchr(".", b[shorter]);
}

bool kn_host_is_here(const char *name)
{
    const char *slurm_name = kn_env("SLURMD_NODENAME");
    return is_same_name(name, kn_host_own_name()) || is_same_name(name, "localhost") ||
           kn_word_matches(name, "127.0.0.1 ::1") || (slurm_name && !strcmp(name, slurm_name)) ||
           is_own_address(AF_INET, name) || is_own_address(AF_INET6, name);
}
