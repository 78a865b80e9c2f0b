#include "coll/algorithms.h"
#include "coll/shm/shm.h"
#include "core_api.h"

/* Bruck's algorithm sends few messages, but moves each block several times. */
enum { BRUCK_FROM_SIZE = 16, BRUCK_UP_TO_BYTES = 256 };

/* In step s each rank sends s places on. The groups of an intercommunicator count round a ring as
 * large as the larger of them. */
static void pairwise(struct kn_executor *exec, const struct kn_blocks *outgoing,
                     const struct kn_blocks *incoming)
{
    struct kn_comm *comm = exec->comm;
    const struct kn_subgroup group = kn_subgroup_of(comm);
    const int size = group.ranks.size, me = group.me;
    const struct kn_subgroup ring =
        kn_subgroup_strided(comm, KN_MAX(size, comm->group->procs.size), 0, 1);

    for (int step = kn_comm_is_inter(comm) ? 0 : 1; step < ring.ranks.size; step++) {
        int to = kn_subgroup_shift(&ring, me, step), from = kn_subgroup_shift(&ring, me, -step);
        if (to < size)
            kn_exec_send(exec, &group, to, kn_block(outgoing, to));
        if (from < size)
            kn_exec_receive(exec, &group, from, kn_block(incoming, from));
        if ((step + 1) % KN_PEERS_AT_ONCE == 0)
            kn_exec_wait(exec);
    }
}

/* Pairs of ranks swap blocks, which takes room for one block alone. */
static void by_swaps(struct kn_executor *exec, const struct kn_blocks *blocks)
{
    const struct kn_subgroup group = kn_subgroup_of(exec->comm);
    size_t largest = 0;
    for (int rank = 0; rank < group.ranks.size; rank++)
        largest = KN_MAX(largest, kn_block(blocks, rank).bytes);
    const struct kn_data buffer = kn_exec_buffer(exec, largest);

    for (int step = 0; step < group.ranks.size; step++) {
        int partner = kn_subgroup_shift(&group, step, -group.me);
        if (partner == group.me)
            continue;
        const struct kn_data block = kn_block(blocks, partner);
        const struct kn_data saved = kn_slice(buffer, 0, block.bytes);
        kn_exec_copy(exec, saved, block);
        kn_exec_exchange(exec, &group, partner, saved, partner, block);
    }
}

/* Copies the runs of `run` bytes that have an odd number, to or from `packed`. Returns their sum.
 */
static size_t copy_odd_runs(struct kn_executor *exec, struct kn_data all, size_t run,
                            struct kn_data packed, bool packing)
{
    size_t done = 0;
    for (size_t begin = run; begin < all.bytes; begin += 2 * run) {
        const struct kn_data spread = kn_slice(all, begin, KN_MIN(begin + run, all.bytes));
        const struct kn_data tight = kn_slice(packed, done, done + spread.bytes);
        kn_exec_copy(exec, packing ? tight : spread, packing ? spread : tight);
        done += spread.bytes;
    }
    return done;
}

/* Block i of `all` has i places to go, and travels one bit of that distance in each step. */
static void by_bruck(struct kn_executor *exec, const struct kn_blocks *outgoing,
                     const struct kn_blocks *incoming, size_t each)
{
    const struct kn_subgroup group = kn_subgroup_of(exec->comm);
    const int size = group.ranks.size, me = group.me;
    const struct kn_data all = kn_exec_buffer(exec, (size_t)size * each);
    const struct kn_data out = kn_exec_buffer(exec, all.bytes / 2);
    const struct kn_data in = kn_exec_buffer(exec, all.bytes / 2);

    const size_t wrap = (size_t)(size - me) * each;
    kn_exec_copy(exec, kn_slice(all, 0, wrap), kn_blocks_run(outgoing, me, size - me));
    kn_exec_copy(exec, kn_slice(all, wrap, all.bytes), kn_blocks_run(outgoing, 0, me));
    for (long bit = 1; bit < size; bit *= 2) {
        size_t bytes = copy_odd_runs(exec, all, (size_t)bit * each, out, true);
        kn_exec_exchange(exec, &group, kn_subgroup_shift(&group, me, (int)bit),
                         kn_slice(out, 0, bytes), kn_subgroup_shift(&group, me, (int)-bit),
                         kn_slice(in, 0, bytes));
        copy_odd_runs(exec, all, (size_t)bit * each, in, false);
    }
    for (int i = 0; i < size; i++)
        kn_exec_copy(exec, kn_block(incoming, kn_subgroup_shift(&group, me, -i)),
                     kn_slice(all, (size_t)i * each, (size_t)(i + 1) * each));
}

