/* Cartesian topologies. Ranks are in row-major order. */
#include "base/error.h"
#include "base/memory.h"
#include "comm/topology.h"
#include "core_api.h"

int kn_cart_check(const struct kn_comm *comm, int ndims, const int dims[], int *size)
{
    KN_TRY(kn_comm_check_inter("the communicator", comm, false));
    int64_t product = 1;
    for (int i = 0; i < ndims; i++) {
        if (dims[i] <= 0)
            return kn_fail(MPI_ERR_DIMS, "dims[%d] is %d, but must be positive", i, dims[i]);
        product *= dims[i];
        if (product > comm->group->procs.size)
            return kn_fail(MPI_ERR_ARG,
                           "dims describes a grid of %s%lld processes, but the communicator has %d",
                           i + 1 < ndims ? "at least " : "", (long long)product,
                           comm->group->procs.size);
    }
    *size = (int)product;
    return MPI_SUCCESS;
}

/* Brings a coordinate into its dimension, or gives -1 if that is not periodic. */
static int wrap(const struct kn_topology *cart, int dimension, int64_t coordinate)
{
    int length = cart->dims[dimension];
    if (!cart->periods[dimension] && (coordinate < 0 || coordinate >= length))
        return -1;
    return (int)((coordinate % length + length) % length);
}

static int shifted(const struct kn_topology *cart, int rank, int dimension, int64_t displacement)
{
    int stride = 1;
    for (int i = dimension + 1; i < cart->ndims; i++)
        stride *= cart->dims[i];
    int from = rank / stride % cart->dims[dimension];
    int to = wrap(cart, dimension, from + displacement);
    return to < 0 ? MPI_PROC_NULL : rank + (to - from) * stride;
}

struct kn_topology *kn_cart_new(int ndims, const int dims[], const int periods[], int rank)
{
    struct kn_topology *cart = kn_topology_new(MPI_CART, 2 * ndims, 2 * ndims);
    cart->ndims = ndims;
    cart->dims = kn_allocate(ndims, sizeof(int));
    cart->periods = kn_allocate(ndims, sizeof(int));
    for (int i = 0; i < ndims; i++) {
        cart->dims[i] = dims[i];
        cart->periods[i] = periods[i] != 0;
    }
    for (int i = 0; i < 2 * ndims; i++)
        cart->neighbors.sources[i] = cart->neighbors.targets[i] =
            shifted(cart, rank, i / 2, i % 2 ? 1 : -1);
    return cart;
}

int kn_cart_map(struct kn_comm *comm, int ndims, const int dims[], const int periods[],
                int *newrank)
{
    int size;
    KN_TRY(kn_cart_check(comm, ndims, dims, &size));
    *newrank = comm->base.rank < size ? comm->base.rank : MPI_UNDEFINED;
    return MPI_SUCCESS;
}

int kn_cartdim_get(struct kn_comm *comm, int *ndims)
{
    KN_TRY(kn_topology_check(comm, MPI_CART));
    *ndims = comm->topology->ndims;
    return MPI_SUCCESS;
}

int kn_cart_coords(struct kn_comm *comm, int rank, int maxdims, int coords[])
{
    KN_TRY(kn_topology_check(comm, MPI_CART));
    KN_TRY(kn_check_rank_in("rank", -1, rank, comm->group->procs.size));
    const struct kn_topology *cart = comm->topology;
    if (maxdims < cart->ndims)
        return kn_fail(MPI_ERR_ARG, "maxdims is %d, but the grid has %d dimensions", maxdims,
                       cart->ndims);
    for (int i = cart->ndims - 1; i >= 0; i--) {
        coords[i] = rank % cart->dims[i];
        rank /= cart->dims[i];
    }
    return MPI_SUCCESS;
}

int kn_cart_get(struct kn_comm *comm, int maxdims, int dims[], int periods[], int coords[])
{
    KN_TRY(kn_cart_coords(comm, comm->base.rank, maxdims, coords));
    kn_copy_ints(dims, maxdims, comm->topology->dims, comm->topology->ndims);
    kn_copy_ints(periods, maxdims, comm->topology->periods, comm->topology->ndims);
    return MPI_SUCCESS;
}

int kn_cart_rank(struct kn_comm *comm, const int coords[], int *rank)
{
    KN_TRY(kn_topology_check(comm, MPI_CART));
    const struct kn_topology *cart = comm->topology;
    if (cart->ndims && !coords)
        return kn_fail(MPI_ERR_ARG, "coords is NULL");
    int found = 0;
    for (int i = 0; i < cart->ndims; i++) {
        int coordinate = wrap(cart, i, coords[i]);
        if (coordinate < 0)
            return kn_fail(MPI_ERR_ARG,
                           "coords[%d] is %d, but that dimension goes from 0 to %d and is not "
                           "periodic",
                           i, coords[i], cart->dims[i] - 1);
        found = found * cart->dims[i] + coordinate;
    }
    *rank = found;
    return MPI_SUCCESS;
}

int kn_cart_shift(struct kn_comm *comm, int direction, int disp, int *rank_source, int *rank_dest)
{
    KN_TRY(kn_topology_check(comm, MPI_CART));
    const struct kn_topology *cart = comm->topology;
    if (direction < 0 || direction >= cart->ndims)
        return kn_fail(MPI_ERR_ARG, "direction is %d, but the grid has %d dimensions", direction,
                       cart->ndims);
    *rank_source = shifted(cart, comm->base.rank, direction, -(int64_t)disp);
    *rank_dest = shifted(cart, comm->base.rank, direction, disp);
    return MPI_SUCCESS;
}
