/* The CPUs that this process may use, neighbours next to each other, and what each belongs to. */
#pragma once

#include "bind/cpus.h"
#include "control/binding.h"

struct kn_cpu {
    unsigned number;
    unsigned within[KN_LEVEL_MACHINE + 1]; /* equal for CPUs in the same object of a level */
};

/* Neighbouring CPUs: a whole machine, or one core, cache or package of it. */
struct kn_cpu_group {
    const struct kn_cpu *cpus;
    size_t count;
};

/* Lets hwloc's variables describe a machine to plan for in place of this one. */
void kn_topology_accept_description(void);
bool kn_topology_is_described(void);

/* Takes each CPU for a core of its own. */
struct kn_cpu_group kn_topology_flat(void);

/* Asks hwloc. Returns no CPUs, and says why, if it cannot. */
struct kn_cpu_group kn_topology_load(const char **why);

/* Cuts a group into the objects of a level, and returns how many there are. */
size_t kn_cpu_group_split(struct kn_cpu_group group, enum kn_level level,
                          struct kn_cpu_group **parts);
