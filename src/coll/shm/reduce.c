/* Reductions of longer vectors in which whoever wants a result combines all of it, chunk by chunk:
 * from the members' streams (KN_SHM_PIPELINE), or for two members that both want it, from their
 * pair buffers (KN_SHM_PAIRWISE). */
#include "coll/shm/reduce.h"

#include "coll/shm/pairwise.h"
#include "coll/shm/single_copy.h"

struct pipelined_reduce_args {
    const struct kn_subgroup *group;
    const struct kn_reduction *reduction;
    struct kn_reduction_role role;
    /* In elements. */
    struct kn_chunks chunks;
    const struct kn_temporaries *temporaries;
};

struct pipelined_reduce_state {
    struct kn_pipeline pipeline;
    bool must_open;
    int error;
};

KN_INLINE void pipelined_reduce_start(const struct pipelined_reduce_args *args,
                                      struct pipelined_reduce_state *state)
{
    struct kn_segment *segment = args->group->segment;
    kn_segment_begin(segment, args->role.kind, args->role.root);
    state->pipeline =
        kn_pipeline_begin(segment, args->role.writes ? args->chunks.count : 0, args->role.members);
    state->must_open = true;
    state->error = MPI_SUCCESS;
}

KN_INLINE bool open_stream(const struct pipelined_reduce_args *args)
{
    struct kn_segment *segment = args->group->segment;
    const size_t bytes = kn_reduction_bytes(args->reduction);
    if (!args->role.writes)
        return !args->role.declares || kn_segment_declare(segment, bytes);
    return kn_segment_open(segment, bytes, args->chunks.each * (size_t)args->reduction->type->size,
                           args->chunks.count);
}

KN_INLINE bool write_chunk(const struct pipelined_reduce_args *args, size_t chunk)
{
    struct kn_segment *segment = args->group->segment;
    char *place;
    if (!kn_segment_claim(segment, chunk, &place))
        return false;
    const struct kn_span range = kn_chunk_at(args->chunks, chunk);
    const struct kn_data input = kn_reduction_run(args->reduction, args->reduction->input,
                                                  (MPI_Count)range.first, (MPI_Count)range.length);
    kn_shm_fill(segment, &input, 0, place, input.bytes);
    kn_segment_publish(segment, chunk);
    return true;
}

KN_INLINE int combine_chunk(const struct pipelined_reduce_args *args, size_t chunk)
{
    const struct kn_reduction *reduction = args->reduction;
    struct kn_local_reduction local;
    kn_local_reduction_begin(&local, args->group, reduction, args->role.members,
                             args->role.is_prefix);
    KN_TRY(kn_local_reduction_poll(&local, args->group, kn_reduction_bytes(reduction), chunk, 0));
    const struct kn_span range = kn_chunk_at(args->chunks, chunk);
    const MPI_Count first = (MPI_Count)range.first, count = (MPI_Count)range.length;
    char *output = kn_displace(reduction->output, first * reduction->type->extent);
    KN_CHUNK_WORK(count * reduction->type->size,
                  kn_local_reduction_run(&local, args->temporaries, first, count, output, false));
    kn_local_reduction_dirty(&local, args->group, count);
    return MPI_SUCCESS;
}

KN_INLINE int pipelined_reduce_advance(const struct pipelined_reduce_args *args,
                                       struct pipelined_reduce_state *state)
{
    struct kn_segment *segment = args->group->segment;
    struct kn_pipeline *pipeline = &state->pipeline;
    if (state->must_open && !open_stream(args))
        return KN_AGAIN;
    state->must_open = false;
    while (!kn_pipeline_is_done(pipeline)) {
        if (kn_pipeline_writes_next(segment, pipeline)) {
            if (!write_chunk(args, pipeline->written))
                return KN_AGAIN;
            pipeline->written++;
            continue;
        }
        const int outcome = combine_chunk(args, pipeline->read);
        if (kn_unlikely(outcome)) {
            if (outcome == KN_AGAIN)
                return outcome;
            kn_shm_keep_error(&state->error, outcome);
        }
        kn_pipeline_end_read(segment, pipeline,
                             !outcome && pipeline->read + 1 < args->chunks.count);
    }
    if (args->role.writes)
        kn_segment_prefetch(segment);
    return state->error;
}

static void pipelined_reduce_keep(struct kn_executor *exec, struct pipelined_reduce_args *args)
{
    KN_KEEP(exec, args->reduction);
    KN_KEEP(exec, args->temporaries);
}

KN_SHM_ALGORITHM(pipelined_reduce);

static int run_pipeline(struct kn_executor *exec, const struct kn_subgroup *group,
                        const struct kn_reduction *reduction, struct kn_reduction_role role)
{
    const MPI_Count each = kn_elements_per_chunk(
        reduction->type, reduction->count,
        kn_shm_chunk_bytes(group->segment, kn_reduction_bytes(reduction), false));
    struct kn_temporaries temporaries;
    /* Without memory, this member still gives the others its vector. */
    if (role.members && !kn_temporaries_allocate(&temporaries, exec, reduction, role.members, each))
        role.members = 0;
    return KN_SHM_RUN(pipelined_reduce, exec, group, reduction, role,
                      kn_chunks_of((size_t)reduction->count, (size_t)each),
                      role.members ? &temporaries : NULL);
}

