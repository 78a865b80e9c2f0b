#include "coll/algorithm_names.h"

#include <stdatomic.h>

_Static_assert(KN_ALGORITHMS <= 32, "a set of algorithms fits in an unsigned");

static _Atomic int64_t calls[KN_SEGMENT_SETUP][KN_ALGORITHMS];

const char *kn_algorithm_name(enum kn_algorithm algorithm)
{
#define AS_NAME(constant, name) [constant] = (name),
    static const char *const names[KN_ALGORITHMS] = {KN_FOR_EACH_ALGORITHM(AS_NAME)};
    return names[algorithm];
}

const char *kn_collective_name(enum kn_collective kind)
{
    static const char *const names[KN_SEGMENT_SETUP] = {
        [KN_BARRIER] = "barrier",     [KN_BCAST] = "bcast",
        [KN_GATHER] = "gather",       [KN_SCATTER] = "scatter",
        [KN_ALLGATHER] = "allgather", [KN_ALLTOALL] = "alltoall",
        [KN_ALLTOALLV] = "alltoallv", [KN_REDUCE] = "reduce",
        [KN_ALLREDUCE] = "allreduce", [KN_REDUCE_SCATTER] = "reduce_scatter",
        [KN_SCAN] = "scan",           [KN_EXSCAN] = "exscan",
        [KN_NEIGHBOR] = "neighbor"};
    return names[kind];
}

void kn_algorithms_count(enum kn_collective kind, unsigned algorithms)
{
    for (int algorithm = KN_NO_ALGORITHM + 1; algorithm < KN_ALGORITHMS; algorithm++)
        if (algorithms >> algorithm & 1)
            atomic_fetch_add_explicit(&calls[kind][algorithm], 1, memory_order_relaxed);
}

void kn_algorithms_read_counts(struct kn_algorithm_counts *counts)
{
    for (int kind = 0; kind < KN_SEGMENT_SETUP; kind++)
        for (int algorithm = 0; algorithm < KN_ALGORITHMS; algorithm++)
            counts->calls[kind][algorithm] =
                atomic_load_explicit(&calls[kind][algorithm], memory_order_relaxed);
}
