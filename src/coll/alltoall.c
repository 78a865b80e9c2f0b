#include "coll/algorithms.h"
#include "coll/direct/direct.h"
#include "core_api.h"

/* Bruck's algorithm sends few messages, but moves each block several times. */
enum { BRUCK_FROM_SIZE = 16, BRUCK_UP_TO_BYTES = 256 };

/* In step s each rank sends s places on. The groups of an intercommunicator count round a ring as
 * large as the larger of them. */
static void pairwise(struct kn_plan *plan, const struct kn_blocks *outgoing,
                     const struct kn_blocks *incoming)
{
    struct kn_comm *comm = plan->comm;
    const struct kn_team team = kn_team_of(comm);
    const int size = team.ranks.size, me = team.me;
    const struct kn_team ring = kn_team_strided(comm, KN_MAX(size, comm->group->procs.size), 0, 1);

    for (int step = kn_comm_is_inter(comm) ? 0 : 1; step < ring.ranks.size; step++) {
        int to = kn_team_shift(&ring, me, step), from = kn_team_shift(&ring, me, -step);
        if (to < size)
            kn_plan_send(plan, &team, to, kn_block(outgoing, to));
        if (from < size)
            kn_plan_receive(plan, &team, from, kn_block(incoming, from));
        if ((step + 1) % KN_PLAN_WINDOW == 0)
            kn_plan_wait(plan);
    }
}

/* Pairs of ranks swap blocks, which takes room for one block alone. */
static void by_swaps(struct kn_plan *plan, const struct kn_blocks *blocks)
{
    const struct kn_team team = kn_team_of(plan->comm);
    size_t largest = 0;
    for (int rank = 0; rank < team.ranks.size; rank++)
        largest = KN_MAX(largest, kn_block(blocks, rank).bytes);
    const struct kn_data room = kn_plan_buffer(plan, largest);

    for (int step = 0; step < team.ranks.size; step++) {
        int partner = kn_team_shift(&team, step, -team.me);
        if (partner == team.me)
            continue;
        const struct kn_data block = kn_block(blocks, partner);
        const struct kn_data saved = kn_slice(room, 0, block.bytes);
        kn_plan_copy(plan, saved, block);
        kn_plan_exchange(plan, &team, partner, saved, partner, block);
    }
}

/* Copies the runs of `run` bytes that have an odd number, to or from `packed`. Returns their sum.
 */
static size_t copy_odd_runs(struct kn_plan *plan, struct kn_data all, size_t run,
                            struct kn_data packed, bool packing)
{
    size_t done = 0;
    for (size_t begin = run; begin < all.bytes; begin += 2 * run) {
        const struct kn_data spread = kn_slice(all, begin, KN_MIN(begin + run, all.bytes));
        const struct kn_data tight = kn_slice(packed, done, done + spread.bytes);
        kn_plan_copy(plan, packing ? tight : spread, packing ? spread : tight);
        done += spread.bytes;
    }
    return done;
}

/* Block i of `all` has i places to go, and travels one bit of that distance in each step. */
static void by_bruck(struct kn_plan *plan, const struct kn_blocks *outgoing,
                     const struct kn_blocks *incoming, size_t each)
{
    const struct kn_team team = kn_team_of(plan->comm);
    const int size = team.ranks.size, me = team.me;
    const struct kn_data all = kn_plan_buffer(plan, (size_t)size * each);
    const struct kn_data out = kn_plan_buffer(plan, all.bytes / 2);
    const struct kn_data in = kn_plan_buffer(plan, all.bytes / 2);

    const size_t wrap = (size_t)(size - me) * each;
    kn_plan_copy(plan, kn_slice(all, 0, wrap), kn_blocks_run(outgoing, me, size - me));
    kn_plan_copy(plan, kn_slice(all, wrap, all.bytes), kn_blocks_run(outgoing, 0, me));
    for (long bit = 1; bit < size; bit *= 2) {
        size_t bytes = copy_odd_runs(plan, all, (size_t)bit * each, out, true);
        kn_plan_exchange(plan, &team, kn_team_shift(&team, me, (int)bit), kn_slice(out, 0, bytes),
                         kn_team_shift(&team, me, (int)-bit), kn_slice(in, 0, bytes));
        copy_odd_runs(plan, all, (size_t)bit * each, in, false);
    }
    for (int i = 0; i < size; i++)
        kn_plan_copy(plan, kn_block(incoming, kn_team_shift(&team, me, -i)),
                     kn_slice(all, (size_t)i * each, (size_t)(i + 1) * each));
}

static void by_board(struct kn_plan *plan, const struct kn_team *team,
                     const struct kn_blocks *outgoing, const struct kn_blocks *incoming)
{
    if (incoming->shape != KN_BLOCKS_EVEN) {
        kn_plan_note(plan, kn_direct_alltoallv(team, outgoing, incoming));
    } else if (kn_block(incoming, 0).bytes) {
        const struct kn_row out = kn_blocks_row(outgoing), in = kn_blocks_row(incoming);
        kn_plan_note(plan, kn_direct_alltoall(team, KN_ALLTOALL, &out, &in));
    }
}

