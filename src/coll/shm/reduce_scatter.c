/* Reductions in which the vector is divided into a part for each member. Each member gets the
 * others' elements of its part through the pair buffers, and combines them. That is all of a
 * reduce-scatter (KN_SHM_PAIRWISE). In a reduce or allreduce, each member then publishes the result
 * for its part, chunk by chunk, as in Rabenseifner's algorithm (KN_SHM_RABENSEIFNER). */
#include "base/hash.h"
#include "coll/shm/reduce.h"

struct divided_vector {
    const struct kn_reduction *reduction;
    struct kn_boundaries boundaries;
    /* The elements in a chunk, and the chunks of the longest part. */
    MPI_Count chunk_length, chunks;
    /* A hash of the lengths of the parts, in bytes. */
    uint64_t division;
    struct kn_temporaries temporaries;
};

struct element_run {
    MPI_Count first, count;
};

/* Says whether there was memory for the temporaries. */
static bool divide(struct divided_vector *vector, struct kn_executor *exec,
                   const struct kn_subgroup *group, const struct kn_reduction *reduction,
                   struct kn_boundaries boundaries)
{
    MPI_Count longest = 1;
    uint64_t division = 0;
    for (int member = 0; member < group->ranks.size; member++) {
        const size_t count =
            kn_boundary(&boundaries, member + 1) - kn_boundary(&boundaries, member);
        longest = KN_MAX(longest, (MPI_Count)count);
        division = kn_hash_number(division, count * (size_t)reduction->type->size);
    }
    const MPI_Count each =
        kn_elements_per_chunk(reduction->type, longest, group->segment->pair_buffer_bytes);
    vector->reduction = reduction;
    vector->boundaries = boundaries;
    vector->chunk_length = each;
    vector->chunks = each == longest ? 1 : (longest - 1) / each + 1;
    vector->division = division;
    return kn_temporaries_allocate(&vector->temporaries, exec, reduction, group->ranks.size, each);
}

static const struct divided_vector *keep_vector(struct kn_executor *exec,
                                                struct divided_vector vector)
{
    KN_KEEP(exec, vector.reduction);
    return kn_exec_keep(exec, &vector, sizeof vector);
}

/* The elements in that chunk of a member's part. */
static struct element_run chunk_of(const struct divided_vector *vector, int member, MPI_Count chunk)
{
    const MPI_Count begin = (MPI_Count)kn_boundary(&vector->boundaries, member);
    const MPI_Count end = (MPI_Count)kn_boundary(&vector->boundaries, member + 1);
    const MPI_Count first = KN_MIN(begin + chunk * vector->chunk_length, end);
    return (struct element_run){first, KN_MIN(vector->chunk_length, end - first)};
}

/* What a member copies or combines for each chunk, at most. */
static size_t work_per_chunk(const struct kn_subgroup *group, const struct divided_vector *vector)
{
    return (size_t)(vector->chunk_length * vector->reduction->type->size * group->ranks.size);
}

static void fill_pair_buffers(const struct kn_subgroup *group, const struct divided_vector *vector,
                              MPI_Count chunk)
{
    for (int turn = 1; turn < group->ranks.size; turn++) {
        const int member = kn_shm_source(group, turn);
        const struct element_run run = chunk_of(vector, member, chunk);
        const struct kn_data input =
            kn_reduction_run(vector->reduction, vector->reduction->input, run.first, run.count);
        kn_data_read(&input, 0, kn_shm_pair_buffer(group, group->me, member, (size_t)chunk),
                     input.bytes);
    }
}

static void send_chunk(const struct kn_subgroup *group, const struct divided_vector *vector,
                       MPI_Count chunk)
{
    KN_CHUNK_WORK(work_per_chunk(group, vector), fill_pair_buffers(group, vector, chunk));
}

static void publish(struct kn_segment *segment, const struct divided_vector *vector,
                    MPI_Count chunk)
{
    if (!chunk)
        kn_segment_header(segment, segment->own)->stream.division = vector->division;
    kn_segment_publish(segment, (size_t)chunk);
}

/* As kn_shm_poll_all(). If any two members divide the vector differently, all fail at chunk 0. */
static int poll_chunk(const struct kn_subgroup *group, const struct divided_vector *vector,
                      MPI_Count chunk)
{
    KN_TRY(kn_shm_poll_all(group, kn_reduction_bytes(vector->reduction), (size_t)chunk));
    struct kn_segment *segment = group->segment;
    for (int member = 0; !chunk && member < group->ranks.size; member++) {
        const struct kn_stream_header *header =
            kn_segment_header(segment, &segment->members[group->first_index + member]);
        if (member != group->me && kn_unlikely(header->stream.division != vector->division))
            return kn_fail(MPI_ERR_NOT_SAME,
                           "rank %d divides the vector differently; the ranks must give the same "
                           "counts, and datatypes of the same basic type",
                           kn_subgroup_rank(group, member));
    }
    return MPI_SUCCESS;
}

