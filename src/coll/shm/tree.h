/* Short data along the tree of groups (grouping.h). Each line is read within one group only.
 *
 * In a call, each leader waits for the other members of its groups, tier by tier, and merges their
 * payloads with its own. The top's result then comes down again, to all or to one. Where that saves
 * a step, the members of the top group all merge.
 *
 * A leader that finds another declared length than its own passes a failure up and down in place
 * of its payload. So the call ends at every member, whatever algorithm each has chosen. */
#pragma once

#include "coll/shm/steps.h"
#include "coll/shm/tiers.h"

struct kn_payload {
    const char *base;
    size_t bytes;
};

/* Merges the payloads of that tier's members into `out`, and returns the length. This member's is
 * `own`; for the others, see kn_tree_payload(). */
typedef size_t kn_tree_merge(const void *context, int tier, struct kn_payload own, char *out);

struct kn_tree_call {
    struct kn_tiers *tiers;
    /* The member that wants the result, or KN_EVERYONE. */
    int listener;
    size_t declared;
    /* NULL to join the payloads, which are then in the order of positions. */
    kn_tree_merge *merge;
    const void *context;
};

struct kn_tree_state {
    enum { KN_TREE_MERGES, KN_TREE_RISES, KN_TREE_LISTENS, KN_TREE_DESCENDS } phase;
    int tier, next;
    bool is_open, has_failed;
    struct kn_payload payload;
    struct kn_tree_mismatch {
        uint64_t given, expected;
        int rank;
    } mismatch;
};

/* Where a member may build its payload. */
char *kn_tree_scratch(struct kn_tiers *tiers);

/* After kn_tiers_begin(). Either all members have a payload or none has, and no merged one may be
 * longer than KN_TREE_BYTES. */
KN_INLINE void kn_tree_start(struct kn_tree_state *state, struct kn_payload own)
{
    *state = (struct kn_tree_state){.payload = own};
}

/* Returns KN_AGAIN, MPI_SUCCESS or the error. At a listener `payload` is then the result, which
 * lasts until the caller's kn_tiers_finish(). */
int kn_tree_advance(const struct kn_tree_call *call, struct kn_tree_state *state);

/* For algorithms that walk the tree themselves: writes that chunk of a stream which carries its own
 * length, unless it must wait. `is_open` starts false, and is so again after the last chunk. */
bool kn_tree_write(struct kn_segment *segment, bool *is_open, size_t declared,
                   struct kn_chunks chunks, size_t chunk, const struct kn_data *data,
                   size_t offset);

/* The same for a stream of one chunk. */
KN_INLINE bool kn_tree_write_whole(struct kn_segment *segment, bool *is_open, size_t declared,
                                   struct kn_payload payload)
{
    const struct kn_data data = kn_data_bytes(payload.base, payload.bytes);
    return kn_tree_write(segment, is_open, declared, kn_chunks_of(data.bytes, data.bytes), 0, &data,
                         0);
}

/* The first chunk and the whole length of such a stream, once its header has come. */
struct kn_payload kn_tree_payload(struct kn_segment *segment, int index);

/* In that tier, the member through which data from the root arrives. */
KN_INLINE int kn_tree_source(const struct kn_grouping *grouping, int tier, int root)
{
    return kn_tier_group_find(grouping->tiers[tier].group, grouping->position_of[root]);
}

/* The one tier in which that is another member than this one; -1 at the root. */
KN_INLINE int kn_tree_source_tier(const struct kn_grouping *grouping, int root)
{
    int tier = grouping->tier_count - 1;
    while (tier >= 0 && kn_tree_source(grouping, tier, root) == grouping->tiers[tier].me)
        tier--;
    return tier;
}
