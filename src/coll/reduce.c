/* MPI_Reduce, MPI_Allreduce and the two that scatter their result. */
#include "base/error.h"
#include "coll/shm/shm.h"
#include "core_api.h"
#include "node/node.h"

/* Above this, every rank should carry its share of the traffic between nodes. */
enum { HIERARCHICAL_UP_TO_BYTES = 16 << 10 };
enum { TREE_ABOVE_RANKS = 32 };

/* Returns the local group's result at its rank 0, and no data elsewhere. */
static struct kn_data reduce_locally(struct kn_executor *exec, struct kn_reduction reduction)
{
    const struct kn_subgroup local = kn_subgroup_whole(exec->comm->local, exec->form);
    if (local.me == 0)
        reduction.output = kn_exec_elements(exec, reduction.type, reduction.count);
    kn_subgroup_reduce(exec, &local, &reduction, 0);
    return local.me == 0 ? kn_reduction_data(&reduction, reduction.output) : kn_data_bytes(NULL, 0);
}

/* Leaves the remote group's result in the output of rank 0. */
static void swap_results(struct kn_executor *exec, const struct kn_reduction *reduction)
{
    const struct kn_subgroup remote = kn_subgroup_of(exec->comm);
    const struct kn_data ours = reduce_locally(exec, *reduction);
    if (exec->comm->base.rank == 0)
        kn_exec_exchange(exec, &remote, 0, ours, 0,
                         kn_reduction_data(reduction, reduction->output));
}

static bool suits_aligned_groups(struct kn_comm *comm, const struct kn_reduction *reduction)
{
    return kn_hierarchy_of(comm)->aligned > 1 &&
           (kn_reduction_bytes(reduction) <= HIERARCHICAL_UP_TO_BYTES ||
            kn_op_is_users(reduction->op));
}

/* The root leads its aligned group, and the lowest rank any other. */
static void reduce_by_aligned_groups(struct kn_executor *exec, struct kn_reduction reduction,
                                     int root)
{
    const struct kn_subgroup aligned = kn_subgroup_aligned(exec->comm, exec->form);
    struct kn_subgroup leaders = kn_subgroup_aligned_leaders(exec->comm, aligned.ranks.size);
    leaders.has_substitute = true;
    leaders.replaced = root / aligned.ranks.size;
    leaders.substitute = root;
    const int leader = leaders.replaced == leaders.me ? root - aligned.ranks.first : 0;
    if (aligned.me == leader && exec->comm->base.rank != root)
        reduction.output = kn_exec_elements(exec, reduction.type, reduction.count);
    kn_subgroup_reduce(exec, &aligned, &reduction, leader);
    reduction.input = reduction.output;
    if (aligned.me == leader)
        kn_subgroup_reduce(exec, &leaders, &reduction, leaders.replaced);
}

static void reduce(struct kn_executor *exec, const struct kn_reduction *reduction, int root)
{
    struct kn_comm *comm = exec->comm;
    if (kn_comm_is_inter(comm)) {
        const struct kn_subgroup remote = kn_subgroup_of(comm);
        if (root == MPI_ROOT)
            kn_exec_receive(exec, &remote, 0, kn_reduction_data(reduction, reduction->output));
        else
            kn_exec_send(exec, &remote, root, reduce_locally(exec, *reduction));
    } else if (suits_aligned_groups(comm, reduction)) {
        reduce_by_aligned_groups(exec, *reduction, root);
    } else {
        const struct kn_subgroup group = kn_subgroup_whole(comm, exec->form);
        kn_subgroup_reduce(exec, &group, reduction, root);
    }
}

static void allreduce_by_aligned_groups(struct kn_executor *exec,
                                        const struct kn_reduction *reduction)
{
    const struct kn_subgroup aligned = kn_subgroup_aligned(exec->comm, exec->form);
    kn_subgroup_reduce(exec, &aligned, reduction, 0);
    if (aligned.me == 0) {
        const struct kn_subgroup leaders =
            kn_subgroup_aligned_leaders(exec->comm, aligned.ranks.size);
        struct kn_reduction of_aligned_groups = *reduction;
        of_aligned_groups.input = reduction->output;
        kn_subgroup_allreduce(exec, &leaders, &of_aligned_groups);
    }
    kn_subgroup_bcast(exec, &aligned, kn_reduction_data(reduction, reduction->output), 0);
}

/* Each rank of a aligned group takes a share of the vector to the ranks that have it in the other
 * aligned groups. */