static void by_segment(struct kn_executor *exec, const struct kn_subgroup *group,
                       const struct kn_blocks *outgoing, const struct kn_blocks *incoming)
{
    if (incoming->shape != KN_BLOCKS_EVEN) {
        kn_exec_note(exec, kn_shm_alltoallv(group, outgoing, incoming));
    } else if (kn_block(incoming, 0).bytes) {
        const struct kn_even_blocks out = kn_blocks_as_even(outgoing),
                                    in = kn_blocks_as_even(incoming);
        kn_exec_note(exec, kn_shm_alltoall(group, KN_ALLTOALL, &out, &in));
    }
}

/* For a call in place, `outgoing` is `incoming`. */
static void within_group(struct kn_executor *exec, const struct kn_blocks *outgoing,
                         const struct kn_blocks *incoming)
{
    const struct kn_subgroup group = kn_subgroup_whole(exec->comm, exec->form);
    const struct kn_data own = kn_block(incoming, group.me);
    const bool even = incoming->shape == KN_BLOCKS_EVEN, in_place = outgoing == incoming;
    exec->takes_short = kn_front_end.has_lax_counts && !even;
    kn_exec_check_delivery(exec, own, kn_block(outgoing, group.me));
    if (group.segment && (even || !in_place)) {
        by_segment(exec, &group, outgoing, incoming);
    } else if (even && group.ranks.size >= BRUCK_FROM_SIZE && own.bytes <= BRUCK_UP_TO_BYTES) {
        if (own.bytes)
            by_bruck(exec, outgoing, incoming, own.bytes);
    } else if (in_place) {
        by_swaps(exec, incoming);
    } else {
        pairwise(exec, outgoing, incoming);
        kn_exec_copy(exec, own, kn_block(outgoing, group.me));
    }
}

static KN_NOINLINE int with_executor(const struct kn_blocks *outgoing,
                                     const struct kn_blocks *incoming, struct kn_comm *comm,
                                     struct kn_form form)
{
    const bool in_place = kn_comm_in_place(comm, outgoing->base);
    const int me = comm->base.rank;
    if (!in_place && !kn_comm_is_inter(comm))
        KN_TRY(kn_coll_check_apart(comm, form, kn_block(incoming, me), kn_block(outgoing, me)));
    struct kn_executor exec;
    kn_exec_begin(&exec, comm, form, KN_ALLTOALL, 0);
    if (kn_comm_is_inter(comm))
        pairwise(&exec, outgoing, incoming);
    else
        within_group(&exec, in_place ? incoming : outgoing, incoming);
    return kn_exec_end(&exec);
}

KN_INLINE int run(struct kn_blocks outgoing, struct kn_blocks incoming, struct kn_comm *comm,
                  struct kn_form form)
{
    const struct kn_subgroup *shm = kn_coll_begin(comm, form);
    if (shm && outgoing.base != MPI_IN_PLACE &&
        kn_coll_is_deliverable(kn_block(&incoming, shm->me), kn_block(&outgoing, shm->me)))
        return kn_shm_alltoallv(shm, &outgoing, &incoming);
    return with_executor(&outgoing, &incoming, comm, form);
}

int kn_alltoall(const void *sendbuf, MPI_Count sendcount, struct kn_type *sendtype, void *recvbuf,
                MPI_Count recvcount, struct kn_type *recvtype, struct kn_comm *comm,
                struct kn_form form)
{
    const struct kn_subgroup *shm = kn_coll_begin(comm, form);
    if (shm && sendbuf != recvbuf && sendtype && recvcount && recvtype->size) {
        const struct kn_even_blocks out = kn_even_blocks_of(sendbuf, sendcount, sendtype);
        const struct kn_even_blocks in = kn_even_blocks_of(recvbuf, recvcount, recvtype);
        return kn_shm_alltoall(shm, KN_ALLTOALL, &out, &in);
    }
    if (!(recvcount && recvtype->size) &&
        (sendbuf == MPI_IN_PLACE || !sendcount || !sendtype->size) && kn_coll_may_skip(comm, form))
        return MPI_SUCCESS;
    const struct kn_blocks outgoing = kn_blocks_even(sendbuf, sendcount, sendtype);
    const struct kn_blocks incoming = kn_blocks_even(recvbuf, recvcount, recvtype);
    return with_executor(&outgoing, &incoming, comm, form);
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
