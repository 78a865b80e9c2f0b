/* Lists of hosts, in the order given. A host may recur. Mistakes are fatal, and name `place`. */
#pragma once

#include "control/launch_method.h"

struct kn_host {
    struct kn_login login;
    uint32_t slots;      /* 0 if unknown */
    uint32_t max_slots;  /* 0 if unlimited */
    uint32_t repeats;    /* of its name in a row, which have become this one item */
    const char *binding; /* as for -bind-to, or NULL */
};

struct kn_hosts {
    struct kn_host *items;
    size_t count;
    size_t mentions; /* how many names were added, of which neighbours may have become one item */
};

/* Adds the hosts of "[user@]name[:slots]". The name may hold ranges, or be an IPv6 address (in
 * brackets before :slots), or "+n2" for a host of the `allocation`. `like` gives the defaults. */
void kn_hosts_add(struct kn_hosts *hosts, const char *text, struct kn_host like,
                  struct kn_hosts allocation, const char *place);

/* Adds a list as on the command line, where a bare name is one slot. */
void kn_hosts_add_list(struct kn_hosts *hosts, const char *list, struct kn_hosts allocation,
                       const char *place);

uint32_t kn_hosts_parse_slots(const char *text, const char *place);

/* Whether a name or address is one of this machine's own. Asks no name server. */
bool kn_host_is_here(const char *name);
const char *kn_host_own_name(void);
