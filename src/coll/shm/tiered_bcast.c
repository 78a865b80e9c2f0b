/* Broadcast among tiers. Short data spreads from the root along the tree: a member reads it in one
 * of its groups, and passes it on in the others, chunk by chunk.
 *
 * That would have a leader copy long data once for each tier. So of that, only the length spreads,
 * and rounds follow: the root writes a part, members of each socket copy a slice of it each, and
 * all read their own socket's slices. Either way a line crosses to each other socket once. */
#include "coll/shm/rounds.h"

/* Prefetchers work within a page. */
enum { PAGE = 4 << 10 };

struct tiered_bcast_args {
    const struct kn_subgroup *group;
    int root;
    struct kn_data data;
};

struct tiered_bcast_state {
    struct kn_rounds rounds;
    /* The root's length, and where this member stores the data: nowhere, if its own differs. */
    size_t bytes;
    struct kn_data target;
    int error;

    /* The tier in which this member reads, or -1; and the next to pass the chunk on in. */
    int source_tier, tier;
    size_t chunk;
    bool is_open[KN_MOST_TIERS];

    struct kn_chunks parts;
    size_t slice_bytes;
    int slicers;
};

static struct tiered_bcast_state *state_of(struct kn_rounds *rounds)
{
    return KN_CONTAINER(rounds, struct tiered_bcast_state, rounds);
}

/* A half has a slice, and at the root then the part. */
static void divide(const void *args, struct kn_rounds *rounds)
{
    struct tiered_bcast_state *state = state_of(rounds);
    const size_t wanted = KN_MAX(KN_ROUND_UP(state->bytes / 4, PAGE), KN_TREE_BYTES);
    state->parts = kn_chunks_of(state->bytes, KN_MIN(wanted, rounds->round_bytes / 2));
    state->slicers =
        KN_MIN(rounds->call.tiers->grouping.socket_size, (int)(state->parts.each / PAGE));
    state->slice_bytes =
        KN_ROUND_UP(KN_DIVIDE_UP(state->parts.each, (size_t)state->slicers), KN_CACHE_LINE);
}

static int agree(const void *args, struct kn_rounds *rounds)
{
    rounds->last_step = (long)state_of(rounds)->parts.count + 1;
    return MPI_SUCCESS;
}

/* Where that slice lies in the data. */
static struct kn_span slice_of(const struct tiered_bcast_state *state, long round, int slicer)
{
    if (round < 0 || (size_t)round >= state->parts.count)
        return (struct kn_span){0};
    const struct kn_span part = kn_chunk_at(state->parts, (size_t)round);
    const size_t first = KN_MIN((size_t)slicer * state->slice_bytes, part.length);
    return (struct kn_span){part.first + first, KN_MIN(state->slice_bytes, part.length - first)};
}

static void work(const void *context, struct kn_rounds *rounds)
{
    const struct tiered_bcast_args *args = context;
    const struct tiered_bcast_state *state = state_of(rounds);
    const struct kn_grouping *grouping = &rounds->call.tiers->grouping;
    const size_t each = state->parts.each;
    if (args->group->me == args->root && (size_t)rounds->step < state->parts.count) {
        const struct kn_span part = kn_chunk_at(state->parts, (size_t)rounds->step);
        kn_data_read(&args->data, part.first, kn_rounds_output(rounds) + each, part.length);
    }
    const bool non_temporal = kn_shm_exceeds_caches(args->group->segment, state->bytes);
    for (int turn = 0; turn < state->slicers; turn++) {
        const int slicer = (grouping->position + turn) % state->slicers;
        const int position =
            grouping->socket_first + slicer * grouping->socket_size / state->slicers;
        const struct kn_span next = slice_of(state, rounds->step - 1, slicer);
        const struct kn_span ready = slice_of(state, rounds->step - 2, slicer);
        if (next.length && position == grouping->position)
            memcpy(kn_rounds_output(rounds),
                   kn_rounds_input(rounds, grouping->position_of[args->root]) + each +
                       next.first % each,
                   next.length);
        if (ready.length && state->target.bytes)
            kn_data_store(&state->target, ready.first, kn_rounds_input(rounds, position),
                          ready.length, non_temporal);
    }
}

static const struct kn_rounds_algorithm in_rounds = {divide, agree, work};

