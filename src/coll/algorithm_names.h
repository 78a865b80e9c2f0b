/* The algorithms of the collectives, and how often each has run. choice.h picks among them. */
#pragma once

#include "coll/label.h"

#define KN_FOR_EACH_ALGORITHM(X)                                                                   \
    X(KN_LINEAR, "linear")                                                                         \
    X(KN_BINOMIAL, "binomial")                                                                     \
    X(KN_DISSEMINATION, "dissemination")                                                           \
    X(KN_RECURSIVE_DOUBLING, "recursive-doubling")                                                 \
    X(KN_RECURSIVE_HALVING, "recursive-halving")                                                   \
    X(KN_RABENSEIFNER, "rabenseifner")                                                             \
    X(KN_SCATTER_ALLGATHER, "scatter-allgather")                                                   \
    X(KN_REDUCE_BCAST, "reduce-bcast")                                                             \
    X(KN_ALLREDUCE_COPY, "allreduce-copy")                                                         \
    X(KN_RING, "ring")                                                                             \
    X(KN_BRUCK, "bruck")                                                                           \
    X(KN_PAIRWISE, "pairwise")                                                                     \
    X(KN_PAIRWISE_IN_PLACE, "pairwise-in-place")                                                   \
    X(KN_HIERARCHICAL, "hierarchical")                                                             \
    X(KN_MULTI_LEADER, "multi-leader")                                                             \
    X(KN_POOLED, "pooled")                                                                         \
    X(KN_SHM_FLAT, "shm-flat")                                                                     \
    X(KN_SHM_PIPELINE, "shm-pipeline")                                                             \
    X(KN_SHM_PAIRWISE, "shm-pairwise")                                                             \
    X(KN_SHM_TIERED, "shm-tiered")                                                                 \
    X(KN_SHM_ROUNDS, "shm-rounds")                                                                 \
    X(KN_SHM_RABENSEIFNER, "shm-rabenseifner")

enum kn_algorithm {
    /* For a call that moves no data on any rank. */
    KN_NO_ALGORITHM,
#define KN_AS_CONSTANT(constant, name) constant,
    KN_FOR_EACH_ALGORITHM(KN_AS_CONSTANT)
#undef KN_AS_CONSTANT
        KN_ALGORITHMS
};

KN_INLINE bool kn_algorithm_is_shm(enum kn_algorithm algorithm)
{
    return algorithm >= KN_SHM_FLAT;
}

const char *kn_algorithm_name(enum kn_algorithm algorithm);
/* For a kind below KN_SEGMENT_SETUP. */
const char *kn_collective_name(enum kn_collective kind);

/* How many calls of each collective have used each algorithm, for the profile. */
struct kn_algorithm_counts {
    int64_t calls[KN_SEGMENT_SETUP][KN_ALGORITHMS];
};

/* Counts a call, from any thread. `algorithms` has a bit for each that it used. */
void kn_algorithms_count(enum kn_collective kind, unsigned algorithms);
void kn_algorithms_read_counts(struct kn_algorithm_counts *counts);
