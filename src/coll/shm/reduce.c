/* The shared-memory reductions in which whoever wants a result combines whole vectors, in one step.
 */
#include "base/error.h"
#include "coll/shm/exchange_line.h"
#include "coll/shm/local_reduction.h"
#include "coll/shm/pairwise.h"

/* What one member does in a call. */
struct part {
    bool writes;
    /* See struct kn_local_reduction; 0 for a member that wants no result. */
    int members;
    bool is_prefix;
};

/* The root's input stays where it is. Members that took the vector for a longer one would wait for
 * it, though, and must learn of the mistake. */
KN_INLINE struct part begin_reduce(const struct kn_subgroup *group, size_t bytes, int root)
{
    kn_shm_begin_reduce(group->segment, root);
    if (root == group->me && group->ranks.size > 2)
        kn_segment_declare(group->segment, bytes);
    const bool reads = root == group->me || root == KN_EVERYONE;
    return (struct part){root != group->me, reads ? group->ranks.size : 0, false};
}

KN_INLINE struct part begin_scan(const struct kn_subgroup *group, enum kn_collective kind)
{
    kn_segment_begin(group->segment, kind, 0);
    return (struct part){group->me + 1 < group->ranks.size, group->me + (kind == KN_SCAN), true};
}

/* Waits for that round of the other members' streams, and finds the operands at `offset` in it. */
KN_INLINE int await_operands(struct kn_local_reduction *local, size_t bytes, size_t chunk,
                             size_t offset)
{
    const struct kn_subgroup *group = local->group;
    for (int turn = 1; turn < group->ranks.size; turn++) {
        const int member = kn_shm_source(group, turn);
        if (member >= local->members)
            break;
        KN_TRY(kn_shm_await(group, member, bytes, chunk));
        local->operands[member] =
            kn_segment_chunk(group->segment, group->first_index + member, chunk) + offset;
    }
    return MPI_SUCCESS;
}

KN_INLINE void mark_operands(const struct kn_local_reduction *local, MPI_Count count)
{
    const struct kn_subgroup *group = local->group;
    const int other = !group->me;
    if (other < local->members &&
        kn_segment_wants_dirtying(group->segment, group->first_index + other))
        kn_dirty_lines(local->operands[other], (size_t)(count * local->reduction->type->size));
}

KN_INLINE void combine_short(struct kn_local_reduction *local, const void *own, MPI_Count count)
{
    const struct kn_reduction *reduction = local->reduction;
    local->operands[local->group->me] = own;
    if (local->members == 2 && !kn_op_is_users(reduction->op))
        kn_op_combine(reduction->op, reduction->type, count, local->operands[0], local->operands[1],
                      reduction->output);
    else
        kn_local_reduction_short(local, own, count);
}

/* The result is that of `count` elements: this member's at `own`, and the others' at `offset`. */
KN_INLINE int run_short(const struct kn_subgroup *group, const struct kn_reduction *reduction,
                        struct part part, const void *own, size_t offset, MPI_Count count)
{
    struct kn_segment *segment = group->segment;
    const size_t bytes = kn_reduction_bytes(reduction);
    if (part.writes)
        kn_segment_post(segment, kn_data_bytes(reduction->input, bytes));
    struct kn_local_reduction local;
    kn_local_reduction_begin(&local, group, reduction, part.members, part.is_prefix);
    const int error = part.members ? await_operands(&local, bytes, 0, offset) : MPI_SUCCESS;
    if (part.members && !error) {
        combine_short(&local, own, count);
        mark_operands(&local, count);
    }
    kn_segment_finish(segment);
    if (part.writes && bytes > KN_INLINE_BYTES)
        kn_segment_prefetch(segment);
    return error;
}

static KN_NOINLINE int by_exchange_line(const struct kn_subgroup *group,
                                        const struct kn_reduction *reduction)
{
    struct kn_segment *segment = group->segment;
    const size_t bytes = kn_reduction_bytes(reduction);
    kn_shm_begin_reduce(segment, KN_EVERYONE);
    const char *own = reduction->input, *other = kn_exchange_line_swap(segment, own, bytes);
    int error = MPI_SUCCESS;
    if (kn_unlikely(!other)) {
        error = kn_shm_await(group, !group->me, bytes, 0);
        kn_exchange_line_take_back_if_unmatched(segment);
    }
    if (kn_likely(!error)) {
        other = other ? other : kn_segment_chunk(segment, !group->me, 0);
        kn_op_combine(reduction->op, reduction->type, reduction->count, group->me ? other : own,
                      group->me ? own : other, reduction->output);
    }
    kn_segment_finish(segment);
    return error;
}

