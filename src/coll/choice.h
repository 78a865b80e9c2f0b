/* The choice of an algorithm: one function for each collective.
 *
 * All members of a subgroup must choose alike. So these functions see only values that all members
 * share: the subgroup's size and placement, whether it has a segment, the parameters that the
 * segment was made with, and the arguments that the standard requires to agree. They never see the
 * caller's rank, buffers or datatypes, and count a vector in bytes, since ranks may count it in
 * different elements.
 *
 * An entry point's fast path and the executor's path both ask here, and then call the same function
 * of shm/shm.h. So whichever of the two a rank takes, it makes the same call on the segment.
 *
 * Some nodes may have a segment and others not. A choice that affects the messages between nodes is
 * made for a subgroup that spans them, which never has one. */
#pragma once

#include "coll/algorithm_names.h"
#include "coll/blocks.h"
#include "coll/hierarchy.h"
#include "coll/order.h"
#include "coll/shm/segment.h"

/* A root that stands for all members. */
enum { KN_EVERYONE = -1 };

enum {
    /* The longest vector that KN_SHM_FLAT reduces. */
    KN_SHORT_VECTOR_BYTES = 512,
    /* The longest that always passes through a segment in one chunk, as a user's operation needs.
     */
    KN_WHOLE_VECTOR_BYTES = 4 << 10,
    /* Above this, every rank should carry its part of a reduction's traffic between nodes. */
    KN_ONE_LEADER_UP_TO_BYTES = 16 << 10,
};

KN_INLINE bool kn_spans_shared_nodes(const struct kn_subgroup *group)
{
    return group->hierarchy && group->hierarchy->has_two_levels;
}

/* Whether it pays that each member hears from every other, where a tree could serve. */
KN_INLINE bool kn_flat_pays(const struct kn_subgroup *group)
{
    return group->segment && (group->ranks.size <= 32 || group->segment->oversubscribed);
}

KN_INLINE enum kn_algorithm kn_choose_barrier_algorithm(const struct kn_subgroup *group)
{
    if (kn_flat_pays(group))
        return KN_SHM_FLAT;
    return kn_spans_shared_nodes(group) ? KN_HIERARCHICAL : KN_DISSEMINATION;
}

/* The first half of a barrier, in which member 0 learns that all have come. */
KN_INLINE enum kn_algorithm kn_choose_fan_in_algorithm(const struct kn_subgroup *group)
{
    return group->segment ? KN_SHM_PIPELINE : KN_BINOMIAL;
}

KN_INLINE enum kn_algorithm kn_choose_bcast_algorithm(const struct kn_subgroup *group, size_t bytes)
{
    enum { LONG_PART = 16 << 10 };
    if (kn_unlikely(!bytes))
        return KN_NO_ALGORITHM;
    if (group->segment)
        return KN_SHM_PIPELINE;
    if (kn_spans_shared_nodes(group))
        return KN_HIERARCHICAL;
    /* Up to four members, the tree's root sends no more than it would otherwise. */
    if (group->ranks.size > 4 && bytes >= (size_t)group->ranks.size * LONG_PART)
        return KN_SCATTER_ALLGATHER;
    return KN_BINOMIAL;
}

/* Whether a gather or scatter takes the binomial tree if its blocks are short. */
KN_INLINE bool kn_gather_may_take_tree(const struct kn_subgroup *group, bool is_even)
{
    return is_even && group->ranks.size >= 8;
}

/* For scatter too. `bytes`, of a block, counts only if the blocks are even. */
KN_INLINE enum kn_algorithm kn_choose_gather_algorithm(const struct kn_subgroup *group,
                                                       bool is_even, size_t bytes)
{
    if (kn_unlikely(is_even && !bytes))
        return KN_NO_ALGORITHM;
    if (group->segment)
        return KN_SHM_PIPELINE;
    /* A tree saves the root's time on messages, but moves the data several times. */
    return kn_gather_may_take_tree(group, is_even) && bytes <= 1024 ? KN_BINOMIAL : KN_LINEAR;
}

