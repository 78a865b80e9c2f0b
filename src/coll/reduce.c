/* MPI_Reduce, MPI_Allreduce and the two that scatter their result. */
#include "base/error.h"
#include "coll/direct/direct.h"
#include "core_api.h"
#include "node/node.h"

/* Above this, every rank should carry its share of the traffic between nodes. */
enum { CELLS_UP_TO_BYTES = 16 << 10 };
enum { TREE_ABOVE_RANKS = 32 };

/* Returns the local group's result at its rank 0, and no data elsewhere. */
static struct kn_data reduce_locally(struct kn_plan *plan, struct kn_reduction reduction)
{
    const struct kn_team local = kn_team_whole(plan->comm->local, plan->form);
    if (local.me == 0)
        reduction.output = kn_plan_elements(plan, reduction.type, reduction.count);
    kn_team_reduce(plan, &local, &reduction, 0);
    return local.me == 0 ? kn_reduction_data(&reduction, reduction.output) : kn_data_bytes(NULL, 0);
}

/* Leaves the remote group's result in the output of rank 0. */
static void swap_results(struct kn_plan *plan, const struct kn_reduction *reduction)
{
    const struct kn_team remote = kn_team_of(plan->comm);
    const struct kn_data ours = reduce_locally(plan, *reduction);
    if (plan->comm->base.rank == 0)
        kn_plan_exchange(plan, &remote, 0, ours, 0,
                         kn_reduction_data(reduction, reduction->output));
}

static bool suits_cells(struct kn_comm *comm, const struct kn_reduction *reduction)
{
    return kn_tiers_of(comm)->cell > 1 &&
           (kn_reduction_bytes(reduction) <= CELLS_UP_TO_BYTES || kn_op_is_users(reduction->op));
}

/* The root leads its cell, and the lowest rank any other. */
static void reduce_by_cells(struct kn_plan *plan, struct kn_reduction reduction, int root)
{
    const struct kn_team cell = kn_team_cell(plan->comm, plan->form);
    struct kn_team leaders = kn_team_cell_leaders(plan->comm, cell.ranks.size);
    leaders.has_deputy = true;
    leaders.absent = root / cell.ranks.size;
    leaders.deputy = root;
    const int leader = leaders.absent == leaders.me ? root - cell.ranks.first : 0;
    if (cell.me == leader && plan->comm->base.rank != root)
        reduction.output = kn_plan_elements(plan, reduction.type, reduction.count);
    kn_team_reduce(plan, &cell, &reduction, leader);
    reduction.input = reduction.output;
    if (cell.me == leader)
        kn_team_reduce(plan, &leaders, &reduction, leaders.absent);
}

static void reduce(struct kn_plan *plan, const struct kn_reduction *reduction, int root)
{
    struct kn_comm *comm = plan->comm;
    if (kn_comm_is_inter(comm)) {
        const struct kn_team remote = kn_team_of(comm);
        if (root == MPI_ROOT)
            kn_plan_receive(plan, &remote, 0, kn_reduction_data(reduction, reduction->output));
        else
            kn_plan_send(plan, &remote, root, reduce_locally(plan, *reduction));
    } else if (suits_cells(comm, reduction)) {
        reduce_by_cells(plan, *reduction, root);
    } else {
        const struct kn_team team = kn_team_whole(comm, plan->form);
        kn_team_reduce(plan, &team, reduction, root);
    }
}

static void allreduce_by_cells(struct kn_plan *plan, const struct kn_reduction *reduction)
{
    const struct kn_team cell = kn_team_cell(plan->comm, plan->form);
    kn_team_reduce(plan, &cell, reduction, 0);
    if (cell.me == 0) {
        const struct kn_team leaders = kn_team_cell_leaders(plan->comm, cell.ranks.size);
        struct kn_reduction of_cells = *reduction;
        of_cells.input = reduction->output;
        kn_team_allreduce(plan, &leaders, &of_cells);
    }
    kn_team_bcast(plan, &cell, kn_reduction_data(reduction, reduction->output), 0);
}

