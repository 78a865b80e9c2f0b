/* Collectives whose send buffer overlaps the receive buffer. Open MPI checks few of them for that,
 * and MPICH only some cases, in some builds. */
#include "abi/foreign/foreign.h"
#include "abi/overlap.h"
#include "comm/comm.h"

KN_OVERRIDE(allgather);
KN_OVERRIDE(allgatherv);
KN_OVERRIDE(allreduce);
KN_OVERRIDE(alltoall);
KN_OVERRIDE(alltoallv);
KN_OVERRIDE(alltoallw);
KN_OVERRIDE(exscan);
KN_OVERRIDE(gather);
KN_OVERRIDE(gatherv);
KN_OVERRIDE(neighbor_allgather);
KN_OVERRIDE(neighbor_allgatherv);
KN_OVERRIDE(neighbor_alltoall);
KN_OVERRIDE(neighbor_alltoallv);
KN_OVERRIDE(neighbor_alltoallw);
KN_OVERRIDE(reduce);
KN_OVERRIDE(reduce_local);
KN_OVERRIDE(reduce_scatter);
KN_OVERRIDE(reduce_scatter_block);
KN_OVERRIDE(scan);
KN_OVERRIDE(scatter);
KN_OVERRIDE(scatterv);

KN_INLINE int peers(const struct kn_comm *comm)
{
    return comm->base.peers.size;
}

int kn_foreign_gather(const void *sendbuf, MPI_Count sendcount, struct kn_type *sendtype,
                      void *recvbuf, MPI_Count recvcount, struct kn_type *recvtype, int root,
                      struct kn_comm *comm, struct kn_form form)
{
    KN_RETURN_WITHOUT_OVERLAP(
        kn_may_overlap(sendbuf, sendcount, sendtype, recvbuf, recvcount * peers(comm), recvtype),
        (kn_blocks_even(sendbuf, sendcount, sendtype), .count = 1),
        (kn_blocks_even(recvbuf, recvcount, recvtype), .count = peers(comm)), form.request,
        kn_gather(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, root, comm, form));
}

int kn_foreign_gatherv(const void *sendbuf, MPI_Count sendcount, struct kn_type *sendtype,
                       void *recvbuf, struct kn_counts recvcounts, struct kn_counts displs,
                       struct kn_type *recvtype, int root, struct kn_comm *comm,
                       struct kn_form form)
{
    KN_RETURN_WITHOUT_OVERLAP(
        sendtype && recvtype, (kn_blocks_even(sendbuf, sendcount, sendtype), .count = 1),
        (kn_blocks_varying(recvbuf, recvcounts, displs, recvtype), .count = peers(comm)),
        form.request,
        kn_gatherv(sendbuf, sendcount, sendtype, recvbuf, recvcounts, displs, recvtype, root, comm,
                   form));
}

int kn_foreign_scatter(const void *sendbuf, MPI_Count sendcount, struct kn_type *sendtype,
                       void *recvbuf, MPI_Count recvcount, struct kn_type *recvtype, int root,
                       struct kn_comm *comm, struct kn_form form)
{
    KN_RETURN_WITHOUT_OVERLAP(
        kn_may_overlap(sendbuf, sendcount * peers(comm), sendtype, recvbuf, recvcount, recvtype),
        (kn_blocks_even(sendbuf, sendcount, sendtype), .count = peers(comm)),
        (kn_blocks_even(recvbuf, recvcount, recvtype), .count = 1), form.request,
        kn_scatter(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, root, comm, form));
}

int kn_foreign_scatterv(const void *sendbuf, struct kn_counts sendcounts, struct kn_counts displs,
                        struct kn_type *sendtype, void *recvbuf, MPI_Count recvcount,
                        struct kn_type *recvtype, int root, struct kn_comm *comm,
                        struct kn_form form)
{
    KN_RETURN_WITHOUT_OVERLAP(
        sendtype && recvtype,
        (kn_blocks_varying(sendbuf, sendcounts, displs, sendtype), .count = peers(comm)),
        (kn_blocks_even(recvbuf, recvcount, recvtype), .count = 1), form.request,
        kn_scatterv(sendbuf, sendcounts, displs, sendtype, recvbuf, recvcount, recvtype, root, comm,
                    form));
}

int kn_foreign_allgather(const void *sendbuf, MPI_Count sendcount, struct kn_type *sendtype,
                         void *recvbuf, MPI_Count recvcount, struct kn_type *recvtype,
                         struct kn_comm *comm, struct kn_form form)
{
    KN_RETURN_WITHOUT_OVERLAP(
        kn_may_overlap(sendbuf, sendcount, sendtype, recvbuf, recvcount * peers(comm), recvtype),
        (kn_blocks_even(sendbuf, sendcount, sendtype), .count = 1),
        (kn_blocks_even(recvbuf, recvcount, recvtype), .count = peers(comm)), form.request,
        kn_allgather(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, comm, form));
}