KN_INLINE void tiered_bcast_start(const struct tiered_bcast_args *args,
                                  struct tiered_bcast_state *state)
{
    struct kn_tiers *tiers = args->group->segment->tiers;
    kn_tiers_begin(tiers, KN_BCAST, args->root);
    *state = (struct tiered_bcast_state){.source_tier =
                                             kn_tree_source_tier(&tiers->grouping, args->root),
                                         .tier = tiers->grouping.tier_count - 1};
    if (state->source_tier < 0)
        state->bytes = args->data.bytes;
}

/* Says whether the root's length has come. */
static bool learn_length(const struct tiered_bcast_args *args, struct tiered_bcast_state *state)
{
    const struct kn_tiers *tiers = args->group->segment->tiers;
    const struct kn_stream_header *header =
        kn_segment_poll_header(tiers->segments[state->source_tier],
                               kn_tree_source(&tiers->grouping, state->source_tier, args->root));
    if (!header)
        return false;
    state->bytes = header->declared;
    if (kn_shm_accepts(state->bytes, args->data.bytes))
        state->target = args->data;
    else
        kn_shm_keep_error(&state->error, kn_coll_mismatch(kn_subgroup_rank(args->group, args->root),
                                                          state->bytes, args->data.bytes));
    return true;
}

/* Says whether it need not wait. */
static bool spread_chunk(const struct tiered_bcast_args *args, struct tiered_bcast_state *state,
                         struct kn_chunks chunks)
{
    const struct kn_tiers *tiers = args->group->segment->tiers;
    const struct kn_span range = kn_chunk_at(chunks, state->chunk);
    struct kn_data from = args->data;
    size_t offset = range.first;
    if (state->source_tier >= 0) {
        struct kn_segment *source = tiers->segments[state->source_tier];
        const int index = kn_tree_source(&tiers->grouping, state->source_tier, args->root);
        if (!kn_segment_poll_chunk(
                source, index, kn_segment_header(source, &source->members[index]), state->chunk))
            return false;
        from = kn_data_bytes(kn_segment_chunk(source, index, state->chunk), range.length);
        offset = 0;
    }
    for (; state->tier >= 0; state->tier--)
        if (state->tier != state->source_tier &&
            !kn_tree_write(tiers->segments[state->tier], &state->is_open[state->tier], state->bytes,
                           chunks, state->chunk, &from, offset))
            return false;
    state->tier = tiers->grouping.tier_count - 1;
    kn_data_write(&state->target, range.first, from.base, range.length);
    return true;
}

/* The whole of a short stream fits in a copy buffer, so no reader need release a chunk. */
static bool spread(const struct tiered_bcast_args *args, struct tiered_bcast_state *state)
{
    if (!state->bytes && !learn_length(args, state))
        return false;
    const size_t bytes = state->bytes <= KN_TREE_BYTES ? state->bytes : 0;
    const struct kn_chunks chunks = kn_chunks_of(bytes, KN_MIN(bytes, PAGE));
    for (; state->chunk < chunks.count; state->chunk++)
        if (!spread_chunk(args, state, chunks))
            return false;
    return true;
}

KN_INLINE int tiered_bcast_advance(const struct tiered_bcast_args *args,
                                   struct tiered_bcast_state *state)
{
    struct kn_tiers *tiers = args->group->segment->tiers;
    if (!state->rounds.algorithm) {
        if (!spread(args, state))
            return KN_AGAIN;
        if (state->bytes <= KN_TREE_BYTES) {
            kn_tiers_finish(tiers);
            return state->error;
        }
        kn_tiers_next_call(tiers);
        state->rounds = (struct kn_rounds){&in_rounds,
                                           {tiers, .listener = KN_EVERYONE},
                                           .needs_buffer = true,
                                           .work_bytes = state->bytes};
    }
    return kn_rounds_advance(&state->rounds, args) ?: state->error;
}

/* There is no pointer but the subgroup and the user's buffer. */
static void tiered_bcast_keep(struct kn_executor *exec, struct tiered_bcast_args *args)
{
}

KN_SHM_ALGORITHM(tiered_bcast);

int kn_shm_tiered_bcast(struct kn_executor *exec, const struct kn_subgroup *group,
                        struct kn_data data, int root)
{
    return KN_SHM_RUN(tiered_bcast, exec, group, root, data);
}
