#include "coll/algorithms.h"
#include "coll/direct/direct.h"
#include "core_api.h"

/* From this many bytes a rank on average, the ring's many steps no longer count. */
enum { RING_FROM_BYTES = 32 << 10 };

/* The parts of `count` places from `first` on, which are two runs if they wrap round. */
static void move_parts(struct kn_plan *plan, const struct kn_team *team,
                       const struct kn_sharing *sharing, int peer, int first, int count,
                       typeof(kn_plan_send) *move)
{
    const struct kn_cuts *cuts = &sharing->cuts;
    const int before_end = KN_MIN(count, team->ranks.size - first);
    move(plan, team, peer,
         kn_slice(sharing->whole, kn_cut(cuts, first), kn_cut(cuts, first + before_end)));
    move(plan, team, peer, kn_slice(sharing->whole, 0, kn_cut(cuts, count - before_end)));
}

/* Bruck's algorithm, without its rotations: what a member has doubles with each step. */
void kn_team_share(struct kn_plan *plan, const struct kn_team *team,
                   const struct kn_sharing *sharing)
{
    const int size = team->ranks.size, place = kn_team_shift(team, team->me, -sharing->first);
    for (long held = 1; held < size; held *= 2) {
        int distance = (int)held, count = KN_MIN(distance, size - distance);
        if (!sharing->first_has_all || place != distance)
            move_parts(plan, team, sharing, kn_team_shift(team, team->me, -distance), place, count,
                       kn_plan_send);
        if (!sharing->first_has_all || place != 0)
            move_parts(plan, team, sharing, kn_team_shift(team, team->me, distance),
                       kn_team_shift(team, place, distance), count, kn_plan_receive);
        kn_plan_wait(plan);
    }
}

/* With ranks in order of node, one message a step enters each node. */
static void by_ring(struct kn_plan *plan, const struct kn_team *team, const struct kn_blocks *all)
{
    const int me = team->me;
    for (int step = 0; step < team->ranks.size - 1; step++)
        kn_plan_exchange(plan, team, kn_team_shift(team, me, 1),
                         kn_block(all, kn_team_shift(team, me, -step)), kn_team_shift(team, me, -1),
                         kn_block(all, kn_team_shift(team, me, -step - 1)));
}

void kn_team_allgather(struct kn_plan *plan, const struct kn_team *team,
                       const struct kn_blocks *all)
{
    if (team->board)
        kn_plan_note(plan, kn_direct_allgather(team, kn_block(all, team->me), all));
    else
        by_ring(plan, team, all);
}

static struct kn_data part_of(const struct kn_sharing *sharing, int rank)
{
    return kn_slice(sharing->whole, kn_cut(&sharing->cuts, rank), kn_cut(&sharing->cuts, rank + 1));
}

static void share_among_leaders(struct kn_plan *plan, const struct kn_sharing *sharing)
{
    const struct kn_team *leaders = &kn_tiers_of(plan->comm)->leaders;
    const int nodes = leaders->ranks.size;
    size_t *table = kn_plan_scratch(plan, ((size_t)nodes + 1) * sizeof *table);
    if (!table)
        return;
    for (int node = 0; node < nodes; node++)
        table[node] = kn_cut(&sharing->cuts, kn_team_rank(leaders, node));
    table[nodes] = sharing->whole.bytes;
    kn_team_share(plan, leaders, &(struct kn_sharing){sharing->whole, .cuts.table = table});
}

/* Only the first rank of each node talks to other nodes. */
static void share_by_nodes(struct kn_plan *plan, const struct kn_sharing *sharing)
{
    const struct kn_team *node = kn_team_node(plan->comm, plan->form);
    const struct kn_blocks parts = kn_blocks_cut(sharing->whole.base, &sharing->cuts,
                                                 kn_team_rank(node, 0), kn_type_named(MPI_BYTE));
    kn_team_gather(plan, node, kn_block(&parts, node->me), &parts, 0);
    if (node->me == 0)
        share_among_leaders(plan, sharing);
    kn_team_bcast(plan, node, sharing->whole, 0);
}

/* Where each block lies once all are packed. Says whether there was memory for that. */
static bool cut_blocks(struct kn_plan *plan, const struct kn_blocks *all, int size,
                       struct kn_cuts *cuts)
{
    if (all->shape == KN_BLOCKS_EVEN) {
        *cuts = (struct kn_cuts){.each = kn_block(all, 0).bytes};
        return true;
    }
    size_t *table = kn_plan_scratch(plan, ((size_t)size + 1) * sizeof *table);
    if (!table)
        return false;
    table[0] = 0;
    for (int rank = 0; rank < size; rank++)
        table[rank + 1] = table[rank] + kn_block(all, rank).bytes;
    *cuts = (struct kn_cuts){.table = table};
    return true;
}

/* The user's buffer if its blocks lie packed already, or else scratch memory. */
static struct kn_data packed_room(struct kn_plan *plan, const struct kn_blocks *all, int size,
                                  const struct kn_cuts *cuts)
{
    const struct kn_data first = cuts->table ? kn_block(all, 0) : kn_blocks_run(all, 0, size);
    bool packed = !first.type;
    for (int rank = 1; cuts->table && packed && rank < size; rank++)
        packed = kn_data_is_same(kn_block(all, rank),
                                 kn_slice(first, kn_cut(cuts, rank), kn_cut(cuts, rank + 1)));
    return packed ? kn_data_bytes(first.base, kn_cut(cuts, size))
                  : kn_plan_buffer(plan, kn_cut(cuts, size));
}