int kn_foreign_allgatherv(const void *sendbuf, MPI_Count sendcount, struct kn_type *sendtype,
                          void *recvbuf, struct kn_counts recvcounts, struct kn_counts displs,
                          struct kn_type *recvtype, struct kn_comm *comm, struct kn_form form)
{
    KN_RETURN_WITHOUT_OVERLAP(
        sendtype, (kn_blocks_even(sendbuf, sendcount, sendtype), .count = 1),
        (kn_blocks_varying(recvbuf, recvcounts, displs, recvtype), .count = peers(comm)),
        form.request,
        kn_allgatherv(sendbuf, sendcount, sendtype, recvbuf, recvcounts, displs, recvtype, comm,
                      form));
}

int kn_foreign_alltoall(const void *sendbuf, MPI_Count sendcount, struct kn_type *sendtype,
                        void *recvbuf, MPI_Count recvcount, struct kn_type *recvtype,
                        struct kn_comm *comm, struct kn_form form)
{
    KN_RETURN_WITHOUT_OVERLAP(
        kn_may_overlap(sendbuf, sendcount * peers(comm), sendtype, recvbuf, recvcount * peers(comm),
                       recvtype),
        (kn_blocks_even(sendbuf, sendcount, sendtype), .count = peers(comm)),
        (kn_blocks_even(recvbuf, recvcount, recvtype), .count = peers(comm)), form.request,
        kn_alltoall(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, comm, form));
}

int kn_foreign_alltoallv(const void *sendbuf, struct kn_counts sendcounts, struct kn_counts sdispls,
                         struct kn_type *sendtype, void *recvbuf, struct kn_counts recvcounts,
                         struct kn_counts rdispls, struct kn_type *recvtype, struct kn_comm *comm,
                         struct kn_form form)
{
    KN_RETURN_WITHOUT_OVERLAP(
        sendtype, (kn_blocks_varying(sendbuf, sendcounts, sdispls, sendtype), .count = peers(comm)),
        (kn_blocks_varying(recvbuf, recvcounts, rdispls, recvtype), .count = peers(comm)),
        form.request,
        kn_alltoallv(sendbuf, sendcounts, sdispls, sendtype, recvbuf, recvcounts, rdispls, recvtype,
                     comm, form));
}

int kn_foreign_alltoallw(const void *sendbuf, struct kn_counts sendcounts, struct kn_counts sdispls,
                         struct kn_type *const *sendtypes, void *recvbuf,
                         struct kn_counts recvcounts, struct kn_counts rdispls,
                         struct kn_type *const *recvtypes, struct kn_comm *comm,
                         struct kn_form form)
{
    KN_RETURN_WITHOUT_OVERLAP(
        sendtypes, (kn_blocks_typed(sendbuf, sendcounts, sdispls, sendtypes), .count = peers(comm)),
        (kn_blocks_typed(recvbuf, recvcounts, rdispls, recvtypes), .count = peers(comm)),
        form.request,
        kn_alltoallw(sendbuf, sendcounts, sdispls, sendtypes, recvbuf, recvcounts, rdispls,
                     recvtypes, comm, form));
}

#define RETURN_AMONG_NEIGHBORS(outgoing, incoming, call)                                           \
    KN_RETURN_WITHOUT_OVERLAP(                                                                     \
        comm->neighbors,                                                                           \
        (outgoing, .count = comm->neighbors->outdegree, .ranks = comm->neighbors->targets),        \
        (incoming, .count = comm->neighbors->indegree, .ranks = comm->neighbors->sources),         \
        form.request, call)

int kn_foreign_neighbor_allgather(const void *sendbuf, MPI_Count sendcount,
                                  struct kn_type *sendtype, void *recvbuf, MPI_Count recvcount,
                                  struct kn_type *recvtype, struct kn_comm *comm,
                                  struct kn_form form)
{
    RETURN_AMONG_NEIGHBORS(kn_blocks_same(sendbuf, sendcount, sendtype),
                           kn_blocks_even(recvbuf, recvcount, recvtype),
                           kn_neighbor_allgather(sendbuf, sendcount, sendtype, recvbuf, recvcount,
                                                 recvtype, comm, form));
}

int kn_foreign_neighbor_allgatherv(const void *sendbuf, MPI_Count sendcount,
                                   struct kn_type *sendtype, void *recvbuf,
                                   struct kn_counts recvcounts, struct kn_counts displs,
                                   struct kn_type *recvtype, struct kn_comm *comm,
                                   struct kn_form form)
{
    RETURN_AMONG_NEIGHBORS(kn_blocks_same(sendbuf, sendcount, sendtype),
                           kn_blocks_varying(recvbuf, recvcounts, displs, recvtype),
                           kn_neighbor_allgatherv(sendbuf, sendcount, sendtype, recvbuf, recvcounts,
                                                  displs, recvtype, comm, form));
}

int kn_foreign_neighbor_alltoall(const void *sendbuf, MPI_Count sendcount, struct kn_type *sendtype,
                                 void *recvbuf, MPI_Count recvcount, struct kn_type *recvtype,
                                 struct kn_comm *comm, struct kn_form form)
{
    RETURN_AMONG_NEIGHBORS(kn_blocks_even(sendbuf, sendcount, sendtype),
                           kn_blocks_even(recvbuf, recvcount, recvtype),
                           kn_neighbor_alltoall(sendbuf, sendcount, sendtype, recvbuf, recvcount,
                                                recvtype, comm, form));
}

