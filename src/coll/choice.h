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
#include "coll/forest_plan.h"
#include "coll/hierarchy.h"
#include "coll/order.h"
#include "coll/shm/tiers.h"

/* A root that stands for all members. */
enum { KN_EVERYONE = -1 };

enum {
    /* The longest vector that KN_SHM_FLAT reduces. */
    KN_SHORT_VECTOR_BYTES = 512,
    /* The longest that always passes through a segment in one chunk, as a user's operation needs.
     */
    KN_WHOLE_VECTOR_BYTES = 4 << 10,
    /* How many peers a rank talks to at once, where an algorithm has the choice. */
    KN_PEERS_AT_ONCE = 32,
    /* A message that takes about as long to cross a fast network as to start. */
    KN_LONG_MESSAGE_BYTES = 16 << 10,
};

KN_INLINE bool kn_spans_shared_nodes(const struct kn_subgroup *group)
{
    return group->hierarchy && group->hierarchy->has_two_levels;
}

/* For a subgroup with segments: `flat` if it has one, and else the algorithm among tiers. */
KN_INLINE enum kn_algorithm kn_if_flat(const struct kn_subgroup *group, enum kn_algorithm flat)
{
    return kn_likely(group->segment->is_flat) ? flat : KN_SHM_TIERED;
}

KN_INLINE bool kn_is_pair_with_buffers(const struct kn_subgroup *group)
{
    return group->ranks.size == 2 && group->segment && group->segment->pair_buffers;
}

KN_INLINE enum kn_algorithm kn_choose_barrier_algorithm(const struct kn_subgroup *group)
{
    if (group->segment)
        return kn_if_flat(group, KN_SHM_FLAT);
    return kn_spans_shared_nodes(group) ? KN_HIERARCHICAL : KN_DISSEMINATION;
}

/* The first half of a barrier, in which member 0 learns that all have come. */
KN_INLINE enum kn_algorithm kn_choose_fan_in_algorithm(const struct kn_subgroup *group)
{
    return group->segment ? kn_if_flat(group, KN_SHM_PIPELINE) : KN_BINOMIAL;
}

KN_INLINE enum kn_algorithm kn_choose_bcast_algorithm(const struct kn_subgroup *group, size_t bytes)
{
    if (kn_unlikely(!bytes))
        return KN_NO_ALGORITHM;
    if (group->segment)
        return kn_if_flat(group, KN_SHM_PIPELINE);
    if (kn_spans_shared_nodes(group))
        return KN_HIERARCHICAL;
    /* Up to four members, the tree's root sends no more than it would otherwise. */
    if (group->ranks.size > 4 && bytes >= (size_t)group->ranks.size * KN_LONG_MESSAGE_BYTES)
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
        return kn_if_flat(group, KN_SHM_PIPELINE);
    /* A tree saves the root's time on messages, but moves the data several times. */
    return kn_gather_may_take_tree(group, is_even) && bytes <= 1024 ? KN_BINOMIAL : KN_LINEAR;
}

