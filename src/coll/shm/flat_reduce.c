/* Reductions of short vectors, in one step: each member publishes its vector as a single chunk, and
 * whoever wants a result combines them all. */
#include "coll/shm/exchange_line.h"
#include "coll/shm/reduce.h"

struct flat_reduce_args {
    const struct kn_subgroup *group;
    const struct kn_reduction *reduction;
    struct kn_reduction_role role;
    /* The elements of the result that this member wants. */
    MPI_Count first, count;
    /* NULL if the elements are contiguous, and the result cannot overwrite an operand too soon. */
    const struct kn_temporaries *temporaries;
};

struct flat_reduce_state {
    enum { TO_OPEN, TO_WRITE, TO_READ } phase;
};

KN_INLINE void combine(const struct flat_reduce_args *args, struct kn_local_reduction *local,
                       size_t offset)
{
    const struct kn_reduction *reduction = args->reduction;
    if (args->temporaries) {
        alignas(KN_CACHE_LINE) char result[KN_SHORT_VECTOR_BYTES];
        const struct kn_data output =
            kn_reduction_run(reduction, reduction->output, 0, args->count);
        kn_local_reduction_run(local, args->temporaries, args->first, args->count, result, true);
        kn_data_write(&output, 0, result, output.bytes);
        return;
    }
    const char *own = (const char *)reduction->input + offset;
    local->operands[args->group->me] = own;
    if (args->role.members == 2 && !kn_op_is_users(reduction->op))
        kn_op_combine(reduction->op, reduction->type, args->count, local->operands[0],
                      local->operands[1], reduction->output);
    else
        kn_local_reduction_run_short(local, own, args->count);
}

KN_INLINE void flat_reduce_start(const struct flat_reduce_args *args,
                                 struct flat_reduce_state *state)
{
    kn_segment_begin(args->group->segment, args->role.kind, args->role.root);
    state->phase = TO_OPEN;
}

KN_INLINE bool publish_vector(const struct flat_reduce_args *args, struct flat_reduce_state *state,
                              size_t bytes)
{
    struct kn_segment *segment = args->group->segment;
    const struct kn_reduction *reduction = args->reduction;
    if (!args->role.writes)
        return !args->role.declares || kn_segment_declare(segment, bytes);
    if (state->phase == TO_OPEN && !kn_segment_open(segment, bytes, bytes, 1))
        return false;
    state->phase = TO_WRITE;
    char *place;
    if (!kn_segment_claim(segment, 0, &place))
        return false;
    const struct kn_data input = args->temporaries ? kn_reduction_data(reduction, reduction->input)
                                                   : kn_data_bytes(reduction->input, bytes);
    kn_data_read(&input, 0, place, bytes);
    kn_segment_publish(segment, 0);
    return true;
}

KN_INLINE int flat_reduce_advance(const struct flat_reduce_args *args,
                                  struct flat_reduce_state *state)
{
    struct kn_segment *segment = args->group->segment;
    const size_t bytes = kn_reduction_bytes(args->reduction);
    if (state->phase != TO_READ && kn_unlikely(!publish_vector(args, state, bytes)))
        return KN_AGAIN;
    state->phase = TO_READ;
    int outcome = MPI_SUCCESS;
    if (args->role.members) {
        const size_t offset = (size_t)(args->first * args->reduction->type->size);
        struct kn_local_reduction local;
        kn_local_reduction_begin(&local, args->group, args->reduction, args->role.members,
                                 args->role.is_prefix);
        outcome = kn_local_reduction_poll(&local, args->group, bytes, 0, offset);
        if (kn_likely(!outcome)) {
            combine(args, &local, offset);
            kn_local_reduction_dirty(&local, args->group, args->count);
        } else if (outcome == KN_AGAIN) {
            return outcome;
        }
    }
    kn_segment_finish(segment);
    if (args->role.writes && bytes > KN_INLINE_BYTES)
        kn_segment_prefetch(segment);
    return outcome;
}