struct pairwise_allreduce_args {
    const struct kn_subgroup *group;
    const struct kn_reduction *reduction;
    size_t chunk_bytes;
    const struct kn_temporaries *temporaries;
};

struct pairwise_allreduce_state {
    struct kn_pairwise_state exchange;
};

static void combine_pair_buffer(const void *context, size_t chunk, struct kn_span range, size_t at)
{
    const struct pairwise_allreduce_args *args = context;
    const struct kn_reduction *reduction = args->reduction;
    struct kn_type *type = reduction->type;
    const int me = args->group->me;
    const MPI_Count count = (MPI_Count)range.length / type->size;
    const char *other = kn_segment_pair_buffer(args->group->segment, !me, me, chunk) + at;
    if (kn_shm_is_contiguous(type)) {
        const char *own = (const char *)reduction->input + range.first;
        kn_op_combine(reduction->op, type, count, me ? other : own, me ? own : other,
                      (char *)reduction->output + range.first);
        return;
    }
    const MPI_Count first = (MPI_Count)range.first / type->size;
    struct kn_local_reduction local;
    kn_local_reduction_begin(&local, args->group, reduction, 2, false);
    local.operands[!me] = other;
    kn_local_reduction_run(&local, args->temporaries, first, count,
                           kn_displace(reduction->output, first * type->extent), false);
}

KN_INLINE void pairwise_allreduce_start(const struct pairwise_allreduce_args *args,
                                        struct pairwise_allreduce_state *state)
{
    kn_pairwise_start(args->group->segment, KN_ALLREDUCE, &state->exchange);
}

KN_INLINE int pairwise_allreduce_advance(const struct pairwise_allreduce_args *args,
                                         struct pairwise_allreduce_state *state)
{
    const struct kn_reduction *reduction = args->reduction;
    const struct kn_even_blocks input = {kn_reduction_data(reduction, reduction->input), 0};
    return kn_pairwise_advance(
        (struct kn_pairwise){args->group, &input, .chunk_bytes = args->chunk_bytes,
                             .unit = (size_t)reduction->type->size, combine_pair_buffer, args},
        &state->exchange);
}

static void pairwise_allreduce_keep(struct kn_executor *exec, struct pairwise_allreduce_args *args)
{
    KN_KEEP(exec, args->reduction);
    KN_KEEP(exec, args->temporaries);
}

KN_SHM_ALGORITHM(pairwise_allreduce);

static int run_pairwise(struct kn_executor *exec, const struct kn_subgroup *group,
                        const struct kn_reduction *reduction)
{
    const MPI_Count each =
        kn_elements_per_chunk(reduction->type, reduction->count, KN_PAIR_BUFFER_BYTES);
    const bool needs_temporaries = !kn_shm_is_contiguous(reduction->type);
    struct kn_temporaries temporaries;
    if (needs_temporaries && !kn_temporaries_allocate(&temporaries, exec, reduction, 2, each))
        return exec->error;
    return KN_SHM_RUN(pairwise_allreduce, exec, group, reduction,
                      (size_t)(each * reduction->type->size),
                      needs_temporaries ? &temporaries : NULL);
}

int kn_shm_reduce(struct kn_executor *exec, enum kn_algorithm algorithm,
                  const struct kn_subgroup *group, const struct kn_reduction *reduction, int root)
{
    if (algorithm == KN_SHM_PAIRWISE)
        return run_pairwise(exec, group, reduction);
    if (algorithm == KN_SHM_RABENSEIFNER || algorithm == KN_SHM_TIERED) {
        const MPI_Count count = root == group->me || root == KN_EVERYONE ? reduction->count : 0;
        return kn_shm_reduce_share(
            exec, algorithm, group, reduction,
            &(struct kn_reduction_share){
                kn_reduce_kind(root), root, .count = count,
                .output = kn_reduction_run(reduction, reduction->output, 0, count)});
    }
    const struct kn_reduction_role role = kn_role_in_reduce(group, root);
    if (algorithm == KN_SHM_FLAT)
        return kn_shm_flat_reduction(exec, group, reduction, role, 0, reduction->count);
    const struct kn_data none = {0};
    return KN_SHM_SINGLE_COPY_OR(
        run_pipeline(exec, group, reduction, role),
        kn_reduction_bytes(reduction) >= KN_SHORTEST_CHOICE && root != KN_EVERYONE, group,
        KN_REDUCE, root, role.writes ? kn_reduction_data(reduction, reduction->input) : none,
        role.writes ? none : kn_reduction_data(reduction, reduction->output),
        .reduction = reduction);
}

int kn_shm_scan(struct kn_executor *exec, enum kn_algorithm algorithm,
                const struct kn_subgroup *group, const struct kn_reduction *reduction,
                enum kn_collective kind)
{
    const struct kn_reduction_role role = kn_role_in_scan(group, kind);
    if (algorithm == KN_SHM_FLAT)
        return kn_shm_flat_reduction(exec, group, reduction, role, 0, reduction->count);
    return run_pipeline(exec, group, reduction, role);
}
