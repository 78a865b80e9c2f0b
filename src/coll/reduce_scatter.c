/* MPI_Reduce_scatter and MPI_Reduce_scatter_block. */
#include "base/error.h"
#include "coll/shm/shm.h"
#include "coll/tree_reduction.h"
#include "core_api.h"

KN_INLINE enum kn_algorithm algorithm_for(const struct kn_subgroup *group,
                                          const struct kn_reduction *reduction)
{
    return kn_choose_reduce_scatter_algorithm(group, kn_reduction_bytes(reduction),
                                              kn_op_is_users(reduction->op));
}

static void allreduce_and_copy(struct kn_executor *exec, const struct kn_subgroup *group,
                               const struct kn_reduction *reduction,
                               const struct kn_boundaries *boundaries)
{
    struct kn_reduction whole = *reduction;
    whole.output = kn_exec_elements(exec, whole.type, whole.count);
    if (exec->halted)
        return;
    kn_subgroup_allreduce(exec, group, &whole);
    const MPI_Count first = (MPI_Count)kn_boundary(boundaries, group->me);
    const MPI_Count count = (MPI_Count)kn_boundary(boundaries, group->me + 1) - first;
    kn_exec_copy(exec, kn_reduction_run(reduction, reduction->output, 0, count),
                 kn_reduction_run(&whole, whole.output, first, count));
}

void kn_subgroup_reduce_scatter(struct kn_executor *exec, const struct kn_subgroup *group,
                                const struct kn_reduction *reduction,
                                const struct kn_boundaries *boundaries)
{
    const enum kn_algorithm algorithm = kn_exec_use(exec, algorithm_for(group, reduction));
    if (kn_algorithm_is_shm(algorithm))
        KN_EXEC_ON_SEGMENT(exec, group,
                           kn_shm_reduce_scatter(exec, algorithm, group, reduction, boundaries));
    else if (algorithm == KN_ALLREDUCE_COPY)
        allreduce_and_copy(exec, group, reduction, boundaries);
    else if (algorithm == KN_RECURSIVE_HALVING)
        kn_recursive_halving(exec, group, reduction, boundaries);
}

static void between_groups(struct kn_executor *exec, struct kn_reduction reduction,
                           const struct kn_boundaries *boundaries, bool is_even)
{
    const struct kn_subgroup local = kn_subgroup_of(exec->comm->local);
    const MPI_Count count =
        (MPI_Count)(kn_boundary(boundaries, local.me + 1) - kn_boundary(boundaries, local.me));
    const struct kn_data own = kn_data_of(reduction.output, count, reduction.type);
    if (local.me == 0)
        reduction.output = kn_exec_elements(exec, reduction.type, reduction.count);
    kn_inter_reduce_both_ways(exec, &reduction);
    const struct kn_blocks parts =
        is_even ? kn_blocks_even(reduction.output, count, reduction.type)
                : kn_blocks_bounded(reduction.output, boundaries, 0, reduction.type);
    kn_subgroup_scatter(exec, &local, own, &parts, 0);
    if (local.me == 0)
        kn_exec_copy(exec, own, kn_block(&parts, 0));
}

static void reduce_scatter(struct kn_executor *exec, const struct kn_coll_args *args)
{
    const struct kn_reduction *reduction = args->reduction;
    const struct kn_blocks *parts = args->all;
    const int size = exec->comm->group->procs.size, me = exec->comm->base.rank;
    if (kn_reduction_is_empty(reduction))
        return;
    const struct kn_reduction staged = kn_reduction_stage(exec, reduction, true);
    const bool is_even = parts->shape == KN_BLOCKS_EVEN;
    size_t *table = is_even ? NULL : kn_exec_scratch(exec, ((size_t)size + 1) * sizeof *table);
    if (exec->halted)
        return;
    const size_t unit = (size_t)(parts->type->size / staged.type->size);
    const struct kn_boundaries boundaries = {.each = (size_t)parts->count * unit, .table = table};
    for (int rank = 0; table && rank <= size; rank++)
        table[rank] =
            rank ? table[rank - 1] + (size_t)kn_count_at(parts->counts, rank - 1) * unit : 0;
    if (kn_comm_is_inter(exec->comm)) {
        between_groups(exec, staged, &boundaries, is_even);
    } else {
        const struct kn_subgroup group = kn_subgroup_whole(exec, exec->comm);
        kn_subgroup_reduce_scatter(exec, &group, &staged, &boundaries);
    }
    const size_t own = kn_boundary(&boundaries, me + 1) - kn_boundary(&boundaries, me);
    kn_reduction_unstage(exec, reduction, &staged, own * (size_t)staged.type->size);
}

/* `parts`, which has no base, says how much each rank gets; its displacements mean nothing. */
static KN_NOINLINE int with_executor(const struct kn_reduction *reduction, struct kn_blocks parts,
                                     struct kn_comm *comm, struct kn_form form)
{
    if (kn_reduction_is_empty(reduction) && kn_coll_may_skip(comm, form))
        return MPI_SUCCESS;
    const struct kn_coll_args args = {KN_REDUCE_SCATTER, .all = &parts, .reduction = reduction};
    return kn_coll_run(reduce_scatter, &args, comm, form);
}

/* The fast path counts in the elements that the user gave, and does not work in place. */
KN_INLINE bool takes_fast_path(const struct kn_subgroup *shm, const struct kn_reduction *reduction,
                               const struct kn_type *given)
{
    return shm && algorithm_for(shm, reduction) == KN_SHM_FLAT &&
           kn_shm_flat_needs_no_scratch(reduction) && reduction->type == given &&
           reduction->input != reduction->output;
}

int kn_reduce_scatter(const void *sendbuf, void *recvbuf, struct kn_counts recvcounts,
                      struct kn_type *datatype, struct kn_op *op, struct kn_comm *comm,
                      struct kn_form form)
{
    const MPI_Count own = kn_count_at(recvcounts, comm->base.rank);
    KN_TRY(kn_reduction_check_buffers(sendbuf, recvbuf, own));
    MPI_Count total = 0, before = 0;
    for (int rank = 0; rank < comm->group->procs.size; rank++) {
        before = rank == comm->base.rank ? total : before;
        total += kn_count_at(recvcounts, rank);
    }
    const struct kn_reduction reduction = kn_reduction_of(sendbuf, recvbuf, total, datatype, op);
    const struct kn_subgroup *shm = kn_coll_begin(comm, form);
    if (takes_fast_path(shm, &reduction, datatype))
        return kn_shm_flat_reduce_scatter(shm, &reduction, before, own);
    return with_executor(&reduction, kn_blocks_varying(NULL, recvcounts, recvcounts, datatype),
                         comm, form);
}

int kn_reduce_scatter_block(const void *sendbuf, void *recvbuf, MPI_Count recvcount,
                            struct kn_type *datatype, struct kn_op *op, struct kn_comm *comm,
                            struct kn_form form)
{
    KN_TRY(kn_reduction_check_buffers(sendbuf, recvbuf, recvcount));
    const struct kn_reduction reduction =
        kn_reduction_of(sendbuf, recvbuf, recvcount * comm->group->procs.size, datatype, op);
    const struct kn_subgroup *shm = kn_coll_begin(comm, form);
    if (takes_fast_path(shm, &reduction, datatype))
        return kn_shm_flat_reduce_scatter(shm, &reduction, recvcount * shm->me, recvcount);
    return with_executor(&reduction, kn_blocks_even(NULL, recvcount, datatype), comm, form);
}