/* Combines that chunk of this member's part. */
static void combine(const struct kn_subgroup *group, const struct divided_vector *vector,
                    MPI_Count chunk, void *result, bool packs)
{
    const struct element_run run = chunk_of(vector, group->me, chunk);
    struct kn_local_reduction local;
    kn_local_reduction_begin(&local, group, vector->reduction, group->ranks.size, false);
    kn_local_reduction_use_pair_buffers(&local, (size_t)chunk, 0);
    KN_CHUNK_WORK(
        work_per_chunk(group, vector),
        kn_local_reduction_run(&local, &vector->temporaries, run.first, run.count, result, packs));
}

static int finish(struct kn_segment *segment, const struct divided_vector *vector, int outcome)
{
    if (outcome == KN_AGAIN)
        return outcome;
    segment->pair_buffer_chunks += outcome ? 0 : (size_t)vector->chunks;
    kn_segment_finish(segment);
    return outcome;
}

/* A member's chunk c has chunk c of each other member's part in the pair buffers, and the result
 * for chunk c - 1 of its own part in its copy buffer. */
struct rabenseifner_args {
    const struct kn_subgroup *group;
    const struct divided_vector *vector;
    int root;
    bool wants_result, non_temporal;
};

struct rabenseifner_state {
    bool must_open;
    /* The next chunk to read, and how many have been put in the pair buffers. */
    MPI_Count chunk, sent;
};

KN_INLINE void rabenseifner_start(const struct rabenseifner_args *args,
                                  struct rabenseifner_state *state)
{
    kn_segment_begin(args->group->segment, kn_reduce_kind(args->root), KN_MAX(args->root, 0));
    *state = (struct rabenseifner_state){.must_open = true};
}

/* Combining straight into the copy buffer stalls on each line that the others have read there, so
 * a member that has an output combines into that, and then copies. */
static bool combine_and_publish(const struct rabenseifner_args *args, MPI_Count chunk)
{
    const struct kn_subgroup *group = args->group;
    const struct kn_reduction *reduction = args->vector->reduction;
    char *place;
    if (!kn_segment_claim(group->segment, (size_t)chunk + 1, &place))
        return false;
    if (args->wants_result) {
        const struct element_run run = chunk_of(args->vector, group->me, chunk);
        const struct kn_data output =
            kn_reduction_run(reduction, reduction->output, run.first, run.count);
        combine(group, args->vector, chunk,
                kn_displace(reduction->output, run.first * reduction->type->extent), false);
        kn_shm_fill(group->segment, &output, 0, place, output.bytes);
    } else {
        combine(group, args->vector, chunk, place, true);
    }
    kn_segment_publish(group->segment, (size_t)chunk + 1);
    return true;
}

static void gather_results(const struct rabenseifner_args *args, MPI_Count chunk)
{
    const struct kn_subgroup *group = args->group;
    const struct kn_reduction *reduction = args->vector->reduction;
    for (int member = 0; member < group->ranks.size; member++) {
        if (member == group->me)
            continue;
        const struct element_run run = chunk_of(args->vector, member, chunk);
        const struct kn_data output =
            kn_reduction_run(reduction, reduction->output, run.first, run.count);
        const char *result =
            kn_segment_chunk(group->segment, group->first_index + member, (size_t)chunk + 1);
        kn_data_store(&output, 0, result, output.bytes, args->non_temporal);
    }
}

KN_INLINE int rabenseifner_advance(const struct rabenseifner_args *args,
                                   struct rabenseifner_state *state)
{
    const struct kn_subgroup *group = args->group;
    const struct divided_vector *vector = args->vector;
    struct kn_segment *segment = group->segment;
    if (state->must_open &&
        !kn_segment_open(segment, kn_reduction_bytes(vector->reduction),
                         (size_t)(vector->chunk_length * vector->reduction->type->size),
                         (size_t)vector->chunks + 1))
        return KN_AGAIN;
    state->must_open = false;
    if (!state->sent) {
        char *unused;
        if (!kn_segment_claim(segment, 0, &unused))
            return KN_AGAIN;
        send_chunk(group, vector, state->sent++);
        publish(segment, vector, 0);
    }
    for (; state->chunk < vector->chunks + args->wants_result; state->chunk++) {
        const MPI_Count chunk = state->chunk;
        if (state->sent == chunk + 1 && state->sent < vector->chunks)
            send_chunk(group, vector, state->sent++);
        const int outcome = poll_chunk(group, vector, chunk);
        if (outcome)
            return finish(segment, vector, outcome);
        if (chunk < vector->chunks && !combine_and_publish(args, chunk))
            return KN_AGAIN;
        if (args->wants_result && chunk)
            KN_CHUNK_WORK(work_per_chunk(group, vector), gather_results(args, chunk - 1));
        kn_segment_release(segment, (size_t)chunk + 1);
    }
    return finish(segment, vector, MPI_SUCCESS);
}