/* Each rank of a cell takes a share of the vector to the ranks that have it in the other cells. */
static void allreduce_by_cell_shares(struct kn_plan *plan, const struct kn_reduction *reduction)
{
    const struct kn_team cell = kn_team_cell(plan->comm, plan->form);
    const struct kn_team alike = kn_team_strided(
        plan->comm, plan->comm->base.peers.size / cell.ranks.size, cell.me, cell.ranks.size);
    const struct kn_cuts cuts = kn_cuts_even((size_t)reduction->count, cell.ranks.size);
    const MPI_Count first = (MPI_Count)kn_cut(&cuts, cell.me);
    struct kn_reduction share = *reduction;
    share.output = kn_displace(reduction->output, first * reduction->type->extent);
    kn_team_reduce_scatter(plan, &cell, &share, &cuts);
    share.input = share.output;
    share.count = (MPI_Count)kn_cut(&cuts, cell.me + 1) - first;
    kn_team_allreduce(plan, &alike, &share);
    const struct kn_blocks shares = kn_blocks_cut(reduction->output, &cuts, 0, reduction->type);
    kn_team_allgather(plan, &cell, &shares);
}

/* Where many ranks take turns on a few CPUs, the sum of their work counts, and not its depth. All
 * count the same CPUs, since none leaves MPI_Init before all have started. */
static bool suits_tree(struct kn_comm *comm, const struct kn_reduction *reduction)
{
    const int size = comm->base.peers.size;
    return size > TREE_ABOVE_RANKS && kn_tiers_of(comm)->nodes == 1 && size > kn_node_cpus() &&
           kn_reduction_bytes(reduction) <= CELLS_UP_TO_BYTES;
}

static void allreduce(struct kn_plan *plan, const struct kn_reduction *reduction)
{
    struct kn_comm *comm = plan->comm;
    if (kn_comm_is_inter(comm)) {
        swap_results(plan, reduction);
        kn_intra_bcast(plan, comm->local, kn_reduction_data(reduction, reduction->output), 0);
    } else if (suits_cells(comm, reduction)) {
        allreduce_by_cells(plan, reduction);
    } else if (kn_tiers_of(comm)->cell > 1 && plan->form.mode == KN_BLOCKING) {
        /* Without a board, halving does the same in fewer steps. */
        allreduce_by_cell_shares(plan, reduction);
    } else {
        const struct kn_team team = kn_team_whole(comm, plan->form);
        if (team.board || !suits_tree(comm, reduction)) {
            kn_team_allreduce(plan, &team, reduction);
            return;
        }
        kn_team_reduce(plan, &team, reduction, 0);
        kn_team_bcast(plan, &team, kn_reduction_data(reduction, reduction->output), 0);
    }
}

static KN_NOINLINE int by_plan(const struct kn_reduction *reduction, int root, bool to_all,
                               struct kn_comm *comm, struct kn_form form)
{
    struct kn_plan plan;
    kn_plan_begin(&plan, comm, form, to_all ? KN_ALLREDUCE : KN_REDUCE, root);
    if (kn_reduction_is_empty(reduction))
        return kn_plan_end(&plan);
    const struct kn_reduction staged = kn_reduction_stage(&plan, reduction, root != MPI_ROOT);
    if (plan.halted)
        return kn_plan_end(&plan);
    if (to_all)
        allreduce(&plan, &staged);
    else
        reduce(&plan, &staged, root);
    if (to_all || kn_comm_is_root(comm, root))
        kn_reduction_unstage(&plan, reduction, &staged, kn_reduction_bytes(reduction));
    return kn_plan_end(&plan);
}