int kn_foreign_neighbor_alltoallv(const void *sendbuf, struct kn_counts sendcounts,
                                  struct kn_counts sdispls, struct kn_type *sendtype, void *recvbuf,
                                  struct kn_counts recvcounts, struct kn_counts rdispls,
                                  struct kn_type *recvtype, struct kn_comm *comm,
                                  struct kn_form form)
{
    RETURN_AMONG_NEIGHBORS(kn_blocks_varying(sendbuf, sendcounts, sdispls, sendtype),
                           kn_blocks_varying(recvbuf, recvcounts, rdispls, recvtype),
                           kn_neighbor_alltoallv(sendbuf, sendcounts, sdispls, sendtype, recvbuf,
                                                 recvcounts, rdispls, recvtype, comm, form));
}

int kn_foreign_neighbor_alltoallw(const void *sendbuf, struct kn_counts sendcounts,
                                  struct kn_counts sdispls, struct kn_type *const *sendtypes,
                                  void *recvbuf, struct kn_counts recvcounts,
                                  struct kn_counts rdispls, struct kn_type *const *recvtypes,
                                  struct kn_comm *comm, struct kn_form form)
{
    RETURN_AMONG_NEIGHBORS(kn_blocks_typed(sendbuf, sendcounts, sdispls, sendtypes),
                           kn_blocks_typed(recvbuf, recvcounts, rdispls, recvtypes),
                           kn_neighbor_alltoallw(sendbuf, sendcounts, sdispls, sendtypes, recvbuf,
                                                 recvcounts, rdispls, recvtypes, comm, form));
}

#define RETURN_REDUCTION(sent, received, request, call)                                            \
    KN_RETURN_WITHOUT_OVERLAP(                                                                     \
        kn_may_overlap(sendbuf, sent, datatype, recvbuf, received, datatype),                      \
        (kn_blocks_even(sendbuf, sent, datatype), .count = 1),                                     \
        (kn_blocks_even(recvbuf, received, datatype), .count = 1), request, call)

int kn_foreign_reduce(const void *sendbuf, void *recvbuf, MPI_Count count, struct kn_type *datatype,
                      struct kn_op *op, int root, struct kn_comm *comm, struct kn_form form)
{
    /* Both buffers count only at the root of an intracommunicator. */
    MPI_Count received = root == comm->base.rank && !kn_comm_is_inter(comm) ? count : 0;
    RETURN_REDUCTION(count, received, form.request,
                     kn_reduce(sendbuf, recvbuf, count, datatype, op, root, comm, form));
}

int kn_foreign_allreduce(const void *sendbuf, void *recvbuf, MPI_Count count,
                         struct kn_type *datatype, struct kn_op *op, struct kn_comm *comm,
                         struct kn_form form)
{
    RETURN_REDUCTION(count, count, form.request,
                     kn_allreduce(sendbuf, recvbuf, count, datatype, op, comm, form));
}

int kn_foreign_scan(const void *sendbuf, void *recvbuf, MPI_Count count, struct kn_type *datatype,
                    struct kn_op *op, struct kn_comm *comm, struct kn_form form)
{
    RETURN_REDUCTION(count, count, form.request,
                     kn_scan(sendbuf, recvbuf, count, datatype, op, comm, form));
}

int kn_foreign_exscan(const void *sendbuf, void *recvbuf, MPI_Count count, struct kn_type *datatype,
                      struct kn_op *op, struct kn_comm *comm, struct kn_form form)
{
    RETURN_REDUCTION(count, count, form.request,
                     kn_exscan(sendbuf, recvbuf, count, datatype, op, comm, form));
}

int kn_foreign_reduce_scatter_block(const void *sendbuf, void *recvbuf, MPI_Count recvcount,
                                    struct kn_type *datatype, struct kn_op *op,
                                    struct kn_comm *comm, struct kn_form form)
{
    MPI_Count total = recvcount * comm->group->procs.size;
    RETURN_REDUCTION(
        total, recvcount, form.request,
        kn_reduce_scatter_block(sendbuf, recvbuf, recvcount, datatype, op, comm, form));
}

int kn_foreign_reduce_scatter(const void *sendbuf, void *recvbuf, struct kn_counts recvcounts,
                              struct kn_type *datatype, struct kn_op *op, struct kn_comm *comm,
                              struct kn_form form)
{
    MPI_Count total = 0, own = kn_count_at(recvcounts, comm->base.rank);
    for (int i = 0; i < comm->group->procs.size; i++)
        total += kn_count_at(recvcounts, i);
    RETURN_REDUCTION(total, own, form.request,
                     kn_reduce_scatter(sendbuf, recvbuf, recvcounts, datatype, op, comm, form));
}

int kn_foreign_reduce_local(const void *sendbuf, void *recvbuf, MPI_Count count,
                            struct kn_type *datatype, struct kn_op *op)
{
    RETURN_REDUCTION(count, count, NULL, kn_reduce_local(sendbuf, recvbuf, count, datatype, op));
}
