/* The neighbourhood collectives. */
#include "base/error.h"
#include "coll/algorithms.h"
#include "core_api.h"

static void linear(struct kn_executor *exec, const struct kn_coll_args *args)
{
    const struct kn_neighbors *neighbors = exec->comm->neighbors;
    const struct kn_subgroup group = kn_subgroup_of(exec->comm);
    kn_exec_use(exec, KN_LINEAR);
    for (int i = 0; i < neighbors->indegree; i++) {
        /* What a rank sends down arrives from above. Messages match in order, so this sorts them
         * out where both neighbours of a dimension are the same rank. */
        int block = neighbors->cartesian ? i ^ 1 : i;
        if (neighbors->sources[block] != MPI_PROC_NULL)
            kn_exec_receive(exec, &group, neighbors->sources[block], kn_block(args->all, block));
    }
    for (int block = 0; block < neighbors->outdegree; block++)
        if (neighbors->targets[block] != MPI_PROC_NULL)
            kn_exec_send(exec, &group, neighbors->targets[block], kn_block(args->outgoing, block));
}

static int run(struct kn_blocks outgoing, struct kn_blocks incoming, struct kn_comm *comm,
               struct kn_form form)
{
    if (!comm->neighbors)
        return kn_fail(MPI_ERR_TOPOLOGY, "comm has no topology, and so no neighbours");
    const struct kn_coll_args args = {KN_NEIGHBOR, .all = &incoming, .outgoing = &outgoing};
    return kn_coll_run(linear, &args, comm, form);
}

int kn_neighbor_allgather(const void *sendbuf, MPI_Count sendcount, struct kn_type *sendtype,
                          void *recvbuf, MPI_Count recvcount, struct kn_type *recvtype,
                          struct kn_comm *comm, struct kn_form form)
{
    return run(kn_blocks_same(sendbuf, sendcount, sendtype),
               kn_blocks_even(recvbuf, recvcount, recvtype), comm, form);
}

int kn_neighbor_allgatherv(const void *sendbuf, MPI_Count sendcount, struct kn_type *sendtype,
                           void *recvbuf, struct kn_counts recvcounts, struct kn_counts displs,
                           struct kn_type *recvtype, struct kn_comm *comm, struct kn_form form)
{
    return run(kn_blocks_same(sendbuf, sendcount, sendtype),
               kn_blocks_varying(recvbuf, recvcounts, displs, recvtype), comm, form);
}

int kn_neighbor_alltoall(const void *sendbuf, MPI_Count sendcount, struct kn_type *sendtype,
                         void *recvbuf, MPI_Count recvcount, struct kn_type *recvtype,
                         struct kn_comm *comm, struct kn_form form)
{
    return run(kn_blocks_even(sendbuf, sendcount, sendtype),
               kn_blocks_even(recvbuf, recvcount, recvtype), comm, form);
}

int kn_neighbor_alltoallv(const void *sendbuf, struct kn_counts sendcounts,
                          struct kn_counts sdispls, struct kn_type *sendtype, void *recvbuf,
                          struct kn_counts recvcounts, struct kn_counts rdispls,
                          struct kn_type *recvtype, struct kn_comm *comm, struct kn_form form)
{
    return run(kn_blocks_varying(sendbuf, sendcounts, sdispls, sendtype),
               kn_blocks_varying(recvbuf, recvcounts, rdispls, recvtype), comm, form);
}

int kn_neighbor_alltoallw(const void *sendbuf, struct kn_counts sendcounts,
                          struct kn_counts sdispls, struct kn_type *const *sendtypes, void *recvbuf,
                          struct kn_counts recvcounts, struct kn_counts rdispls,
                          struct kn_type *const *recvtypes, struct kn_comm *comm,
                          struct kn_form form)
{
    return run(kn_blocks_typed(sendbuf, sendcounts, sdispls, sendtypes),
               kn_blocks_typed(recvbuf, recvcounts, rdispls, recvtypes), comm, form);
}