/* `bytes`, of a block, counts only if the blocks are even. */
KN_INLINE enum kn_algorithm kn_choose_alltoall_algorithm(const struct kn_subgroup *group,
                                                         bool is_even, size_t bytes, bool in_place)
{
    /* Up to here, copying a block a few more times costs less than a message of its own. */
    enum { POOLED_UP_TO_BYTES = 1 << 10, BRUCK_UP_TO_BYTES = 256 };
    enum { FLAT_BELOW_BYTES_PER_MEMBER = 25 };
    const size_t size = (size_t)group->ranks.size;
    const struct kn_segment *segment = group->segment;
    if (kn_unlikely(is_even && !bytes))
        return KN_NO_ALGORITHM;
    if (segment && is_even) {
        /* Blocks of a few lines do not repay a buffer, and so a page, for each pair. */
        if (segment->is_flat && bytes < size * FLAT_BELOW_BYTES_PER_MEMBER &&
            bytes * size <= KN_MAX_CHUNK_BYTES)
            return KN_SHM_FLAT;
        return segment->pair_buffers ? KN_SHM_PAIRWISE : KN_SHM_ROUNDS;
    }
    if (segment && !in_place)
        return segment->is_flat ? KN_SHM_PIPELINE : KN_SHM_ROUNDS;
    if (is_even && kn_spans_shared_nodes(group) && bytes <= POOLED_UP_TO_BYTES) {
        const size_t nodes = (size_t)group->hierarchy->nodes;
        if (bytes > BRUCK_UP_TO_BYTES || nodes * nodes / size <= KN_PEERS_AT_ONCE)
            return KN_POOLED;
    }
    /* Bruck's algorithm sends few messages, but moves each block several times. */
    if (is_even && size >= 16 && bytes <= BRUCK_UP_TO_BYTES)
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
        return kn_is_pair_with_buffers(group) && is_even
                   ? kn_choose_alltoall_algorithm(group, true, each, false)
                   : kn_if_flat(group, KN_SHM_PIPELINE);
    size_t total = each * (size_t)size;
    for (int member = 0; !is_even && member < size; member++)
        total += kn_block(all, member).bytes;
    if (size <= 3 || total >= (size_t)size * RING_FROM_BYTES)
        return KN_RING;
    return group->hierarchy && group->hierarchy->in_order ? KN_HIERARCHICAL : KN_BRUCK;
}

/* How a node's segments reduce whatever forest its ranks are, or KN_NO_ALGORITHM if they cannot. A
 * leader combines short vectors alone, for as long as its operands fit in a first-level cache. A
 * user's operation must get whole vectors. */
KN_INLINE enum kn_algorithm kn_shm_forest_algorithm(const struct kn_subgroup *group, size_t bytes,
                                                    bool is_users_op)
{
    if (!group->segment)
        return KN_NO_ALGORITHM;
    if (bytes <= KN_WHOLE_VECTOR_BYTES &&
        bytes * (size_t)group->segment->tiers->plan.most_operands <= KN_TREE_BYTES)
        return KN_SHM_TIERED;
    return is_users_op ? KN_NO_ALGORITHM : KN_SHM_RABENSEIFNER;
}

/* The same for ranks that are one tree, which is what reduce, allreduce and reduce-scatter have in
 * common. */
KN_INLINE enum kn_algorithm kn_shm_reduction_algorithm(const struct kn_subgroup *group,
                                                       size_t bytes, bool is_users_op)
{
    const size_t size = (size_t)group->ranks.size;
    if (!group->segment || kn_unlikely(!group->segment->is_flat))
        return kn_shm_forest_algorithm(group, bytes, is_users_op);
    if (kn_likely(bytes <= KN_SHORT_VECTOR_BYTES))
        return KN_SHM_FLAT;
    if (is_users_op)
        return bytes <= KN_WHOLE_VECTOR_BYTES ? KN_SHM_PIPELINE : KN_NO_ALGORITHM;
    /* Dividing the work among the members costs a second step. */
    return bytes * (size - 2) >= (group->segment->oversubscribed ? 32 << 10 : 8 << 10)
               ? KN_SHM_RABENSEIFNER
               : KN_SHM_PIPELINE;
}

/* Recursive halving doubles the steps. Between two leaves of the reduction tree it saves no
 * traffic, only half of the combining; and between four, a quarter of the traffic. */
KN_INLINE size_t kn_shortest_vector_to_halve(const struct kn_subgroup *group)
{
    const int leaves = kn_order_of(group->ranks.size).leaves;
    return leaves <= 2 ? 512 << 10 : leaves == 4 ? 64 << 10 : 16 << 10;
}

/* For a subgroup that spans shared nodes: how many ranks of each carry a reduction between them. */
KN_INLINE int kn_choose_lanes(const struct kn_subgroup *group, size_t bytes, bool is_users_op)
{
    int lanes = is_users_op ? 1 : kn_forest_plan_of(kn_subgroup_comm(group))->most_lanes;
    while (lanes > 1 && bytes < (size_t)lanes * KN_LONG_MESSAGE_BYTES)
        lanes /= 2;
    return lanes;
}

