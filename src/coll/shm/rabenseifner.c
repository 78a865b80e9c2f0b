/* Reductions of long vectors, in rounds. As in Rabenseifner's algorithm, the vector is divided so
 * that all members combine, and the parts of the result are then gathered.
 *
 * A round is a run of the vector. Its tasks (plan.h) take a step each, from the members' inputs up:
 * the members of a task each combine a slice of its operands. So a line leaves a cache group, NUMA
 * node or socket only once all that can be combined there has been. */
#include "base/hash.h"
#include "coll/shm/reduce.h"
#include "coll/shm/rounds.h"

struct rabenseifner_args {
    const struct kn_subgroup *group;
    const struct kn_reduction *reduction;
    struct kn_reduction_share share;
    const struct kn_temporaries *temporaries;
};

struct rabenseifner_state {
    struct kn_rounds rounds;
    /* The top tasks' slices. */
    struct kn_pieces pieces;
    /* In elements. A slice is a multiple of `unit`, which fills a cache line. */
    struct kn_chunks runs;
    size_t unit;
    /* The latest answer of slice_length(), which takes two divisions. */
    int sliced_members;
    size_t slice_length;
    /* Where the members of each of this member's tasks have their slices in a half. */
    size_t offsets[KN_MOST_TIERS];
    /* Whether the inputs pass through the pair buffers, as they can where all are in one task. */
    bool uses_pair_buffers;
    bool non_temporal;
};

#define STATE_OF(rounds) KN_CONTAINER(rounds, struct rabenseifner_state, rounds)

/* Of a task of that many members, in elements. */
static size_t slice_length(struct rabenseifner_state *state, int members)
{
    if (members == 1)
        return state->runs.each;
    if (members != state->sliced_members) {
        state->sliced_members = members;
        state->slice_length =
            KN_DIVIDE_UP(state->runs.each / state->unit, (size_t)members) * state->unit;
    }
    return state->slice_length;
}

/* The elements of a task's member, from the start of that round's run. */
static struct kn_span slice_of(struct rabenseifner_state *state, long round, int members, int index)
{
    if (round < 0 || (size_t)round >= state->runs.count)
        return (struct kn_span){0};
    const size_t length = kn_chunk_at(state->runs, (size_t)round).length;
    const size_t each = slice_length(state, members), first = KN_MIN((size_t)index * each, length);
    return (struct kn_span){first, KN_MIN(each, length - first)};
}

static void divide(const void *context, struct kn_rounds *rounds)
{
    const struct rabenseifner_args *args = context;
    struct rabenseifner_state *state = STATE_OF(rounds);
    const struct kn_reduction_plan *plan = &rounds->call.tiers->plan;
    const size_t size = (size_t)args->reduction->type->size, relays = (size_t)state->pieces.relays;
    state->sliced_members = 0;
    state->unit = KN_DIVIDE_UP(KN_CACHE_LINE, size);
    const size_t unit_bytes = state->unit * size;
    const size_t rounding = ((size_t)plan->most_tasks + relays) * (unit_bytes + KN_CACHE_LINE);
    const size_t share = (size_t)plan->largest_share +
                         relays * KN_DIVIDE_UP(KN_WHOLE_SHARE, (size_t)args->group->ranks.size);
    size_t most = (rounds->round_bytes - rounding) / unit_bytes * KN_WHOLE_SHARE / share;
    if (state->uses_pair_buffers)
        most = KN_MIN(rounds->round_bytes, KN_PAIR_BUFFER_BYTES) / unit_bytes *
               (size_t)args->group->ranks.size;
    const size_t units = KN_DIVIDE_UP((size_t)args->reduction->count, state->unit);
    state->runs = kn_chunks_of((size_t)args->reduction->count,
                               KN_DIVIDE_UP(units, KN_DIVIDE_UP(units, most)) * state->unit);
    for (int depth = 0; depth + 1 < plan->task_count; depth++) {
        const size_t bytes =
            KN_ROUND_UP(slice_length(state, plan->tasks[depth].size) * size, KN_CACHE_LINE);
        state->offsets[depth + 1] = state->offsets[depth] + bytes * (depth ? 1 : 1 + relays);
        if (!depth)
            state->pieces.most_bytes = bytes;
    }
}

static int agree(const void *args, struct kn_rounds *rounds)
{
    struct rabenseifner_state *state = STATE_OF(rounds);
    const struct kn_tiers *tiers = rounds->call.tiers;
    for (int position = 0; position < tiers->grouping.size; position++)
        if (tiers->rounds.peers[position].value != rounds->value)
            return kn_shm_divided_differently(kn_tiers_rank_at(tiers, position));
    rounds->last_step =
        (long)state->runs.count - 1 + tiers->plan.most_tasks + !!state->pieces.relays;
    return MPI_SUCCESS;
}