static KN_NOINLINE int by_headers(const struct kn_subgroup *group,
                                  const struct kn_reduction *reduction, int root)
{
    return run_short(group, reduction, begin_reduce(group, kn_reduction_bytes(reduction), root),
                     reduction->input, 0, reduction->count);
}

int kn_shm_reduce_short(const struct kn_subgroup *group, const struct kn_reduction *reduction,
                        int root)
{
    if (root == KN_EVERYONE && group->segment->exchange_line &&
        kn_reduction_bytes(reduction) <= KN_EXCHANGE_LINE_BYTES && !kn_op_is_users(reduction->op))
        return by_exchange_line(group, reduction);
    return by_headers(group, reduction, root);
}

int kn_shm_scan_short(const struct kn_subgroup *group, const struct kn_reduction *reduction,
                      enum kn_collective kind)
{
    return run_short(group, reduction, begin_scan(group, kind), reduction->input, 0,
                     reduction->count);
}

int kn_shm_reduce_scatter_short(const struct kn_subgroup *group,
                                const struct kn_reduction *reduction, MPI_Count first,
                                MPI_Count count)
{
    const size_t offset = (size_t)(first * reduction->type->size);
    const char *own = (const char *)reduction->input + offset;
    kn_segment_begin(group->segment, KN_REDUCE_SCATTER, 0);
    return run_short(group, reduction, (struct part){true, group->ranks.size, false}, own, offset,
                     count);
}

static void by_vectors(struct kn_executor *exec, const struct kn_subgroup *group,
                       const struct kn_reduction *reduction, struct part part)
{
    struct kn_segment *segment = group->segment;
    const struct kn_type *type = reduction->type;
    struct kn_local_reduction local;
    kn_local_reduction_begin(&local, group, reduction, part.members, part.is_prefix);
    const MPI_Count each =
        kn_local_reduction_piece(&local, reduction->count,
                                 kn_shm_chunk_bytes(segment, kn_reduction_bytes(reduction), false));
    const struct kn_chunks pieces = kn_chunks_of((size_t)reduction->count, (size_t)each);
    struct kn_pipeline pipeline =
        kn_pipeline_begin(segment, part.writes ? pieces.count : 0,
                          part.members && kn_local_reduction_prepare(&local, exec, each));
    if (part.writes)
        kn_segment_open(segment, kn_reduction_bytes(reduction), (size_t)(each * type->size),
                        pieces.count);
    while (kn_pipeline_goes_on(&pipeline)) {
        const bool writes = kn_pipeline_writes_next(segment, &pipeline);
        const struct kn_range piece =
            kn_chunk_at(pieces, writes ? pipeline.written : pipeline.read);
        const MPI_Count first = (MPI_Count)piece.first, count = (MPI_Count)piece.length;
        if (writes) {
            const struct kn_data input =
                kn_reduction_run(reduction, reduction->input, first, count);
            kn_segment_fill(segment, &input, 0, kn_segment_claim(segment, pipeline.written),
                            input.bytes);
            kn_segment_publish(segment, pipeline.written++);
            continue;
        }
        const int error = await_operands(&local, kn_reduction_bytes(reduction), pipeline.read, 0);
        kn_exec_note(exec, error);
        if (!error) {
            kn_local_reduction_run(&local, first, count,
                                   kn_displace(reduction->output, first * type->extent), false);
            mark_operands(&local, count);
        }
        kn_pipeline_end_chunk(segment, &pipeline, !error && pipeline.read + 1 < pieces.count);
    }
    if (part.writes)
        kn_segment_prefetch(segment);
}

static void combine_pair_buffers(void *state, size_t chunk, struct kn_range run, size_t at)
{
    struct kn_local_reduction *local = state;
    struct kn_type *type = local->reduction->type;
    kn_local_reduction_take_pair_buffers(local, chunk, at);
    const MPI_Count count = (MPI_Count)run.length / type->size;
    if (kn_shm_is_plain(type)) {
        local->operands[local->group->me] = (const char *)local->reduction->input + run.first;
        kn_op_combine(local->reduction->op, type, count, local->operands[0], local->operands[1],
                      (char *)local->reduction->output + run.first);
        return;
    }
    const MPI_Count first = (MPI_Count)run.first / type->size;
    kn_local_reduction_run(local, first, count,
                           kn_displace(local->reduction->output, first * type->extent), false);
}

