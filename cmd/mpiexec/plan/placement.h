/* Mapping processes to hosts. */
#pragma once

#include "plan/hosts.h"

enum { KN_MOST_RANKS = 1 << 24 };

struct kn_policy {
    uint32_t per_host;    /* in place of the list's slots; 0 keeps them */
    uint32_t round_robin; /* ranks for each host in turn; 0 fills a host first */
    bool is_sequential;   /* a rank for each name in the list, whatever its slots */
    bool no_oversubscription;
};

/* How many ranks fit before the list is used a second time. */
size_t kn_placement_slots(struct kn_hosts hosts, const struct kn_policy *policy);

/* The host of each of `count` ranks. */
const struct kn_login **kn_place(struct kn_hosts hosts, const struct kn_policy *policy,
                                 size_t count);

/* PMI_process_mapping for ranks on the given agents, or NULL if a PMI value cannot hold it. */
const char *kn_placement_describe(const uint32_t *agent_of_rank, uint32_t size);
