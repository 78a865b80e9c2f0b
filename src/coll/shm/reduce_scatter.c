/* Reduce-scatter. Two members each get the other's elements of their part through the pair buffers,
 * and combine them (KN_SHM_PAIRWISE). Any other algorithm is one of a reduction, of whose result
 * each member keeps a part. */
#include "base/hash.h"
#include "coll/shm/reduce.h"

struct reduce_scatter_args {
    const struct kn_subgroup *group;
    const struct kn_reduction *reduction;
    /* By member, in elements; and those in a chunk, and the chunks of the longer part. */
    struct kn_span parts[2];
    struct kn_chunks chunks;
    const struct kn_temporaries *temporaries;
    /* Holds a chunk's result where that might overlap its own operand, or else is NULL. */
    char *staging;
};

struct reduce_scatter_state {
    bool must_open;
    size_t chunk, sent;
};

int kn_shm_divided_differently(int rank)
{
    return kn_fail(MPI_ERR_NOT_SAME,
                   "rank %d divides the vector differently; the ranks must give the same counts, "
                   "and datatypes of the same basic type",
                   rank);
}

/* The elements in that chunk of a member's part. */
static struct kn_span chunk_of(const struct reduce_scatter_args *args, int member, size_t chunk)
{
    const struct kn_span part = args->parts[member];
    const size_t done = KN_MIN(chunk * args->chunks.each, part.length);
    return (struct kn_span){part.first + done, KN_MIN(args->chunks.each, part.length - done)};
}

static uint64_t division_of(const struct reduce_scatter_args *args)
{
    return args->parts[0].length * (size_t)args->reduction->type->size;
}

static void send_chunk(const struct reduce_scatter_args *args, size_t chunk)
{
    struct kn_segment *segment = args->group->segment;
    const struct kn_span run = chunk_of(args, !segment->me, chunk);
    const struct kn_data input = kn_reduction_run(args->reduction, args->reduction->input,
                                                  (MPI_Count)run.first, (MPI_Count)run.length);
    KN_CHUNK_WORK(input.bytes,
                  kn_data_read(&input, 0,
                               kn_segment_pair_buffer(segment, segment->me, !segment->me, chunk),
                               input.bytes));
    if (!chunk)
        kn_segment_header(segment, segment->own)->stream.division = division_of(args);
    kn_segment_publish(segment, chunk);
}

/* As kn_shm_poll(). If the members divide the vector differently, both fail at chunk 0. */
static int poll_chunk(const struct reduce_scatter_args *args, size_t chunk)
{
    struct kn_segment *segment = args->group->segment;
    const int other = !segment->me;
    KN_TRY(kn_shm_poll(args->group, other, kn_reduction_bytes(args->reduction), chunk));
    if (kn_unlikely(kn_segment_header(segment, &segment->members[other])->stream.division !=
                    division_of(args)))
        return kn_shm_divided_differently(kn_subgroup_rank(args->group, other));
    return MPI_SUCCESS;
}

static void combine_chunk(const struct reduce_scatter_args *args, size_t chunk)
{
    const struct kn_reduction *reduction = args->reduction;
    const int me = args->group->me;
    const struct kn_span run = chunk_of(args, me, chunk);
    char *output = kn_displace(reduction->output, (MPI_Count)(run.first - args->parts[me].first) *
                                                      reduction->type->extent);
    const struct kn_data result = kn_data_of(output, (MPI_Count)run.length, reduction->type);
    struct kn_local_reduction local;
    kn_local_reduction_begin(&local, args->group, reduction, 2, false);
    local.operands[!me] = kn_segment_pair_buffer(args->group->segment, !me, me, chunk);
    KN_CHUNK_WORK(result.bytes, kn_local_reduction_run(&local, args->temporaries,
                                                       (MPI_Count)run.first, (MPI_Count)run.length,
                                                       args->staging ?: output, args->staging));
    if (args->staging)
        kn_data_write(&result, 0, args->staging, result.bytes);
}

KN_INLINE void reduce_scatter_start(const struct reduce_scatter_args *args,
                                    struct reduce_scatter_state *state)
{
    kn_segment_begin(args->group->segment, KN_REDUCE_SCATTER, 0);
    *state = (struct reduce_scatter_state){.must_open = true};
}

KN_INLINE int reduce_scatter_advance(const struct reduce_scatter_args *args,
                                     struct reduce_scatter_state *state)
{
    struct kn_segment *segment = args->group->segment;
    if (state->must_open &&
        !kn_segment_open_pair_buffers(segment, kn_reduction_bytes(args->reduction)))
        return KN_AGAIN;
    state->must_open = false;
    int outcome = MPI_SUCCESS;
    for (; state->chunk < args->chunks.count; state->chunk++) {
        while (state->sent < KN_MIN(args->chunks.count, state->chunk + KN_PAIR_BUFFERS))
            send_chunk(args, state->sent++);
        outcome = poll_chunk(args, state->chunk);
        if (outcome)
            break;
        combine_chunk(args, state->chunk);
    }
    if (outcome == KN_AGAIN)
        return outcome;
    segment->pair_buffer_chunks += outcome ? 0 : args->chunks.count;
    kn_segment_finish(segment);
    return outcome;
}

static void reduce_scatter_keep(struct kn_executor *exec, struct reduce_scatter_args *args)
{
    KN_KEEP(exec, args->reduction);
    KN_KEEP(exec, args->temporaries);
}

KN_SHM_ALGORITHM(reduce_scatter);

static int run_pairwise(struct kn_executor *exec, const struct kn_subgroup *group,
                        const struct kn_reduction *reduction, size_t border)
{
    const size_t rest = (size_t)reduction->count - border, longest = KN_MAX(border, rest);
    const MPI_Count each =
        kn_elements_per_chunk(reduction->type, (MPI_Count)longest, KN_PAIR_BUFFER_BYTES);
    char *staging = group->me && border && reduction->input == reduction->output
                        ? kn_exec_scratch(exec, (size_t)(each * reduction->type->size))
                        : NULL;
    struct kn_temporaries temporaries;
    if (!kn_temporaries_allocate(&temporaries, exec, reduction, 2, each))
        return exec->error;
    return KN_SHM_RUN(reduce_scatter, exec, group, reduction, {{0, border}, {border, rest}},
                      kn_chunks_of(longest, (size_t)each), &temporaries, staging);
}

int kn_shm_reduce_scatter(struct kn_executor *exec, enum kn_algorithm algorithm,
                          const struct kn_subgroup *group, const struct kn_reduction *reduction,
                          const struct kn_boundaries *boundaries)
{
    const MPI_Count first = (MPI_Count)kn_boundary(boundaries, group->me);
    const MPI_Count count = (MPI_Count)kn_boundary(boundaries, group->me + 1) - first;
    if (algorithm == KN_SHM_FLAT)
        return kn_shm_flat_reduction(exec, group, reduction, kn_role_in_reduce_scatter(group),
                                     first, count);
    if (algorithm == KN_SHM_PAIRWISE)
        return run_pairwise(exec, group, reduction, kn_boundary(boundaries, 1));
    uint64_t division = 0;
    for (int member = 1; member < group->ranks.size; member++)
        division = kn_hash_number(division, kn_boundary(boundaries, member));
    return kn_shm_reduce_share(
        exec, algorithm, group, reduction,
        &(struct kn_reduction_share){KN_REDUCE_SCATTER, KN_EVERYONE, division, first, count,
                                     kn_reduction_run(reduction, reduction->output, 0, count)});
}
