/* Whether the node's ranks outnumber the CPUs that they may use, by affinity or by quota. */
#pragma once

#include <stdbool.h>

struct kn_cpu_supply {
    int usable_cpus;
    bool is_oversubscribed;
    /* Whether a quota, and not the number of CPUs, is the limit. */
    bool is_rationed;
};

/* NULL until all the node's ranks have started. */
const struct kn_cpu_supply *kn_cpu_supply(void);

/* Also true until then, since the others may need this CPU to start. */
bool kn_is_oversubscribed(void);
