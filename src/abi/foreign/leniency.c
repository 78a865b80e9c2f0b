/* Calls that the standard forbids, but that both MPICH and Open MPI carry out. */
#include "abi/foreign/foreign.h"
#include "base/memory.h"
#include "comm/topology.h"
#include "p2p/request.h"

KN_OVERRIDE(cart_get);
KN_OVERRIDE(comm_remote_size);
KN_OVERRIDE(dist_graph_create_adjacent);
KN_OVERRIDE(start);
KN_OVERRIDE(unpack);

/* With too small a maxdims, MPICH fills in every dimension, and Open MPI that many. */
int kn_foreign_cart_get(struct kn_comm *comm, int maxdims, int dims[], int periods[], int coords[])
{
    KN_TRY(kn_topology_check(comm, MPI_CART));
    const struct kn_topology *cart = comm->topology;
    if (maxdims >= cart->ndims)
        return kn_cart_get(comm, maxdims, dims, periods, coords);
    int wanted = KN_MPICH && maxdims ? cart->ndims : maxdims;
    kn_copy_ints(dims, wanted, cart->dims, cart->ndims);
    kn_copy_ints(periods, wanted, cart->periods, cart->ndims);
    return kn_leading_coords(comm, comm->base.rank, wanted, coords);
}

int kn_leading_coords(struct kn_comm *comm, int rank, int wanted, int coords[])
{
    KN_TRY(kn_topology_check(comm, MPI_CART));
    int ndims = comm->topology->ndims, *all = kn_allocate((size_t)ndims + 1, sizeof *all);
    int rc = kn_cart_coords(comm, rank, ndims, all);
    if (rc == MPI_SUCCESS)
        kn_copy_ints(coords, wanted, all, ndims);
    free(all);
    return rc;
}

int kn_foreign_comm_remote_size(struct kn_comm *comm, int *size)
{
    *size = KN_MPICH || kn_comm_is_inter(comm) ? comm->base.peers.size : 0;
    return MPI_SUCCESS;
}

/* The weights of a direction that has no edges need not agree with those of the other. */
int kn_foreign_dist_graph_create_adjacent(struct kn_comm *comm_old, int indegree,
                                          const int sources[], const int sourceweights[],
                                          int outdegree, const int destinations[],
                                          const int destweights[], struct kn_info *info,
                                          int reorder, struct kn_comm **comm_dist_graph)
{
    if (!outdegree)
        destweights = sourceweights == MPI_UNWEIGHTED ? MPI_UNWEIGHTED : MPI_WEIGHTS_EMPTY;
    else if (!indegree)
        sourceweights = destweights == MPI_UNWEIGHTED ? MPI_UNWEIGHTED : MPI_WEIGHTS_EMPTY;
    return kn_dist_graph_create_adjacent(comm_old, indegree, sources, sourceweights, outdegree,
                                         destinations, destweights, info, reorder, comm_dist_graph);
}

/* A request that is over may be started again without a wait: in Open MPI 4 any, and in MPICH one
 * for MPI_PROC_NULL. */
int kn_foreign_start(struct kn_request **handle)
{
    struct kn_request *request = *handle;
    if (kn_unlikely(request->phase == KN_REQUEST_COMPLETE) && request->class->start) {
        if (request->class->query)
            request->class->query(request);
        if (request->status.error == MPI_SUCCESS)
            request->phase = KN_REQUEST_INACTIVE;
    }
    return kn_start(handle);
}

/* MPICH unpacks as much as is left, and Open MPI nothing from an empty buffer. */
int kn_foreign_unpack(const void *inbuf, MPI_Count insize, MPI_Count *position, void *outbuf,
                      MPI_Count outcount, struct kn_type *datatype, struct kn_comm *comm)
{
    if ((KN_MPICH || !insize) && datatype->size && *position >= 0 && *position <= insize &&
        outcount * datatype->size > insize - *position)
        outcount = (insize - *position) / datatype->size;
    return kn_unpack(inbuf, insize, position, outbuf, outcount, datatype, comm);
}