/* `bytes`, of a block, counts only if the blocks are even. */
KN_INLINE enum kn_algorithm kn_choose_alltoall_algorithm(const struct kn_subgroup *group,
                                                         bool is_even, size_t bytes, bool in_place)
{
    enum { FLAT_BELOW_BYTES_PER_MEMBER = 25 };
    const size_t size = (size_t)group->ranks.size;
    if (kn_unlikely(is_even && !bytes))
        return KN_NO_ALGORITHM;
    if (group->segment && is_even)
        return bytes < size * FLAT_BELOW_BYTES_PER_MEMBER && bytes * size <= KN_MAX_CHUNK_BYTES
                   ? KN_SHM_FLAT
                   : KN_SHM_PAIRWISE;
    if (group->segment && !in_place)
        return KN_SHM_PIPELINE;
    /* Bruck's algorithm sends few messages, but moves each block several times. */
    if (is_even && size >= 16 && bytes <= 256)
        return KN_BRUCK;
    return in_place ? KN_PAIRWISE_IN_PLACE : KN_PAIRWISE;
}

/* Only the lengths of the blocks count. */
KN_INLINE enum kn_algorithm kn_choose_allgather_algorithm(const struct kn_subgroup *group,
                                                          const struct kn_blocks *all)
{
    /* From this many bytes a member on average, the ring's many steps no longer count. */
    enum { RING_FROM_BYTES = 32 << 10 };
    const int size = group->ranks.size;
    const bool is_even = all->shape == KN_BLOCKS_EVEN;
    const size_t each = is_even ? (size_t)(all->count * all->type->size) : 0;
    if (kn_unlikely(is_even && !each))
        return KN_NO_ALGORITHM;
    /* Between two members it is an all-to-all. */
    if (group->segment)
        return size == 2 && is_even ? kn_choose_alltoall_algorithm(group, true, each, false)
                                    : KN_SHM_PIPELINE;
    size_t total = each * (size_t)size;
    for (int member = 0; !is_even && member < size; member++)
        total += kn_block(all, member).bytes;
    if (size <= 3 || total >= (size_t)size * RING_FROM_BYTES)
        return KN_RING;
    return group->hierarchy && group->hierarchy->in_order ? KN_HIERARCHICAL : KN_BRUCK;
}

/* The part of the choice that reduce, allreduce and reduce-scatter have in common: how a segment
 * would best reduce the vector, or KN_NO_ALGORITHM if messages are better or there is no segment. A
 * user's operation must get whole vectors. */
KN_INLINE enum kn_algorithm kn_shm_reduction_algorithm(const struct kn_subgroup *group,
                                                       size_t bytes, bool is_users_op)
{
    const size_t size = (size_t)group->ranks.size;
    if (!group->segment)
        return KN_NO_ALGORITHM;
    if (kn_likely(bytes <= KN_SHORT_VECTOR_BYTES))
        return kn_flat_pays(group) ? KN_SHM_FLAT : KN_NO_ALGORITHM;
    /* Dividing the work among the members costs a second step. */
    if (bytes >= size * sizeof(double) &&
        bytes * (size - 2) >= (group->segment->oversubscribed ? 32 << 10 : 8 << 10))
        return is_users_op ? KN_NO_ALGORITHM : KN_SHM_RABENSEIFNER;
    if (is_users_op && bytes > KN_WHOLE_VECTOR_BYTES)
        return KN_NO_ALGORITHM;
    return kn_flat_pays(group) ? KN_SHM_PIPELINE : KN_NO_ALGORITHM;
}

/* Recursive halving doubles the steps. Between two leaves of the reduction tree it saves no
 * traffic, only half of the combining; and between four, a quarter of the traffic. */
KN_INLINE size_t kn_shortest_vector_to_halve(const struct kn_subgroup *group)
{
    const int leaves = kn_order_of(group->ranks.size).leaves;
    return leaves <= 2 ? 512 << 10 : leaves == 4 ? 64 << 10 : 16 << 10;
}