/* How nodes would best combine first, or KN_NO_ALGORITHM if that gains nothing. Ranks that are
 * dealt round the nodes can only pool their vectors, which pays if those are short. */
KN_INLINE enum kn_algorithm kn_hierarchical_reduction_algorithm(const struct kn_subgroup *group,
                                                                size_t bytes, bool is_users_op)
{
    enum { AMPLE_WORK_SPACE = 64 << 20 };
    if (!kn_spans_shared_nodes(group))
        return KN_NO_ALGORITHM;
    const struct kn_forest_plan *plan = kn_forest_plan_of(kn_subgroup_comm(group));
    const int lanes = kn_choose_lanes(group, bytes, is_users_op);
    const size_t work_space = bytes / (size_t)lanes * (size_t)plan->most_trees;
    const bool combines = 3L * plan->all_trees <= 2L * group->ranks.size;
    if (plan->most_senders > KN_PEERS_AT_ONCE ||
        work_space > (combines ? KN_MAX(4 * bytes, AMPLE_WORK_SPACE) : KN_LONG_MESSAGE_BYTES))
        return KN_NO_ALGORITHM;
    return lanes == 1 ? KN_HIERARCHICAL : KN_MULTI_LEADER;
}

KN_INLINE enum kn_algorithm kn_choose_reduce_algorithm(const struct kn_subgroup *group,
                                                       size_t bytes, bool is_users_op)
{
    if (kn_unlikely(!bytes))
        return KN_NO_ALGORITHM;
    const enum kn_algorithm shm = kn_shm_reduction_algorithm(group, bytes, is_users_op);
    /* Members that only write need not wait for a CPU. That gains more than a few CPUs' help. */
    if (shm == KN_SHM_RABENSEIFNER && group->segment && group->segment->oversubscribed &&
        group->segment->is_flat && bytes * group->segment->cpus < 192 << 10)
        return KN_SHM_PIPELINE;
    if (shm)
        return shm;
    const enum kn_algorithm by_nodes =
        kn_hierarchical_reduction_algorithm(group, bytes, is_users_op);
    if (by_nodes)
        return by_nodes;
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
    if (shm == KN_SHM_PIPELINE && kn_is_pair_with_buffers(group) && !is_users_op)
        return KN_SHM_PAIRWISE;
    if (shm)
        return shm;
    const enum kn_algorithm by_nodes =
        kn_hierarchical_reduction_algorithm(group, bytes, is_users_op);
    if (by_nodes)
        return by_nodes;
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
    if (shm == KN_SHM_PIPELINE)
        return kn_is_pair_with_buffers(group) ? KN_SHM_PAIRWISE : KN_SHM_RABENSEIFNER;
    if (shm)
        return shm;
    /* Halving has every rank send between nodes. */
    return bytes <= KN_LONG_MESSAGE_BYTES &&
                   kn_hierarchical_reduction_algorithm(group, bytes, false)
               ? KN_ALLREDUCE_COPY
               : KN_RECURSIVE_HALVING;
}

/* For exscan too. */
KN_INLINE enum kn_algorithm kn_choose_scan_algorithm(const struct kn_subgroup *group, size_t bytes,
                                                     bool is_users_op)
{
    if (kn_unlikely(!bytes))
        return KN_NO_ALGORITHM;
    /* On a segment, the last member combines the vectors of all the others. */
    if (!group->segment ||
        group->ranks.size > (group->segment->oversubscribed ? 2 : 1) * KN_GROUP_WIDTH)
        return KN_RECURSIVE_DOUBLING;
    if (kn_likely(bytes <= KN_SHORT_VECTOR_BYTES))
        return KN_SHM_FLAT;
    return is_users_op && bytes > KN_WHOLE_VECTOR_BYTES ? KN_RECURSIVE_DOUBLING : KN_SHM_PIPELINE;
}
