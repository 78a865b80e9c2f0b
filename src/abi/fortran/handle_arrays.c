/* Arrays of handles, and their lengths. */
#include "abi/fortran/sentinels.h"
#include "abi/language/alltoall.h"

void kn_f_handles_open(struct kn_f_handles *array, int *handles, MPI_Count length,
                       enum kn_kind kind)
{
    /* MPICH's handles are the same in both languages. */
    array->length = KN_MPICH ? 0 : KN_MAX(length, 0);
    array->items = KN_MPICH ? (void *)handles : array->few;
    if ((size_t)array->length > KN_LENGTH(array->few))
        array->items = kn_f_allocate((size_t)array->length * sizeof *array->items);
    for (MPI_Count i = 0; i < array->length; i++)
        array->items[i] = (kn_handle_bits)kn_handle_from_int(handles[i], kind);
}

void kn_f_handles_close(struct kn_f_handles *array, int *handles, enum kn_kind kind)
{
    for (MPI_Count i = 0; handles && i < array->length; i++)
        if (array->items[i] != (kn_handle_bits)kn_handle_from_int(handles[i], kind))
            handles[i] = KN_C2F(array->items[i]);
    if ((size_t)array->length > KN_LENGTH(array->few))
        free(array->items);
}

int kn_f_peers(int comm, void *buffer)
{
    return kn_alltoall_types(KN_F_COMM(comm), kn_f_buffer(buffer));
}

int kn_f_degree(int comm, bool outgoing)
{
    KN_Comm handle = KN_F_COMM(comm);
    int topology = MPI_UNDEFINED, in = 0, out = 0, other = 0;
    PMPI_Topo_test(handle, &topology);
    if (topology == KN_ABI_CART) {
        PMPI_Cartdim_get(handle, &other);
        in = out = 2 * other;
    } else if (topology == KN_ABI_GRAPH) {
        PMPI_Comm_rank(handle, &other);
        PMPI_Graph_neighbors_count(handle, other, &in);
        out = in;
    } else if (topology == KN_ABI_DIST_GRAPH) {
        PMPI_Dist_graph_neighbors_count(handle, &in, &out, &other);
    }
    return outgoing ? out : in;
}

bool kn_f_is_root(int comm, int root)
{
    int rank;
    return PMPI_Comm_rank(KN_F_COMM(comm), &rank) == MPI_SUCCESS && rank == root;
}