/* Whether some ranks can combine within their node first, without changing the order. */
KN_INLINE bool kn_has_aligned_groups(const struct kn_subgroup *group)
{
    return group->hierarchy && group->hierarchy->aligned_size > 1;
}

KN_INLINE enum kn_algorithm kn_choose_reduce_algorithm(const struct kn_subgroup *group,
                                                       size_t bytes, bool is_users_op)
{
    if (kn_unlikely(!bytes))
        return KN_NO_ALGORITHM;
    const enum kn_algorithm shm = kn_shm_reduction_algorithm(group, bytes, is_users_op);
    /* Members that only write need not wait for a CPU. That gains more than a few CPUs' help. */
    if (shm == KN_SHM_RABENSEIFNER && group->segment && group->segment->oversubscribed &&
        bytes * group->segment->cpus < 192 << 10)
        return KN_SHM_PIPELINE;
    if (shm)
        return shm;
    if (kn_has_aligned_groups(group) && (bytes <= KN_ONE_LEADER_UP_TO_BYTES || is_users_op))
        return KN_HIERARCHICAL;
    /* Between two leaves, halving for one root saves no message and little work. */
    if (!is_users_op && group->ranks.size >= 4 && bytes >= kn_shortest_vector_to_halve(group))
        return KN_RABENSEIFNER;
    return KN_BINOMIAL;
}

KN_INLINE enum kn_algorithm kn_choose_allreduce_algorithm(const struct kn_subgroup *group,
                                                          size_t bytes, bool is_users_op)
{
    const int size = group->ranks.size;
    if (kn_unlikely(!bytes))
        return KN_NO_ALGORITHM;
    const enum kn_algorithm shm = kn_shm_reduction_algorithm(group, bytes, is_users_op);
    if (shm == KN_SHM_PIPELINE && size == 2 && !is_users_op)
        return KN_SHM_PAIRWISE;
    if (shm)
        return shm;
    if (kn_has_aligned_groups(group))
        return bytes <= KN_ONE_LEADER_UP_TO_BYTES || is_users_op ? KN_HIERARCHICAL
                                                                 : KN_MULTI_LEADER;
    /* Where many ranks share a few CPUs, the sum of their work counts, and not its depth. All count
     * the same CPUs, since none leaves MPI_Init before all have started. */
    if (!group->segment && group->hierarchy && group->hierarchy->nodes == 1 && size > 32 &&
        bytes <= 16 << 10 && size > kn_node_cpus())
        return KN_REDUCE_BCAST;
    if (!is_users_op && bytes >= kn_shortest_vector_to_halve(group))
        return KN_RABENSEIFNER;
    return KN_RECURSIVE_DOUBLING;
}

/* `bytes` are those of the whole vector. */
KN_INLINE enum kn_algorithm kn_choose_reduce_scatter_algorithm(const struct kn_subgroup *group,
                                                               size_t bytes, bool is_users_op)
{
    if (kn_unlikely(!bytes))
        return KN_NO_ALGORITHM;
    if (is_users_op)
        return KN_ALLREDUCE_COPY;
    const enum kn_algorithm shm = kn_shm_reduction_algorithm(group, bytes, false);
    if (!shm)
        return KN_RECURSIVE_HALVING;
    return shm == KN_SHM_FLAT ? KN_SHM_FLAT : KN_SHM_PAIRWISE;
}

/* For exscan too. */
KN_INLINE enum kn_algorithm kn_choose_scan_algorithm(const struct kn_subgroup *group, size_t bytes,
                                                     bool is_users_op)
{
    if (kn_unlikely(!bytes))
        return KN_NO_ALGORITHM;
    /* On a segment, the last member combines the vectors of all the others. */
    if (!group->segment || group->ranks.size > (group->segment->oversubscribed ? 16 : 8))
        return KN_RECURSIVE_DOUBLING;
    if (kn_likely(bytes <= KN_SHORT_VECTOR_BYTES))
        return KN_SHM_FLAT;
    return is_users_op && bytes > KN_WHOLE_VECTOR_BYTES ? KN_RECURSIVE_DOUBLING : KN_SHM_PIPELINE;
}