static void fill_pair_buffers(const struct rabenseifner_args *args,
                              struct rabenseifner_state *state, const struct kn_data *input,
                              long round)
{
    struct kn_segment *segment = args->group->segment;
    const size_t size = (size_t)args->reduction->type->size;
    for (int turn = 1; turn < segment->size; turn++) {
        const int reader = kn_segment_source(segment, turn);
        const struct kn_span slice = slice_of(state, round, segment->size, reader);
        kn_data_read(input, slice.first * size,
                     kn_segment_pair_buffer(segment, segment->me, reader, (size_t)round),
                     slice.length * size);
    }
}

/* The slice that this member combines itself stays in its input. */
static void write_input(const struct rabenseifner_args *args, struct kn_rounds *rounds, int depth,
                        long round)
{
    struct rabenseifner_state *state = STATE_OF(rounds);
    const struct kn_reduction *reduction = args->reduction;
    const struct kn_span run = kn_chunk_at(state->runs, (size_t)round);
    const struct kn_data input =
        kn_reduction_run(reduction, reduction->input, (MPI_Count)run.first, (MPI_Count)run.length);
    if (state->uses_pair_buffers) {
        fill_pair_buffers(args, state, &input, round);
        return;
    }
    struct kn_span own = {0};
    if (depth) {
        const struct kn_reduction_task *task = &rounds->call.tiers->plan.tasks[depth - 1];
        own = slice_of(state, round, task->size, args->group->me - task->first);
    }
    const size_t size = (size_t)reduction->type->size, rest = (own.first + own.length) * size;
    char *place = kn_rounds_output(rounds) + state->offsets[depth];
    kn_data_read(&input, 0, place, own.first * size);
    kn_data_read(&input, rest, place + rest, input.bytes - rest);
}

/* Finds the operands of the run's element `at`, and returns where the first of their slices ends.
 */
static size_t find_operands(struct kn_local_reduction *local, struct kn_rounds *rounds, int depth,
                            size_t at)
{
    struct rabenseifner_state *state = STATE_OF(rounds);
    const struct kn_tiers *tiers = rounds->call.tiers;
    size_t end = SIZE_MAX;
    for (int i = 0, first = tiers->plan.tasks[depth].first; i < local->operand_count;
         first += local->operand_ranks[i++]) {
        const size_t each = slice_length(state, local->operand_ranks[i]),
                     index = at < each ? 0 : at / each;
        end = KN_MIN(end, (index + 1) * each);
        if (local->operand_ranks[i] == 1 && first == tiers->node->me)
            local->own_operand = i;
        else if (state->uses_pair_buffers)
            local->operands[i] = kn_segment_pair_buffer(tiers->segments[0], first, tiers->node->me,
                                                        (size_t)rounds->step - 1);
        else
            local->operands[i] =
                kn_rounds_input(rounds, tiers->grouping.position_of[(size_t)first + index]) +
                state->offsets[depth + 1] +
                (at - index * each) * (size_t)local->reduction->type->size;
    }
    return end;
}

static void combine_slice(const struct rabenseifner_args *args, struct kn_rounds *rounds, int depth,
                          long round)
{
    struct rabenseifner_state *state = STATE_OF(rounds);
    const struct kn_reduction_task *task = &rounds->call.tiers->plan.tasks[depth];
    const struct kn_span slice = slice_of(state, round, task->size, args->group->me - task->first);
    const struct kn_reduction *reduction = args->reduction;
    const size_t size = (size_t)reduction->type->size, start = (size_t)round * state->runs.each;
    char *place = kn_rounds_output(rounds) + state->offsets[depth];
    struct kn_local_reduction local;
    kn_local_reduction_of_subtrees(&local, reduction, task->size, task->operand_ranks,
                                   task->operand_count);
    for (size_t at = slice.first, end; at < slice.first + slice.length; at = end) {
        end = find_operands(&local, rounds, depth, at);
        end = KN_MIN(end, slice.first + slice.length);
        kn_local_reduction_run(&local, args->temporaries, (MPI_Count)(start + at),
                               (MPI_Count)(end - at), place + (at - slice.first) * size, true);
    }
}

/* The slice of the result that the member at that position has, in the whole vector; and its tree.
 */