/* The same for two members that both want the result. */
static void by_exchange(struct kn_executor *exec, const struct kn_subgroup *group,
                        const struct kn_reduction *reduction)
{
    const struct kn_even_blocks input = {kn_reduction_data(reduction, reduction->input), 0};
    struct kn_local_reduction local;
    kn_local_reduction_begin(&local, group, reduction, 2, false);
    const MPI_Count each =
        kn_local_reduction_piece(&local, reduction->count, group->segment->pair_buffer_bytes);
    const size_t unit = (size_t)reduction->type->size;
    const struct kn_exchange exchange = {KN_ALLREDUCE, &input, .piece = (size_t)each * unit,
                                         .unit = unit};
    if (kn_local_reduction_prepare(&local, exec, each))
        kn_exec_note(exec, kn_shm_exchange(group, exchange, combine_pair_buffers, &local));
}

/* Whether dividing the work is worth a second step. Ranks may differ in their counts, so only the
 * bytes decide. */
static bool suits_shares(const struct kn_subgroup *group, const struct kn_reduction *reduction)
{
    const MPI_Count size = group->ranks.size, bytes = reduction->count * reduction->type->size;
    if (size == 2 || bytes < size * (MPI_Count)sizeof(double) || bytes <= KN_SHORT_VECTOR_BYTES)
        return false;
    return bytes * (size - 2) >= (group->segment->oversubscribed ? 32 << 10 : 8 << 10);
}

/* Oversubscribed members that only write need not wait for a turn, unless they take shares. That is
 * worth more than the help of a few CPUs. */
static bool root_works_alone(const struct kn_segment *segment, size_t bytes, int root)
{
    return segment->oversubscribed && root != KN_EVERYONE && bytes * segment->cpus < 192 << 10;
}

bool kn_shm_can_reduce(const struct kn_subgroup *group, const struct kn_reduction *reduction)
{
    if (!kn_shm_takes(group, reduction))
        return false;
    return suits_shares(group, reduction) ? !kn_op_is_users(reduction->op) : kn_shm_is_flat(group);
}

void kn_shm_reduce(struct kn_executor *exec, const struct kn_subgroup *group,
                   const struct kn_reduction *reduction, int root)
{
    const size_t bytes = kn_reduction_bytes(reduction);
    if (suits_shares(group, reduction) && !root_works_alone(group->segment, bytes, root))
        kn_shm_reduce_by_shares(exec, group, reduction, root);
    else if (group->ranks.size == 2 && root == KN_EVERYONE && bytes > KN_SHORT_VECTOR_BYTES &&
             !kn_op_is_users(reduction->op))
        by_exchange(exec, group, reduction);
    else
        by_vectors(exec, group, reduction, begin_reduce(group, bytes, root));
}

/* The same call as kn_shm_reduce_scatter_briefly(), for any datatype, and in place too. */
static void scatter_short(struct kn_executor *exec, const struct kn_subgroup *group,
                          const struct kn_reduction *reduction, MPI_Count first, MPI_Count count)
{
    struct kn_local_reduction local;
    kn_local_reduction_begin(&local, group, reduction, group->ranks.size, false);
    if (!kn_local_reduction_prepare(&local, exec, reduction->count))
        return;
    kn_segment_begin(group->segment, KN_REDUCE_SCATTER, 0);
    kn_segment_post(group->segment, kn_reduction_data(reduction, reduction->input));
    const int error = await_operands(&local, kn_reduction_bytes(reduction), 0,
                                     (size_t)(first * reduction->type->size));
    kn_exec_note(exec, error);
    if (!error) {
        alignas(KN_CACHE_LINE) char result[KN_SHORT_VECTOR_BYTES];
        const struct kn_data output = kn_reduction_run(reduction, reduction->output, 0, count);
        kn_local_reduction_run(&local, first, count, result, true);
        kn_data_write(&output, 0, result, output.bytes);
    }
    kn_segment_finish(group->segment);
}

void kn_shm_reduce_scatter(struct kn_executor *exec, const struct kn_subgroup *group,
                           const struct kn_reduction *reduction,
                           const struct kn_boundaries *boundaries)
{
    const size_t first = kn_boundary(boundaries, group->me),
                 end = kn_boundary(boundaries, group->me + 1);
    if (kn_reduction_bytes(reduction) <= KN_SHORT_VECTOR_BYTES)
        scatter_short(exec, group, reduction, (MPI_Count)first, (MPI_Count)(end - first));
    else
        kn_shm_scatter_shares(exec, group, reduction, boundaries);
}

void kn_shm_scan(struct kn_executor *exec, const struct kn_subgroup *group,
                 const struct kn_reduction *reduction, enum kn_collective kind)
{
    by_vectors(exec, group, reduction, begin_scan(group, kind));
}
