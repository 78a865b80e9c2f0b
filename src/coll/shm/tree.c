#include "coll/shm/tree.h"

#include "base/memory.h"

/* The length lies at the end of the header's payload. */
enum { INLINE_BYTES = KN_INLINE_BYTES - sizeof(uint32_t) };

/* The declared length of a failure, whose payload is the mismatch. */
#define FAILURE ((UINT64_C(1) << (63 - KN_HEADER_LABEL_BITS)) - 1)

/* The tiers' results take turns in the two buffers, and tier 0's goes to the first. */
static char *scratch_for(struct kn_tiers *tiers, int tier)
{
    if (kn_unlikely(!tiers->scratch))
        tiers->scratch = kn_reallocate(NULL, 2, KN_TREE_BYTES);
    return tiers->scratch + (size_t)(tier % 2) * KN_TREE_BYTES;
}

char *kn_tree_scratch(struct kn_tiers *tiers)
{
    return scratch_for(tiers, 1);
}

bool kn_tree_write(struct kn_segment *segment, bool *is_open, size_t declared,
                   struct kn_chunks chunks, size_t chunk, const struct kn_data *data, size_t offset)
{
    const size_t least = chunks.total > INLINE_BYTES ? KN_INLINE_BYTES + 1 : 0;
    char *place;
    *is_open =
        *is_open || kn_segment_open(segment, declared, KN_MAX(chunks.each, least), chunks.count);
    if (!*is_open || !kn_segment_claim(segment, chunk, &place))
        return false;
    kn_data_read(data, offset, place, kn_chunk_at(chunks, chunk).length);
    if (!chunk)
        memcpy(kn_segment_header(segment, segment->own)->payload + INLINE_BYTES,
               &(uint32_t){(uint32_t)chunks.total}, sizeof(uint32_t));
    kn_segment_publish(segment, chunk);
    *is_open = chunk + 1 < chunks.count;
    return true;
}

struct kn_payload kn_tree_payload(struct kn_segment *segment, int index)
{
    uint32_t bytes;
    memcpy(&bytes, kn_segment_header(segment, &segment->members[index])->payload + INLINE_BYTES,
           sizeof bytes);
    return (struct kn_payload){kn_segment_chunk(segment, index, 0), bytes};
}

static bool write_payload(const struct kn_tree_call *call, struct kn_tree_state *state)
{
    struct kn_segment *segment = call->tiers->segments[state->tier];
    if (kn_likely(!state->has_failed))
        return kn_tree_write_whole(segment, &state->is_open, call->declared, state->payload);
    return kn_tree_write_whole(
        segment, &state->is_open, FAILURE,
        (struct kn_payload){(char *)&state->mismatch, sizeof state->mismatch});
}

/* Whether that member's header has come. It may make the call fail. */
static bool poll_member(const struct kn_tree_call *call, struct kn_tree_state *state, int index)
{
    const struct kn_tiers *tiers = call->tiers;
    struct kn_segment *segment = tiers->segments[state->tier];
    const struct kn_stream_header *header = kn_segment_poll_header(segment, index);
    if (!header || kn_likely(header->declared == call->declared))
        return header;
    state->has_failed = true;
    if (header->declared == FAILURE)
        memcpy(&state->mismatch, header->payload, sizeof state->mismatch);
    else
        state->mismatch = (struct kn_tree_mismatch){
            header->declared, call->declared,
            kn_tiers_rank_at(tiers, tiers->grouping.tiers[state->tier].group->bounds[index])};
    return true;
}

static size_t join(struct kn_segment *segment, struct kn_payload own, char *out)
{
    size_t bytes = 0;
    for (int index = 0; index < segment->size; index++) {
        const struct kn_payload part = index == segment->me ? own : kn_tree_payload(segment, index);
        if (part.bytes)
            memcpy(out + bytes, part.base, part.bytes);
        bytes += part.bytes;
    }
    return bytes;
}

/* Says whether it need not wait. */
static bool merge_tier(const struct kn_tree_call *call, struct kn_tree_state *state)
{
    struct kn_segment *segment = call->tiers->segments[state->tier];
    for (; state->next < segment->size - 1 && !state->has_failed; state->next++)
        if (!poll_member(call, state, kn_segment_source(segment, state->next + 1)))
            return false;
    state->next = 0;
    if (!state->payload.bytes || kn_unlikely(state->has_failed))
        return true;
    char *out = scratch_for(call->tiers, state->tier);
    state->payload = (struct kn_payload){
        out, call->merge ? call->merge(call->context, state->tier, state->payload, out)
                         : join(segment, state->payload, out)};
    return true;
}

static bool all_merge_at_top(const struct kn_tree_call *call)
{
    const struct kn_grouping *grouping = &call->tiers->grouping;
    const struct kn_tier_group *last = grouping->tiers[grouping->tier_count - 1].group;
    return call->listener == KN_EVERYONE && last == &grouping->groups[grouping->group_count - 1] &&
           (last->size == 2 || kn_grouping_is_flat(grouping));
}

/* Whether the listener is among those that the group's members from `first` to `end` stand for. */
static bool leads_to_listener(const struct kn_tree_call *call, int tier, int first, int end)
{
    const struct kn_grouping *grouping = &call->tiers->grouping;
    const uint16_t *bounds = grouping->tiers[tier].group->bounds;
    return call->listener == KN_EVERYONE ||
           (bounds[first] <= grouping->position_of[call->listener] &&
            grouping->position_of[call->listener] < bounds[end]);
}

static bool listen(const struct kn_tree_call *call, struct kn_tree_state *state)
{
    struct kn_segment *segment = call->tiers->segments[state->tier];
    if (all_merge_at_top(call))
        return merge_tier(call, state);
    if (state->has_failed || !leads_to_listener(call, state->tier, segment->me, segment->me + 1))
        return true;
    if (!poll_member(call, state, 0))
        return false;
    if (!state->has_failed)
        state->payload = kn_tree_payload(segment, 0);
    return true;
}

int kn_tree_advance(const struct kn_tree_call *call, struct kn_tree_state *state)
{
    struct kn_segment *const *segments = call->tiers->segments;
    const int count = call->tiers->grouping.tier_count;
    const int led = count - (segments[count - 1]->me || all_merge_at_top(call));
    if (state->phase == KN_TREE_MERGES) {
        for (; state->tier < led; state->tier++)
            if (!merge_tier(call, state))
                return KN_AGAIN;
        state->phase = KN_TREE_RISES;
    }
    if (state->phase == KN_TREE_RISES) {
        if (led < count && !write_payload(call, state))
            return KN_AGAIN;
        state->phase = KN_TREE_LISTENS;
    }
    if (state->phase == KN_TREE_LISTENS) {
        if (led < count && !listen(call, state))
            return KN_AGAIN;
        state->phase = KN_TREE_DESCENDS;
        state->tier--;
    }
    for (; state->tier >= 0; state->tier--)
        if ((state->has_failed ||
             leads_to_listener(call, state->tier, 1, segments[state->tier]->size)) &&
            !write_payload(call, state))
            return KN_AGAIN;
    if (kn_unlikely(state->has_failed))
        return kn_coll_mismatch(state->mismatch.rank, state->mismatch.given,
                                state->mismatch.expected);
    for (int tier = 0; call->listener == KN_EVERYONE && tier < count; tier++)
        kn_segment_note_all_begun(segments[tier]);
    return MPI_SUCCESS;
}
