/* Scatter among tiers, and all-to-all in rounds.
 *
 * A writer's stream has a block for each member, and each round carries the next part of it. The
 * block for the member at position r comes in turn (w + r) mod n of the writer at w. So neighbours
 * share cache lines, each round keeps all readers equally busy, and two members that swap blocks in
 * place do so in the same round. Where lengths vary, a table of the blocks' ends comes first.
 *
 * The short blocks of a scatter spread along the tree instead, as records of one size. */
#include "coll/shm/rounds.h"

struct tiered_scatter_args {
    const struct kn_subgroup *group;
    enum kn_collective kind;
    /* In a scatter: the root, and where its block for this member goes. */
    int root;
    struct kn_data own;
    /* NULL to write nothing; and NULL in a scatter. */
    const struct kn_blocks *outgoing, *incoming;
};

struct tiered_scatter_state {
    struct kn_rounds rounds;
    /* The first, which is found without the lock. */
    bool has_mismatch;
    struct kn_tree_mismatch mismatch;

    /* Along the tree: the records from position `first` on, and the next tier to write them in. */
    bool has_records, is_open;
    struct kn_payload records;
    size_t record_bytes;
    int first, tier;
};

#define STATE_OF(rounds) KN_CONTAINER(rounds, struct tiered_scatter_state, rounds)

static size_t table_bytes(const struct tiered_scatter_args *args)
{
    return args->kind == KN_ALLTOALL
               ? 0
               : KN_ROUND_UP((size_t)args->group->ranks.size * sizeof(uint64_t), KN_CACHE_LINE);
}

static struct kn_data block_from(const struct tiered_scatter_args *args, int member)
{
    return args->incoming ? kn_block(args->incoming, member) : args->own;
}

/* Says whether this member takes a block of that length. */
static bool check(const struct tiered_scatter_args *args, struct tiered_scatter_state *state,
                  int member, size_t given, size_t expected)
{
    if (kn_likely(args->kind == KN_ALLTOALL ? given == expected : kn_shm_accepts(given, expected)))
        return true;
    if (!state->has_mismatch)
        state->mismatch =
            (struct kn_tree_mismatch){given, expected, kn_subgroup_rank(args->group, member)};
    state->has_mismatch = true;
    return false;
}

/* What that round carries of the stream's bytes from `begin` to `end`. */
static struct kn_span carried(const struct kn_rounds *rounds, long round, size_t begin, size_t end)
{
    const size_t first = KN_MAX(begin, (size_t)round * rounds->round_bytes);
    const size_t last = KN_MIN(end, (size_t)(round + 1) * rounds->round_bytes);
    return (struct kn_span){first, first < last ? last - first : 0};
}

/* In the turn of its own block, a member copies that to its place. */
static void copy_own(const struct tiered_scatter_args *args, struct kn_data from, size_t offset,
                     size_t bytes)
{
    const struct kn_data to = block_from(args, args->group->me);
    if (!kn_data_is_same(to, from) && offset < to.bytes)
        kn_data_copy_piece(&to, &from, offset, KN_MIN(bytes, to.bytes - offset));
}

static void write_round(const struct tiered_scatter_args *args, struct kn_rounds *rounds)
{
    const struct kn_grouping *grouping = &rounds->call.tiers->grouping;
    char *half = kn_rounds_output(rounds);
    uint64_t end = table_bytes(args);
    const bool writes_table = end && !rounds->step;
    for (int turn = 0; turn < grouping->size; turn++) {
        const int position = kn_subgroup_shift(args->group, turn, -grouping->position);
        const struct kn_data block = kn_block(args->outgoing, grouping->member_at[position]);
        const struct kn_span part = carried(rounds, rounds->step, end, end + block.bytes);
        if (part.length && position == grouping->position)
            copy_own(args, block, part.first - end, part.length);
        else if (part.length)
            kn_data_read(&block, part.first - end, half + (part.first & (rounds->round_bytes - 1)),
                         part.length);
        end += block.bytes;
        if (writes_table)
            memcpy(half + (size_t)turn * sizeof end, &end, sizeof end);
    }
}

/* Sets the peer's `begin` and `end`. A member that expects nothing does not look. */
static void find_block(const struct tiered_scatter_args *args, struct kn_rounds *rounds,
                       int position)
{
    const struct kn_grouping *grouping = &rounds->call.tiers->grouping;
    struct kn_round_peer *peer = &rounds->call.tiers->rounds.peers[position];
    const size_t turn = (size_t)kn_subgroup_shift(args->group, position, grouping->position);
    const size_t expected = block_from(args, grouping->member_at[position]).bytes;
    uint64_t begin = table_bytes(args), end;
    if (!expected)
        return;
    if (begin) {
        const char *entry = kn_rounds_input(rounds, position) + turn * sizeof end;
        if (turn)
            memcpy(&begin, entry - sizeof end, sizeof end);
        memcpy(&end, entry, sizeof end);
    } else {
        const size_t each = peer->value / (size_t)grouping->size;
        begin = turn * each;
        end = begin + each;
    }
    if (check(args, STATE_OF(rounds), grouping->member_at[position], end - begin, expected)) {
        peer->begin = begin;
        peer->end = end;
    }
}