static void rabenseifner_keep(struct kn_executor *exec, struct rabenseifner_args *args)
{
    args->vector = keep_vector(exec, *args->vector);
}

KN_SHM_ALGORITHM(rabenseifner);

int kn_shm_rabenseifner(struct kn_executor *exec, const struct kn_subgroup *group,
                        const struct kn_reduction *reduction, int root)
{
    struct divided_vector vector;
    if (!divide(&vector, exec, group, reduction,
                kn_boundaries_even((size_t)reduction->count, group->ranks.size)))
        return exec->error;
    const bool wants_result = root == group->me || root == KN_EVERYONE;
    const bool non_temporal =
        wants_result && kn_shm_exceeds_caches(group, kn_reduction_bytes(reduction));
    return KN_SHM_RUN(rabenseifner, exec, group, &vector, root, wants_result, non_temporal);
}

struct reduce_scatter_args {
    const struct kn_subgroup *group;
    const struct divided_vector *vector;
    /* Holds a chunk's result where that might overlap its own operand, or else is NULL. */
    char *staging;
};

struct reduce_scatter_state {
    bool must_open;
    MPI_Count chunk, sent;
};

KN_INLINE void reduce_scatter_start(const struct reduce_scatter_args *args,
                                    struct reduce_scatter_state *state)
{
    kn_segment_begin(args->group->segment, KN_REDUCE_SCATTER, 0);
    *state = (struct reduce_scatter_state){.must_open = true};
}

static void combine_into_output(const struct reduce_scatter_args *args, MPI_Count chunk)
{
    const struct divided_vector *vector = args->vector;
    const struct kn_reduction *reduction = vector->reduction;
    const MPI_Count done = chunk * vector->chunk_length;
    if (!args->staging) {
        combine(args->group, vector, chunk,
                kn_displace(reduction->output, done * reduction->type->extent), false);
        return;
    }
    const struct kn_data output = kn_reduction_run(reduction, reduction->output, done,
                                                   chunk_of(vector, args->group->me, chunk).count);
    combine(args->group, vector, chunk, args->staging, true);
    kn_data_write(&output, 0, args->staging, output.bytes);
}

KN_INLINE int reduce_scatter_advance(const struct reduce_scatter_args *args,
                                     struct reduce_scatter_state *state)
{
    const struct divided_vector *vector = args->vector;
    struct kn_segment *segment = args->group->segment;
    if (state->must_open &&
        !kn_segment_open_pair_buffers(segment, kn_reduction_bytes(vector->reduction)))
        return KN_AGAIN;
    state->must_open = false;
    for (; state->chunk < vector->chunks; state->chunk++) {
        while (state->sent < KN_MIN(vector->chunks, state->chunk + KN_PAIR_BUFFERS)) {
            send_chunk(args->group, vector, state->sent);
            publish(segment, vector, state->sent++);
        }
        const int outcome = poll_chunk(args->group, vector, state->chunk);
        if (outcome)
            return finish(segment, vector, outcome);
        combine_into_output(args, state->chunk);
    }
    return finish(segment, vector, MPI_SUCCESS);
}

static void reduce_scatter_keep(struct kn_executor *exec, struct reduce_scatter_args *args)
{
    args->vector = keep_vector(exec, *args->vector);
}

KN_SHM_ALGORITHM(reduce_scatter);

int kn_shm_reduce_scatter(struct kn_executor *exec, enum kn_algorithm algorithm,
                          const struct kn_subgroup *group, const struct kn_reduction *reduction,
                          const struct kn_boundaries *boundaries)
{
    const MPI_Count first = (MPI_Count)kn_boundary(boundaries, group->me);
    if (algorithm == KN_SHM_FLAT)
        return kn_shm_flat_reduction(exec, group, reduction, kn_role_in_reduce_scatter(group),
                                     first,
                                     (MPI_Count)kn_boundary(boundaries, group->me + 1) - first);
    struct divided_vector vector;
    if (!divide(&vector, exec, group, reduction, *boundaries))
        return exec->error;
    const size_t chunk_bytes = (size_t)(vector.chunk_length * reduction->type->size);
    char *staging =
        first && reduction->input == reduction->output ? kn_exec_scratch(exec, chunk_bytes) : NULL;
    if (exec->halted)
        return exec->error;
    return KN_SHM_RUN(reduce_scatter, exec, group, &vector, staging);
}
