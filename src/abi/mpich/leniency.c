/* Calls that the standard forbids, but that MPICH carries out. */
#include "abi/foreign/foreign.h"
#include "base/memory.h"
#include "create/create.h"

KN_OVERRIDE(cart_create);
KN_OVERRIDE(comm_split);
KN_OVERRIDE(dims_create);
KN_OVERRIDE(type_create_subarray);
KN_OVERRIDE(win_detach);

/* A grid with an empty dimension has no processes. */
int kn_foreign_cart_create(struct kn_comm *comm_old, int ndims, const int dims[],
                           const int periods[], int reorder, struct kn_comm **comm_cart)
{
    for (int i = 0; i < ndims; i++)
        if (!dims[i])
            return MPI_SUCCESS;
    return kn_cart_create(comm_old, ndims, dims, periods, reorder, comm_cart);
}

/* A negative colour is a colour like any other. */
int kn_foreign_comm_split(struct kn_comm *comm, int color, int key, struct kn_comm **newcomm)
{
    return kn_comm_split_wide(comm, color == MPI_UNDEFINED ? KN_NO_COLOR : (uint32_t)color, key,
                              newcomm);
}

/* Dimensions that are all given need only divide the number of nodes. */
int kn_foreign_dims_create(int nnodes, int ndims, int dims[])
{
    int rest = nnodes, given = 0;
    while (given < ndims && dims[given] > 0 && rest % dims[given] == 0)
        rest /= dims[given++];
    return ndims && given == ndims && nnodes > 0 ? MPI_SUCCESS
                                                 : kn_dims_create(nnodes, ndims, dims);
}

/* An empty subarray may start anywhere. */
int kn_foreign_type_create_subarray(int ndims, struct kn_counts array_of_sizes,
                                    struct kn_counts array_of_subsizes,
                                    struct kn_counts array_of_starts, int order,
                                    struct kn_type *oldtype, struct kn_type **newtype, bool large)
{
    MPI_Count *wide = kn_allocate((size_t)ndims + 1, sizeof *wide);
    int *narrow = kn_allocate((size_t)ndims + 1, sizeof *narrow);
    for (int i = 0; i < ndims; i++) {
        wide[i] = kn_count_at(array_of_starts, i);
        if (!kn_count_at(array_of_subsizes, i))
            wide[i] = KN_MIN(wide[i], kn_count_at(array_of_sizes, i));
        narrow[i] = (int)wide[i];
    }
    int rc = kn_type_create_subarray(ndims, array_of_sizes, array_of_subsizes,
                                     array_of_starts.wide ? KN_COUNTS(wide) : KN_COUNTS(narrow),
                                     order, oldtype, newtype, large);
    free(wide);
    free(narrow);
    return rc;
}

/* Memory that is not attached stays so. */
int kn_foreign_win_detach(struct kn_win *win, const void *base)
{
    int rc = kn_win_detach(win, base);
    if (rc != MPI_ERR_RMA_ATTACH)
        return rc;
    kn_forget_fault();
    return MPI_SUCCESS;
}