static void read_round(const struct tiered_scatter_args *args, struct kn_rounds *rounds)
{
    const struct kn_tiers *tiers = rounds->call.tiers;
    const bool non_temporal = kn_shm_exceeds_caches(tiers->segments[0], rounds->value);
    for (int turn = 1; turn < tiers->grouping.size; turn++) {
        const int position = kn_subgroup_shift(args->group, tiers->grouping.position, turn);
        const int member = tiers->grouping.member_at[position];
        const struct kn_round_peer *peer = &tiers->rounds.peers[position];
        if (rounds->step == 1 && (args->incoming || member == args->root))
            find_block(args, rounds, position);
        const struct kn_span part = carried(rounds, rounds->step - 1, peer->begin, peer->end);
        if (!part.length)
            continue;
        const struct kn_data block = block_from(args, member);
        kn_data_store(&block, part.first - peer->begin,
                      kn_rounds_input(rounds, position) + (part.first & (rounds->round_bytes - 1)),
                      part.length, non_temporal);
    }
}

static void work(const void *context, struct kn_rounds *rounds)
{
    if ((size_t)rounds->step * rounds->round_bytes < rounds->value)
        write_round(context, rounds);
    if (rounds->step)
        read_round(context, rounds);
}

/* A round fills the half. */
static void divide(const void *args, struct kn_rounds *rounds)
{
}

static int agree(const void *args, struct kn_rounds *rounds)
{
    const struct kn_tiers *tiers = rounds->call.tiers;
    for (int position = 0; position < tiers->grouping.size; position++)
        rounds->work_bytes = KN_MAX(rounds->work_bytes, tiers->rounds.peers[position].value);
    rounds->last_step = (long)KN_DIVIDE_UP(rounds->work_bytes, rounds->round_bytes);
    return MPI_SUCCESS;
}

static void start_rounds(const struct tiered_scatter_args *args, struct tiered_scatter_state *state)
{
    static const struct kn_rounds_algorithm algorithm = {divide, agree, work};
    size_t bytes = args->outgoing ? table_bytes(args) : 0;
    for (int member = 0; args->outgoing && member < args->group->ranks.size; member++)
        bytes += kn_block(args->outgoing, member).bytes;
    state->rounds =
        (struct kn_rounds){&algorithm,
                           {args->group->segment->tiers, KN_EVERYONE,
                            .declared = args->kind == KN_ALLTOALL ? block_from(args, 0).bytes : 0},
                           bytes,
                           .needs_buffer = args->outgoing,
                           .work_bytes = bytes};
}

/* A record has a block's length, and then the block. Long blocks get records of no size. */
static void make_records(const struct tiered_scatter_args *args, struct tiered_scatter_state *state)
{
    struct kn_tiers *tiers = args->group->segment->tiers;
    const int size = tiers->grouping.size;
    size_t longest = 0;
    for (int member = 0; member < size; member++)
        longest = KN_MAX(longest, kn_block(args->outgoing, member).bytes);
    if (!kn_is_tree_block(longest, size))
        return;
    char *records = kn_tree_scratch(tiers);
    state->record_bytes = sizeof(uint32_t) + KN_ROUND_UP(longest, sizeof(uint32_t));
    state->records = (struct kn_payload){records, state->record_bytes * (size_t)size};
    for (int position = 0; position < size; position++, records += state->record_bytes) {
        const struct kn_data block = kn_block(args->outgoing, tiers->grouping.member_at[position]);
        memcpy(records, &(uint32_t){(uint32_t)block.bytes}, sizeof(uint32_t));
        kn_data_read(&block, 0, records + sizeof(uint32_t), block.bytes);
    }
}

/* The positions whose records are written in that tier: all, if some have yet to go upwards. */
static struct kn_span positions_in(const struct kn_grouping *grouping, int tier, int root)
{
    const struct kn_tier_group *group = grouping->tiers[tier].group;
    if (kn_tier_group_spans(group, grouping->position_of[root]))
        return (struct kn_span){0, (size_t)grouping->size};
    return (struct kn_span){group->bounds[0],
                            (size_t)group->bounds[group->size] - group->bounds[0]};
}