static void allreduce_by_cell_shares(struct kn_executor *exec, const struct kn_reduction *reduction)
{
    const struct kn_subgroup aligned = kn_subgroup_aligned(exec->comm, exec->form);
    const struct kn_subgroup alike =
        kn_subgroup_strided(exec->comm, exec->comm->base.peers.size / aligned.ranks.size,
                            aligned.me, aligned.ranks.size);
    const struct kn_boundaries boundaries =
        kn_boundaries_even((size_t)reduction->count, aligned.ranks.size);
    const MPI_Count first = (MPI_Count)kn_boundary(&boundaries, aligned.me);
    struct kn_reduction share = *reduction;
    share.output = kn_displace(reduction->output, first * reduction->type->extent);
    kn_subgroup_reduce_scatter(exec, &aligned, &share, &boundaries);
    share.input = share.output;
    share.count = (MPI_Count)kn_boundary(&boundaries, aligned.me + 1) - first;
    kn_subgroup_allreduce(exec, &alike, &share);
    const struct kn_blocks shares =
        kn_blocks_bounded(reduction->output, &boundaries, 0, reduction->type);
    kn_subgroup_allgather(exec, &aligned, &shares);
}

/* Where many ranks take turns on a few CPUs, the sum of their work counts, and not its depth. All
 * count the same CPUs, since none leaves MPI_Init before all have started. */
static bool suits_tree(struct kn_comm *comm, const struct kn_reduction *reduction)
{
    const int size = comm->base.peers.size;
    return size > TREE_ABOVE_RANKS && kn_hierarchy_of(comm)->nodes == 1 && size > kn_node_cpus() &&
           kn_reduction_bytes(reduction) <= HIERARCHICAL_UP_TO_BYTES;
}

static void allreduce(struct kn_executor *exec, const struct kn_reduction *reduction)
{
    struct kn_comm *comm = exec->comm;
    if (kn_comm_is_inter(comm)) {
        swap_results(exec, reduction);
        kn_intra_bcast(exec, comm->local, kn_reduction_data(reduction, reduction->output), 0);
    } else if (suits_aligned_groups(comm, reduction)) {
        allreduce_by_aligned_groups(exec, reduction);
    } else if (kn_hierarchy_of(comm)->aligned > 1 && exec->form.mode == KN_BLOCKING) {
        /* Without a segment, halving does the same in fewer steps. */
        allreduce_by_cell_shares(exec, reduction);
    } else {
        const struct kn_subgroup group = kn_subgroup_whole(comm, exec->form);
        if (group.segment || !suits_tree(comm, reduction)) {
            kn_subgroup_allreduce(exec, &group, reduction);
            return;
        }
        kn_subgroup_reduce(exec, &group, reduction, 0);
        kn_subgroup_bcast(exec, &group, kn_reduction_data(reduction, reduction->output), 0);
    }
}

static KN_NOINLINE int with_executor(const struct kn_reduction *reduction, int root, bool to_all,
                                     struct kn_comm *comm, struct kn_form form)
{
    struct kn_executor exec;
    kn_exec_begin(&exec, comm, form, to_all ? KN_ALLREDUCE : KN_REDUCE, root);
    if (kn_reduction_is_empty(reduction))
        return kn_exec_end(&exec);
    const struct kn_reduction staged = kn_reduction_stage(&exec, reduction, root != MPI_ROOT);
    if (exec.halted)
        return kn_exec_end(&exec);
    if (to_all)
        allreduce(&exec, &staged);
    else
        reduce(&exec, &staged, root);
    if (to_all || kn_comm_is_root(comm, root))
        kn_reduction_unstage(&exec, reduction, &staged, kn_reduction_bytes(reduction));
    return kn_exec_end(&exec);
}

KN_INLINE int run(struct kn_reduction reduction, int root, bool to_all, struct kn_comm *comm,
                  struct kn_form form)
{
    const struct kn_subgroup *shm = kn_coll_begin(comm, form);
    if (shm && kn_shm_is_short(shm, &reduction))
        return kn_shm_reduce_short(shm, &reduction, to_all ? KN_EVERYONE : root);
    return shm && !reduction.count ? MPI_SUCCESS
                                   : with_executor(&reduction, root, to_all, comm, form);
}

int kn_reduce(const void *sendbuf, void *recvbuf, MPI_Count count, struct kn_type *datatype,
              struct kn_op *op, int root, struct kn_comm *comm, struct kn_form form)
{
    if (!kn_comm_is_inter(comm) && root == comm->base.rank)
        KN_TRY(kn_reduction_check_buffers(sendbuf, recvbuf, count));
    return run(kn_reduction_of(sendbuf, recvbuf, count, datatype, op), root, false, comm, form);
}