static void unpack(struct kn_plan *plan, const struct kn_blocks *all, int size,
                   const struct kn_sharing *sharing)
{
    if (all->shape == KN_BLOCKS_EVEN)
        kn_plan_copy(plan, kn_blocks_run(all, 0, size), sharing->whole);
    else
        for (int rank = 0; rank < size; rank++)
            kn_plan_copy(plan, kn_block(all, rank), part_of(sharing, rank));
}

/* This rank's block is in its place already. */
static void by_messages(struct kn_plan *plan, const struct kn_blocks *all)
{
    const struct kn_team team = kn_team_of(plan->comm);
    const int size = team.ranks.size;
    struct kn_sharing sharing = {0};
    if (!cut_blocks(plan, all, size, &sharing.cuts))
        return;
    if (size <= 3 || kn_cut(&sharing.cuts, size) >= (size_t)size * RING_FROM_BYTES) {
        by_ring(plan, &team, all);
        return;
    }
    sharing.whole = packed_room(plan, all, size, &sharing.cuts);
    kn_plan_copy(plan, part_of(&sharing, team.me), kn_block(all, team.me));
    if (kn_tiers_of(plan->comm)->in_order)
        share_by_nodes(plan, &sharing);
    else
        kn_team_share(plan, &team, &sharing);
    unpack(plan, all, size, &sharing);
}

static void within_group(struct kn_plan *plan, struct kn_data own, bool in_place,
                         const struct kn_blocks *all)
{
    const struct kn_team team = kn_team_whole(plan->comm, plan->form);
    const struct kn_data place = kn_block(all, team.me);
    if (!in_place)
        kn_plan_check_delivery(plan, place, own);
    if (all->shape == KN_BLOCKS_EVEN && !place.bytes)
        return;
    if (team.board) {
        kn_plan_note(plan, kn_direct_allgather(&team, in_place ? place : own, all));
        return;
    }
    if (!in_place)
        kn_plan_copy(plan, place, own);
    by_messages(plan, all);
}

/* Each group's rank 0 collects the other group's blocks, and passes them on. */
static void between_groups(struct kn_plan *plan, struct kn_data own, const struct kn_blocks *all)
{
    const struct kn_team local = kn_team_of(plan->comm->local), remote = kn_team_of(plan->comm);
    const int size = remote.ranks.size;
    struct kn_sharing sharing = {0};
    if (!cut_blocks(plan, all, size, &sharing.cuts))
        return;
    sharing.whole = packed_room(plan, all, size, &sharing.cuts);
    if (all->shape == KN_BLOCKS_EVEN) {
        kn_plan_send(plan, &remote, 0, kn_team_gather_packed(plan, &local, own));
        if (local.me == 0)
            kn_plan_receive(plan, &remote, 0, sharing.whole);
    } else {
        kn_plan_send(plan, &remote, 0, own);
        for (int rank = 0; local.me == 0 && rank < size; rank++) {
            kn_plan_receive(plan, &remote, rank, part_of(&sharing, rank));
            if ((rank + 1) % KN_PLAN_WINDOW == 0)
                kn_plan_wait(plan);
        }
    }
    kn_plan_wait(plan);
    kn_intra_bcast(plan, plan->comm->local, sharing.whole, 0);
    unpack(plan, all, size, &sharing);
}

static KN_NOINLINE int by_plan(struct kn_data own, bool in_place, const struct kn_blocks *all,
                               struct kn_comm *comm, struct kn_form form)
{
    if (!kn_comm_is_inter(comm))
        KN_TRY(kn_coll_check_apart(comm, form, kn_block(all, comm->base.rank), own));
    struct kn_plan plan;
    kn_plan_begin(&plan, comm, form, KN_ALLGATHER, 0);
    if (kn_comm_is_inter(comm))
        between_groups(&plan, own, all);
    else
        within_group(&plan, own, in_place, all);
    return kn_plan_end(&plan);
}

KN_INLINE int run(const void *sendbuf, MPI_Count count, struct kn_type *type, struct kn_blocks all,
                  struct kn_comm *comm, struct kn_form form)
{
    const struct kn_data own = kn_data_if_any(sendbuf, count, type);
    const struct kn_team *direct = kn_coll_begin(comm, form);
    if (direct && kn_coll_is_deliverable(kn_block(&all, direct->me), own))
        return kn_direct_allgather(direct, own, &all);
    if (!own.bytes && kn_coll_may_skip(comm, form) && kn_blocks_are_evenly_empty(&all))
        return MPI_SUCCESS;
    return by_plan(own, sendbuf == MPI_IN_PLACE, &all, comm, form);
}

int kn_allgather(const void *sendbuf, MPI_Count sendcount, struct kn_type *sendtype, void *recvbuf,
                 MPI_Count recvcount, struct kn_type *recvtype, struct kn_comm *comm,
                 struct kn_form form)
{
    return run(sendbuf, sendcount, sendtype, kn_blocks_even(recvbuf, recvcount, recvtype), comm,
               form);
}

int kn_allgatherv(const void *sendbuf, MPI_Count sendcount, struct kn_type *sendtype, void *recvbuf,
                  struct kn_counts recvcounts, struct kn_counts displs, struct kn_type *recvtype,
                  struct kn_comm *comm, struct kn_form form)
{
    return run(sendbuf, sendcount, sendtype,
               kn_blocks_varying(recvbuf, recvcounts, displs, recvtype), comm, form);
}