static bool get_records(const struct tiered_scatter_args *args, struct tiered_scatter_state *state,
                        int source_tier)
{
    const struct kn_tiers *tiers = args->group->segment->tiers;
    if (source_tier < 0) {
        make_records(args, state);
        return true;
    }
    struct kn_segment *source = tiers->segments[source_tier];
    const int index = kn_tree_source(&tiers->grouping, source_tier, args->root);
    const struct kn_stream_header *header = kn_segment_poll_header(source, index);
    if (!header)
        return false;
    state->record_bytes = header->declared;
    state->records = kn_tree_payload(source, index);
    state->first = (int)positions_in(&tiers->grouping, source_tier, args->root).first;
    return true;
}

static const char *record_at(const struct tiered_scatter_state *state, size_t position)
{
    return kn_displace(state->records.base,
                       (MPI_Count)((position - (size_t)state->first) * state->record_bytes));
}

/* Says whether it need not wait. */
static bool spread_records(const struct tiered_scatter_args *args,
                           struct tiered_scatter_state *state)
{
    const struct kn_tiers *tiers = args->group->segment->tiers;
    const int source_tier = kn_tree_source_tier(&tiers->grouping, args->root);
    state->has_records = state->has_records || get_records(args, state, source_tier);
    for (; state->has_records && state->tier >= 0; state->tier--) {
        const struct kn_span span = positions_in(&tiers->grouping, state->tier, args->root);
        if (state->tier != source_tier &&
            !kn_tree_write_whole(tiers->segments[state->tier], &state->is_open, state->record_bytes,
                                 (struct kn_payload){record_at(state, span.first),
                                                     span.length * state->record_bytes}))
            return false;
    }
    return state->has_records;
}

static void take_record(const struct tiered_scatter_args *args, struct tiered_scatter_state *state)
{
    const char *record = record_at(state, (size_t)args->group->segment->tiers->grouping.position);
    uint32_t bytes;
    memcpy(&bytes, record, sizeof bytes);
    if (args->outgoing)
        copy_own(args, kn_block(args->outgoing, args->root), 0, bytes);
    else if (args->own.bytes && check(args, state, args->root, bytes, args->own.bytes))
        kn_data_write(&args->own, 0, record + sizeof bytes, bytes);
}

KN_INLINE void tiered_scatter_start(const struct tiered_scatter_args *args,
                                    struct tiered_scatter_state *state)
{
    const struct kn_tiers *tiers = args->group->segment->tiers;
    kn_tiers_begin(tiers, args->kind, args->root);
    *state = (struct tiered_scatter_state){.tier = tiers->grouping.tier_count - 1};
    if (args->kind != KN_SCATTER)
        start_rounds(args, state);
}

KN_INLINE int tiered_scatter_advance(const struct tiered_scatter_args *args,
                                     struct tiered_scatter_state *state)
{
    const struct kn_tiers *tiers = args->group->segment->tiers;
    if (!state->rounds.algorithm) {
        if (!spread_records(args, state))
            return KN_AGAIN;
        if (state->record_bytes) {
            take_record(args, state);
            kn_tiers_finish(tiers);
        } else {
            kn_tiers_next_call(tiers);
            start_rounds(args, state);
        }
    }
    if (state->rounds.algorithm)
        KN_TRY(kn_rounds_advance(&state->rounds, args));
    const struct kn_tree_mismatch *mismatch = &state->mismatch;
    return state->has_mismatch
               ? kn_coll_mismatch(mismatch->rank, mismatch->given, mismatch->expected)
               : MPI_SUCCESS;
}

static void tiered_scatter_keep(struct kn_executor *exec, struct tiered_scatter_args *args)
{
    args->outgoing = kn_exec_keep_blocks(exec, args->outgoing);
    args->incoming = kn_exec_keep_blocks(exec, args->incoming);
}

KN_SHM_ALGORITHM(tiered_scatter);

int kn_shm_tiered_scatter(struct kn_executor *exec, const struct kn_subgroup *group,
                          struct kn_data own, const struct kn_blocks *all, int root)
{
    return KN_SHM_RUN(tiered_scatter, exec, group, KN_SCATTER, root, own,
                      .outgoing = group->me == root ? all : NULL);
}

int kn_shm_alltoall_in_rounds(struct kn_executor *exec, const struct kn_subgroup *group,
                              const struct kn_blocks *outgoing, const struct kn_blocks *incoming)
{
    return KN_SHM_RUN(tiered_scatter, exec, group,
                      incoming->shape == KN_BLOCKS_EVEN ? KN_ALLTOALL : KN_ALLTOALLV,
                      .outgoing = outgoing, .incoming = incoming);
}