static void flat_reduce_keep(struct kn_executor *exec, struct flat_reduce_args *args)
{
    KN_KEEP(exec, args->reduction);
    KN_KEEP(exec, args->temporaries);
}

KN_SHM_ALGORITHM(flat_reduce);

int kn_shm_flat_reduction(struct kn_executor *exec, const struct kn_subgroup *group,
                          const struct kn_reduction *reduction, struct kn_reduction_role role,
                          MPI_Count first, MPI_Count count)
{
    struct kn_temporaries temporaries;
    const bool needs_temporaries =
        !kn_shm_flat_needs_no_scratch(reduction) ||
        (role.kind == KN_REDUCE_SCATTER && reduction->output == reduction->input);
    if (needs_temporaries && role.members &&
        !kn_temporaries_allocate(&temporaries, exec, reduction, role.members, reduction->count))
        role.members = 0;
    return KN_SHM_RUN(flat_reduce, exec, group, reduction, role, first, count,
                      needs_temporaries ? &temporaries : NULL);
}

/* The same call on the segment, with its bytes repeated on the exchange line. Only a segment for
 * blocking calls has one. */
static KN_NOINLINE int allreduce_on_exchange_line(const struct kn_subgroup *group,
                                                  const struct kn_reduction *reduction)
{
    struct kn_segment *segment = group->segment;
    const size_t bytes = kn_reduction_bytes(reduction);
    struct kn_line_exchange exchange;
    kn_segment_begin(segment, KN_ALLREDUCE, 0);
    kn_exchange_line_write(segment, &exchange, reduction->input, bytes);
    while (kn_unlikely(!kn_exchange_line_publish(segment, &exchange, bytes)))
        KN_TRY(kn_segment_wait(segment));
    const char *own = reduction->input, *other = kn_exchange_line_read(segment, &exchange);
    int outcome = MPI_SUCCESS;
    if (kn_unlikely(!other)) {
        while ((outcome = kn_shm_poll(group, !group->me, bytes, 0)) == KN_AGAIN)
            KN_TRY(kn_segment_wait(segment));
        kn_exchange_line_undo_if_unmatched(segment, &exchange);
    }
    if (kn_likely(!outcome)) {
        other = other ? other : kn_segment_chunk(segment, !group->me, 0);
        kn_op_combine(reduction->op, reduction->type, reduction->count, group->me ? other : own,
                      group->me ? own : other, reduction->output);
    }
    kn_segment_finish(segment);
    return outcome;
}

static KN_NOINLINE int reduce_without_executor(const struct kn_subgroup *group,
                                               const struct kn_reduction *reduction, int root)
{
    return KN_SHM_RUN(flat_reduce, NULL, group, reduction, kn_role_in_reduce(group, root),
                      .count = reduction->count);
}

int kn_shm_flat_reduce(const struct kn_subgroup *group, const struct kn_reduction *reduction,
                       int root)
{
    if (root == KN_EVERYONE && group->segment->exchange_line &&
        kn_reduction_bytes(reduction) <= KN_EXCHANGE_LINE_BYTES && !kn_op_is_users(reduction->op))
        return allreduce_on_exchange_line(group, reduction);
    return reduce_without_executor(group, reduction, root);
}

int kn_shm_flat_scan(const struct kn_subgroup *group, const struct kn_reduction *reduction,
                     enum kn_collective kind)
{
    return KN_SHM_RUN(flat_reduce, NULL, group, reduction, kn_role_in_scan(group, kind),
                      .count = reduction->count);
}

int kn_shm_flat_reduce_scatter(const struct kn_subgroup *group,
                               const struct kn_reduction *reduction, MPI_Count first,
                               MPI_Count count)
{
    return KN_SHM_RUN(flat_reduce, NULL, group, reduction, kn_role_in_reduce_scatter(group), first,
                      count, NULL);
}