int kn_allreduce(const void *sendbuf, void *recvbuf, MPI_Count count, struct kn_type *datatype,
                 struct kn_op *op, struct kn_comm *comm, struct kn_form form)
{
    KN_TRY(kn_reduction_check_buffers(sendbuf, recvbuf, count));
    return run(kn_reduction_of(sendbuf, recvbuf, count, datatype, op), 0, true, comm, form);
}

static void reduce_scatter_between_groups(struct kn_executor *exec, struct kn_reduction reduction,
                                          const struct kn_boundaries *boundaries, bool is_even)
{
    const struct kn_subgroup local = kn_subgroup_of(exec->comm->local);
    const MPI_Count count =
        (MPI_Count)(kn_boundary(boundaries, local.me + 1) - kn_boundary(boundaries, local.me));
    const struct kn_data own = kn_data_of(reduction.output, count, reduction.type);
    if (local.me == 0)
        reduction.output = kn_exec_elements(exec, reduction.type, reduction.count);
    swap_results(exec, &reduction);
    const struct kn_blocks shares =
        is_even ? kn_blocks_even(reduction.output, count, reduction.type)
                : kn_blocks_bounded(reduction.output, boundaries, 0, reduction.type);
    kn_subgroup_scatter(exec, &local, own, &shares, 0);
    if (local.me == 0)
        kn_exec_copy(exec, own, kn_block(&shares, 0));
}

/* `shares`, which has no base, says how much each rank gets; it needs no displacements. */
static KN_NOINLINE int scatter_with_executor(const struct kn_reduction *reduction,
                                             struct kn_blocks shares, struct kn_comm *comm,
                                             struct kn_form form)
{
    const int size = comm->group->procs.size;
    struct kn_executor exec;
    kn_exec_begin(&exec, comm, form, KN_REDUCE_SCATTER, 0);
    if (kn_reduction_is_empty(reduction))
        return kn_exec_end(&exec);
    const struct kn_reduction staged = kn_reduction_stage(&exec, reduction, true);
    const bool is_even = shares.shape == KN_BLOCKS_EVEN;
    size_t *table = is_even ? NULL : kn_exec_scratch(&exec, ((size_t)size + 1) * sizeof *table);
    if (exec.halted)
        return kn_exec_end(&exec);
    const size_t unit = (size_t)(shares.type->size / staged.type->size);
    const struct kn_boundaries boundaries = {.each = (size_t)shares.count * unit, .table = table};
    for (int rank = 0; table && rank <= size; rank++)
        table[rank] =
            rank ? table[rank - 1] + (size_t)kn_count_at(shares.counts, rank - 1) * unit : 0;
    if (kn_comm_is_inter(comm)) {
        reduce_scatter_between_groups(&exec, staged, &boundaries, is_even);
    } else {
        const struct kn_subgroup group = kn_subgroup_whole(comm, form);
        kn_subgroup_reduce_scatter(&exec, &group, &staged, &boundaries);
    }
    const size_t own =
        kn_boundary(&boundaries, comm->base.rank + 1) - kn_boundary(&boundaries, comm->base.rank);
    kn_reduction_unstage(&exec, reduction, &staged, own * (size_t)staged.type->size);
    return kn_exec_end(&exec);
}

/* The short cut counts in the user's elements, and combines only a rank's share. */
KN_INLINE bool scatters_short(const struct kn_subgroup *shm, const struct kn_reduction *reduction,
                              const struct kn_type *given)
{
    return shm && reduction->input != reduction->output && reduction->type == given &&
           !kn_op_is_users(reduction->op) && kn_shm_is_short(shm, reduction);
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
    if (scatters_short(shm, &reduction, datatype))
        return kn_shm_reduce_scatter_short(shm, &reduction, before, own);
    if (shm && !total)
        return MPI_SUCCESS;
    return scatter_with_executor(
        &reduction, kn_blocks_varying(NULL, recvcounts, recvcounts, datatype), comm, form);
}

int kn_reduce_scatter_block(const void *sendbuf, void *recvbuf, MPI_Count recvcount,
                            struct kn_type *datatype, struct kn_op *op, struct kn_comm *comm,
                            struct kn_form form)
{
    KN_TRY(kn_reduction_check_buffers(sendbuf, recvbuf, recvcount));
    const struct kn_reduction reduction =
        kn_reduction_of(sendbuf, recvbuf, recvcount * comm->group->procs.size, datatype, op);
    const struct kn_subgroup *shm = kn_coll_begin(comm, form);
    if (scatters_short(shm, &reduction, datatype))
        return kn_shm_reduce_scatter_short(shm, &reduction, recvcount * shm->me, recvcount);
    return scatter_with_executor(&reduction, kn_blocks_even(NULL, recvcount, datatype), comm, form);
}
