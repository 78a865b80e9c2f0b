/* The label of a collective call: its kind, its root and part of its number. Message tags and
 * stream headers carry it. So ranks that make different calls wait for each other, which the
 * deadlock report then explains, and do not take each other's data. The number keeps a rank that
 * had nothing to move in one call from taking the others' data of that call in the next. */
#pragma once

#include "base/compiler.h"

enum kn_collective {
    KN_BARRIER,
    KN_BCAST,
    KN_GATHER,
    KN_SCATTER,
    KN_ALLGATHER,
    KN_ALLTOALL,
    /* The w form too. */
    KN_ALLTOALLV,
    KN_REDUCE,
    KN_ALLREDUCE,
    KN_REDUCE_SCATTER,
    KN_SCAN,
    KN_EXSCAN,
    KN_NEIGHBOR,
    KN_SEGMENT_SETUP,
};

enum { KN_KIND_BITS = 4 };

/* `detail` is the root, or 0 for a kind that has none. */
KN_INLINE unsigned kn_label(enum kn_collective kind, unsigned detail)
{
    return detail << KN_KIND_BITS | kind;
}

KN_INLINE enum kn_collective kn_label_kind(unsigned label)
{
    return (enum kn_collective)(label & ((1U << KN_KIND_BITS) - 1));
}