/* For a call in place, `outgoing` is `incoming`. */
static void within_group(struct kn_plan *plan, const struct kn_blocks *outgoing,
                         const struct kn_blocks *incoming)
{
    const struct kn_team team = kn_team_whole(plan->comm, plan->form);
    const struct kn_data own = kn_block(incoming, team.me);
    const bool even = incoming->shape == KN_BLOCKS_EVEN, in_place = outgoing == incoming;
    plan->takes_short = kn_front_end.has_lax_counts && !even;
    kn_plan_check_delivery(plan, own, kn_block(outgoing, team.me));
    if (team.board && (even || !in_place)) {
        by_board(plan, &team, outgoing, incoming);
    } else if (even && team.ranks.size >= BRUCK_FROM_SIZE && own.bytes <= BRUCK_UP_TO_BYTES) {
        if (own.bytes)
            by_bruck(plan, outgoing, incoming, own.bytes);
    } else if (in_place) {
        by_swaps(plan, incoming);
    } else {
        pairwise(plan, outgoing, incoming);
        kn_plan_copy(plan, own, kn_block(outgoing, team.me));
    }
}

static KN_NOINLINE int by_plan(const struct kn_blocks *outgoing, const struct kn_blocks *incoming,
                               struct kn_comm *comm, struct kn_form form)
{
    const bool in_place = kn_comm_in_place(comm, outgoing->base);
    const int me = comm->base.rank;
    if (!in_place && !kn_comm_is_inter(comm))
        KN_TRY(kn_coll_check_apart(comm, form, kn_block(incoming, me), kn_block(outgoing, me)));
    struct kn_plan plan;
    kn_plan_begin(&plan, comm, form, KN_ALLTOALL, 0);
    if (kn_comm_is_inter(comm))
        pairwise(&plan, outgoing, incoming);
    else
        within_group(&plan, in_place ? incoming : outgoing, incoming);
    return kn_plan_end(&plan);
}

KN_INLINE int run(struct kn_blocks outgoing, struct kn_blocks incoming, struct kn_comm *comm,
                  struct kn_form form)
{
    const struct kn_team *direct = kn_coll_begin(comm, form);
    if (direct && outgoing.base != MPI_IN_PLACE &&
        kn_coll_is_deliverable(kn_block(&incoming, direct->me), kn_block(&outgoing, direct->me)))
        return kn_direct_alltoallv(direct, &outgoing, &incoming);
    return by_plan(&outgoing, &incoming, comm, form);
}

int kn_alltoall(const void *sendbuf, MPI_Count sendcount, struct kn_type *sendtype, void *recvbuf,
                MPI_Count recvcount, struct kn_type *recvtype, struct kn_comm *comm,
                struct kn_form form)
{
    const struct kn_team *direct = kn_coll_begin(comm, form);
    if (direct && sendbuf != recvbuf && sendtype && recvcount && recvtype->size) {
        const struct kn_row out = kn_row_of(sendbuf, sendcount, sendtype);
        const struct kn_row in = kn_row_of(recvbuf, recvcount, recvtype);
        return kn_direct_alltoall(direct, KN_ALLTOALL, &out, &in);
    }
    if (!(recvcount && recvtype->size) &&
        (sendbuf == MPI_IN_PLACE || !sendcount || !sendtype->size) && kn_coll_may_skip(comm, form))
        return MPI_SUCCESS;
    const struct kn_blocks outgoing = kn_blocks_even(sendbuf, sendcount, sendtype);
    const struct kn_blocks incoming = kn_blocks_even(recvbuf, recvcount, recvtype);
    return by_plan(&outgoing, &incoming, comm, form);
}

int kn_alltoallv(const void *sendbuf, struct kn_counts sendcounts, struct kn_counts sdispls,
                 struct kn_type *sendtype, void *recvbuf, struct kn_counts recvcounts,
                 struct kn_counts rdispls, struct kn_type *recvtype, struct kn_comm *comm,
                 struct kn_form form)
{
    return run(kn_blocks_varying(sendbuf, sendcounts, sdispls, sendtype),
               kn_blocks_varying(recvbuf, recvcounts, rdispls, recvtype), comm, form);
}

int kn_alltoallw(const void *sendbuf, struct kn_counts sendcounts, struct kn_counts sdispls,
                 struct kn_type *const *sendtypes, void *recvbuf, struct kn_counts recvcounts,
                 struct kn_counts rdispls, struct kn_type *const *recvtypes, struct kn_comm *comm,
                 struct kn_form form)
{
    return run(kn_blocks_typed(sendbuf, sendcounts, sdispls, sendtypes),
               kn_blocks_typed(recvbuf, recvcounts, rdispls, recvtypes), comm, form);
}