static struct kn_span result_at(const struct kn_rounds *rounds, int position, long round, int *tree)
{
    struct rabenseifner_state *state = STATE_OF(rounds);
    const struct kn_tiers *tiers = rounds->call.tiers;
    const int member = tiers->grouping.member_at[position];
    *tree = tiers->plan.tree_of[member];
    const int *bounds = &tiers->plan.tree_bounds[*tree];
    const struct kn_span slice = slice_of(state, round, bounds[1] - bounds[0], member - bounds[0]);
    return (struct kn_span){(size_t)round * state->runs.each + slice.first, slice.length};
}

static size_t length(const void *context, const struct kn_rounds *rounds, int position, long round)
{
    const struct rabenseifner_args *args = context;
    const struct kn_span slice = result_at(rounds, position, round, &(int){0});
    const bool is_wanted = slice.first < (size_t)(args->share.first + args->share.count) &&
                           slice.first + slice.length > (size_t)args->share.first;
    return is_wanted ? slice.length * (size_t)args->reduction->type->size : 0;
}

static void store(const void *context, const struct kn_rounds *rounds, int position, long round,
                  struct kn_payload piece)
{
    const struct rabenseifner_args *args = context;
    const size_t size = (size_t)args->reduction->type->size;
    const size_t first = (size_t)args->share.first, count = (size_t)args->share.count;
    int tree;
    const struct kn_span slice = result_at(rounds, position, round, &tree);
    const size_t begin = KN_MAX(slice.first, first),
                 end = KN_MIN(slice.first + slice.length, first + count);
    kn_data_store(&args->share.output, ((size_t)tree * count + begin - first) * size,
                  piece.base + (begin - slice.first) * size, (end - begin) * size,
                  STATE_OF(rounds)->non_temporal);
}

/* A task comes one step before the task above it, however deep it lies. */
static void work(const void *context, struct kn_rounds *rounds)
{
    const struct rabenseifner_args *args = context;
    struct rabenseifner_state *state = STATE_OF(rounds);
    const struct kn_reduction_plan *plan = &rounds->call.tiers->plan;
    const long top_round = rounds->step - (plan->most_tasks - 1);
    for (int depth = 0; depth < plan->task_count; depth++)
        if (top_round + depth >= 0 && (size_t)(top_round + depth) < state->runs.count)
            (depth + 1 < plan->task_count ? combine_slice : write_input)(args, rounds, depth,
                                                                         top_round + depth);
    if (args->share.count && top_round > 0)
        kn_pieces_read(&state->pieces, args, rounds, top_round - 1);
}

KN_INLINE void rabenseifner_start(const struct rabenseifner_args *args,
                                  struct rabenseifner_state *state)
{
    static const struct kn_rounds_algorithm algorithm = {divide, agree, work};
    struct kn_tiers *tiers = args->group->segment->tiers;
    const struct kn_reduction_share *share = &args->share;
    const size_t bytes = kn_reduction_bytes(args->reduction);
    kn_tiers_begin(tiers, share->kind, KN_MAX(share->root, 0));
    *state = (struct rabenseifner_state){
        {&algorithm,
         {tiers, KN_EVERYONE, .declared = bytes},
         kn_hash_number(share->division, (uint64_t)args->reduction->count) >> 8,
         .needs_buffer = true,
         .work_bytes = bytes},
        {share->kind == KN_ALLREDUCE ? kn_pieces_relays(&tiers->grouping) : 0, .length = length,
         .store = store},
        .uses_pair_buffers = tiers->segments[0]->pair_buffers && tiers->plan.tree_count == 1,
        .non_temporal = kn_shm_exceeds_caches(tiers->segments[0], share->output.bytes)};
}

KN_INLINE int rabenseifner_advance(const struct rabenseifner_args *args,
                                   struct rabenseifner_state *state)
{
    KN_TRY(kn_rounds_advance(&state->rounds, args));
    args->group->segment->pair_buffer_chunks += state->uses_pair_buffers ? state->runs.count : 0;
    return MPI_SUCCESS;
}

static void rabenseifner_keep(struct kn_executor *exec, struct rabenseifner_args *args)
{
    KN_KEEP(exec, args->reduction);
    KN_KEEP(exec, args->temporaries);
}

KN_SHM_ALGORITHM(rabenseifner);

int kn_shm_rabenseifner(struct kn_executor *exec, const struct kn_subgroup *group,
                        const struct kn_reduction *reduction,
                        const struct kn_reduction_share *share)
{
    struct kn_temporaries temporaries;
    const MPI_Count longest =
        KN_DIVIDE_UP(reduction->count, KN_MIN(group->ranks.size, KN_GROUP_WIDTH));
    if (!kn_temporaries_allocate(&temporaries, exec, reduction, group->ranks.size, longest))
        return exec->error;
    return KN_SHM_RUN(rabenseifner, exec, group, reduction, *share, &temporaries);
}