KN_INLINE int run(struct kn_reduction reduction, int root, bool to_all, struct kn_comm *comm,
                  struct kn_form form)
{
    const struct kn_team *direct = kn_coll_begin(comm, form);
    if (direct && kn_direct_is_brief(direct, &reduction))
        return kn_direct_reduce_briefly(direct, &reduction, to_all ? KN_EVERYONE : root);
    return direct && !reduction.count ? MPI_SUCCESS : by_plan(&reduction, root, to_all, comm, form);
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

static void reduce_scatter_between_groups(struct kn_plan *plan, struct kn_reduction reduction,
                                          const struct kn_cuts *cuts, bool is_even)
{
    const struct kn_team local = kn_team_of(plan->comm->local);
    const MPI_Count count = (MPI_Count)(kn_cut(cuts, local.me + 1) - kn_cut(cuts, local.me));
    const struct kn_data own = kn_data_of(reduction.output, count, reduction.type);
    if (local.me == 0)
        reduction.output = kn_plan_elements(plan, reduction.type, reduction.count);
    swap_results(plan, &reduction);
    const struct kn_blocks shares = is_even
                                        ? kn_blocks_even(reduction.output, count, reduction.type)
                                        : kn_blocks_cut(reduction.output, cuts, 0, reduction.type);
    kn_team_scatter(plan, &local, own, &shares, 0);
    if (local.me == 0)
        kn_plan_copy(plan, own, kn_block(&shares, 0));
}

/* `shares`, which has no base, says how much each rank gets; it needs no displacements. */
static KN_NOINLINE int scatter_by_plan(const struct kn_reduction *reduction,
                                       struct kn_blocks shares, struct kn_comm *comm,
                                       struct kn_form form)
{
    const int size = comm->group->procs.size;
    struct kn_plan plan;
    kn_plan_begin(&plan, comm, form, KN_REDUCE_SCATTER, 0);
    if (kn_reduction_is_empty(reduction))
        return kn_plan_end(&plan);
    const struct kn_reduction staged = kn_reduction_stage(&plan, reduction, true);
    const bool is_even = shares.shape == KN_BLOCKS_EVEN;
    size_t *table = is_even ? NULL : kn_plan_scratch(&plan, ((size_t)size + 1) * sizeof *table);
    if (plan.halted)
        return kn_plan_end(&plan);
    const size_t unit = (size_t)(shares.type->size / staged.type->size);
    const struct kn_cuts cuts = {.each = (size_t)shares.count * unit, .table = table};
    for (int rank = 0; table && rank <= size; rank++)
        table[rank] =
            rank ? table[rank - 1] + (size_t)kn_count_at(shares.counts, rank - 1) * unit : 0;
    if (kn_comm_is_inter(comm)) {
        reduce_scatter_between_groups(&plan, staged, &cuts, is_even);
    } else {
        const struct kn_team team = kn_team_whole(comm, form);
        kn_team_reduce_scatter(&plan, &team, &staged, &cuts);
    }
    const size_t own = kn_cut(&cuts, comm->base.rank + 1) - kn_cut(&cuts, comm->base.rank);
    kn_reduction_unstage(&plan, reduction, &staged, own * (size_t)staged.type->size);
    return kn_plan_end(&plan);
}

/* The short cut counts in the user's elements, and combines only a rank's share. */
KN_INLINE bool scatters_briefly(const struct kn_team *direct, const struct kn_reduction *reduction,
                                const struct kn_type *given)
{
    return direct && reduction->input != reduction->output && reduction->type == given &&
           !kn_op_is_users(reduction->op) && kn_direct_is_brief(direct, reduction);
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
    const struct kn_team *direct = kn_coll_begin(comm, form);
    if (scatters_briefly(direct, &reduction, datatype))
        return kn_direct_reduce_scatter_briefly(direct, &reduction, before, own);
    if (direct && !total)
        return MPI_SUCCESS;
    return scatter_by_plan(&reduction, kn_blocks_varying(NULL, recvcounts, recvcounts, datatype),
                           comm, form);
}

int kn_reduce_scatter_block(const void *sendbuf, void *recvbuf, MPI_Count recvcount,
                            struct kn_type *datatype, struct kn_op *op, struct kn_comm *comm,
                            struct kn_form form)
{
    KN_TRY(kn_reduction_check_buffers(sendbuf, recvbuf, recvcount));
    const struct kn_reduction reduction =
        kn_reduction_of(sendbuf, recvbuf, recvcount * comm->group->procs.size, datatype, op);
    const struct kn_team *direct = kn_coll_begin(comm, form);
    if (scatters_briefly(direct, &reduction, datatype))
        return kn_direct_reduce_scatter_briefly(direct, &reduction, recvcount * direct->me,
                                                recvcount);
    return scatter_by_plan(&reduction, kn_blocks_even(NULL, recvcount, datatype), comm, form);
}
