/* The second and third steps of binding: mapping a host's processes to objects, and ranking them.
 */
#pragma once

#include "bind/topology.h"

/* Neighbours in a list, which go on at its start if they reach its end. */
struct kn_stretch {
    size_t first, count;
};

/* The objects of one level. */
struct kn_objects {
    struct kn_cpu_group *items;
    size_t count;
    size_t *of_cpu; /* by a CPU's position in the machine */
    size_t cpu_count;
};

struct kn_objects kn_objects_of(struct kn_cpu_group machine, enum kn_level level);

/* Those that have any of these CPUs. */
struct kn_stretch kn_objects_over(const struct kn_objects *objects, struct kn_stretch cpus);

/* Where one process is mapped. */
struct kn_place {
    struct kn_stretch locale; /* of the machine's CPUs */
    size_t index, sharers;    /* among the processes of its locale */
    size_t round, object;     /* by which it is ranked, */
    size_t turn;              /* and then by when it was mapped */
};

/* The places of `count` processes, in the order in which they are mapped. */
struct kn_place *kn_map(const struct kn_binding *binding, struct kn_cpu_group machine,
                        size_t count);

/* Puts the places of one program's processes into the order of their ranks. */
void kn_rank(struct kn_ranking ranking, struct kn_cpu_group machine, struct kn_place *places,
             size_t count);
