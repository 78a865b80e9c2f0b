/* Where on its node a rank runs, and memory that lies near another. */
#pragma once

#include "base/compiler.h"

/* The domains that hold all of a rank's CPUs, or KN_ANYWHERE where those span several. Only
 * `numa_node` is the system's number; the others merely tell domains apart. */
struct kn_locality {
    int16_t socket, numa_node, cache_group;
};

enum { KN_ANYWHERE = -1 };

/* On a machine that KOINE_SYSFS describes, local rank i counts as bound to CPU i. */
struct kn_locality kn_locality_find(void);

/* Runs `statement`, and has the pages that it allocates placed on that NUMA node if there is room.
 * A memory policy that the program or its launcher has set stays in force. */
#define KN_NEAR(numa_node, statement)                                                              \
    do {                                                                                           \
        const bool kn_has_policy_ = kn_prefer_numa_node(numa_node);                                \
        statement;                                                                                 \
        if (kn_has_policy_)                                                                        \
            kn_prefer_no_numa_node();                                                              \
    } while (0)

bool kn_prefer_numa_node(int numa_node);
void kn_prefer_no_numa_node(void);
