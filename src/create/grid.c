/* The constructors for topologies that every process describes whole. Ranks keep their order. */
#include "base/error.h"
#include "base/memory.h"
#include "comm/topology.h"
#include "core_api.h"
#include "create/create.h"

int kn_cart_create(struct kn_comm *comm_old, int ndims, const int dims[], const int periods[],
                   int reorder, struct kn_comm **comm_cart)
{
    int size;
    KN_TRY(kn_cart_check(comm_old, ndims, dims, &size));
    KN_TRY(kn_comm_from_own_group(comm_old, kn_group_prefix(comm_old->group, size), comm_cart));
    if (*comm_cart)
        kn_topology_attach(*comm_cart, kn_cart_new(ndims, dims, periods, comm_old->base.rank));
    return MPI_SUCCESS;
}

int kn_graph_create(struct kn_comm *comm_old, int nnodes, const int indx[], const int edges[],
                    int reorder, struct kn_comm **comm_graph)
{
    KN_TRY(kn_graph_check(comm_old, nnodes, indx, edges));
    KN_TRY(kn_comm_from_own_group(comm_old, kn_group_prefix(comm_old->group, nnodes), comm_graph));
    if (*comm_graph)
        kn_topology_attach(*comm_graph, kn_graph_new(nnodes, indx, edges, comm_old->base.rank));
    return MPI_SUCCESS;
}

/* The processes that differ from this one only in the dimensions that remain. */
static struct kn_group *subgrid_of(const struct kn_comm *comm, const int remain_dims[])
{
    const struct kn_topology *cart = comm->topology;
    int size = 1;
    for (int i = 0; i < cart->ndims; i++)
        size *= remain_dims[i] ? cart->dims[i] : 1;
    int *ranks = kn_allocate(size, sizeof *ranks);
    for (int member = 0; member < size; member++) {
        int rest = member, stride = 1;
        for (int i = cart->ndims - 1; i >= 0; stride *= cart->dims[i--]) {
            int along = remain_dims[i] ? rest : comm->base.rank / stride;
            ranks[member] += along % cart->dims[i] * stride;
            rest /= remain_dims[i] ? cart->dims[i] : 1;
        }
    }
    return kn_group_select(comm->group, ranks, size);
}

int kn_cart_sub(struct kn_comm *comm, const int remain_dims[], struct kn_comm **newcomm)
{
    KN_TRY(kn_topology_check(comm, MPI_CART));
    const struct kn_topology *cart = comm->topology;
    if (cart->ndims && !remain_dims)
        return kn_fail(MPI_ERR_ARG, "remain_dims is NULL");
    KN_TRY(kn_comm_from_own_group(comm, subgrid_of(comm, remain_dims), newcomm));

    int *dims = kn_allocate(cart->ndims, 2 * sizeof *dims), *periods = dims + cart->ndims;
    int ndims = 0;
    for (int i = 0; i < cart->ndims; i++)
        if (remain_dims[i]) {
            dims[ndims] = cart->dims[i];
            periods[ndims++] = cart->periods[i];
        }
    kn_topology_attach(*newcomm, kn_cart_new(ndims, dims, periods, (*newcomm)->base.rank));
    free(dims);
    return MPI_SUCCESS;
}
