/* What a member keeps for one sequence of calls: its segments, one for each tier that it is in, and
 * the state of the algorithms that span them. It makes every call on all of them. */
#pragma once

#include "coll/shm/holders.h"
#include "coll/shm/plan.h"
#include "coll/shm/segment.h"

enum {
    /* What one call passes along the tree of groups is a single chunk. */
    KN_TREE_BYTES = KN_MAX_CHUNK_BYTES,
    /* Blocks that add up to more take less time in rounds, which move them only once. */
    KN_TREE_BLOCKS_BYTES = 8 << 10,
    /* The buffer that a member has for rounds (rounds.h) when it gets no loan. */
    KN_RESERVE_BYTES = 16 << 10,
};

/* Whether a block of that length for each of `size` members goes along the tree. */
KN_INLINE bool kn_is_tree_block(size_t bytes, int size)
{
    return bytes <= KN_MAX(KN_TREE_BLOCKS_BYTES / (size_t)size, sizeof(double));
}

/* What rounds.c keeps between calls. */
struct kn_round_buffers {
    struct kn_loan loan;
    /* Whether rounds with the loan's buffer are under way, and else the last call in which that may
     * be read. */
    bool is_in_use;
    uint64_t last_call;
    /* Whether it counts among the loans that are kept. */
    bool is_kept;
    /* The half of its buffer that this member writes next, and how much of it a round may use. */
    unsigned half;
    size_t round_bytes;
    /* All members' reserve buffers. The region is mapped at its first use. */
    struct kn_region reserves;
    /* By position; made at the first use. */
    struct kn_round_peer *peers;
};

struct kn_tiers {
    struct kn_segment *segments[KN_MOST_TIERS];
    const struct kn_subgroup *node;
    struct kn_grouping grouping;
    /* By position. */
    int *local_ranks;
    struct kn_reduction_plan plan;
    /* Two private buffers of KN_TREE_BYTES. */
    char *scratch;
    struct kn_round_buffers rounds;

    /* For memory.c: the whole region, and its start. */
    struct kn_region_ticket ticket;
    struct kn_region common;
    size_t reserved_bytes;
};

KN_INLINE void kn_tiers_begin(const struct kn_tiers *tiers, enum kn_collective kind, int root)
{
    const struct kn_segment *lowest = tiers->segments[0];
    kn_segment_begin(tiers->segments[0], kind, root);
    for (int tier = 1; tier < tiers->grouping.tier_count; tier++) {
        tiers->segments[tier]->call = lowest->call;
        tiers->segments[tier]->label = lowest->label;
    }
}

KN_INLINE void kn_tiers_finish(const struct kn_tiers *tiers)
{
    for (int tier = 0; tier < tiers->grouping.tier_count; tier++)
        kn_segment_finish(tiers->segments[tier]);
}

/* For an algorithm that makes several calls: ends one, and begins the next with the same label. */
KN_INLINE void kn_tiers_next_call(const struct kn_tiers *tiers)
{
    kn_tiers_finish(tiers);
    for (int tier = 0; tier < tiers->grouping.tier_count; tier++)
        tiers->segments[tier]->call++;
}

/* In the communicator. */
KN_INLINE int kn_tiers_rank_at(const struct kn_tiers *tiers, int position)
{
    return kn_subgroup_rank(tiers->node, tiers->grouping.member_at[position]);
}
