/* The constants inside the arguments of the datatypes for arrays. */
#include "abi/foreign/foreign.h"
#include "base/memory.h"

KN_OVERRIDE(type_create_darray);
KN_OVERRIDE(type_get_contents);
KN_OVERRIDE(type_get_contents_c);

int kn_foreign_type_create_darray(int size, int rank, int ndims, struct kn_counts array_of_gsizes,
                                  const int array_of_distribs[], const int array_of_dargs[],
                                  const int array_of_psizes[], int order, struct kn_type *oldtype,
                                  struct kn_type **newtype, bool large)
{
    int *distributions = kn_allocate(2 * (size_t)ndims + 1, sizeof *distributions);
    int *dargs = distributions + ndims;
    for (int i = 0; i < ndims; i++) {
        distributions[i] = kn_distribution_in(array_of_distribs[i]);
        dargs[i] = array_of_dargs[i];
        /* By the standard the first process gets the whole dimension, but both MPIs share it. */
        if (distributions[i] == MPI_DISTRIBUTE_NONE && array_of_psizes[i] > 1) {
            distributions[i] = MPI_DISTRIBUTE_BLOCK;
            dargs[i] = KN_ABI_DISTRIBUTE_DFLT_DARG;
        }
    }
    int rc = kn_type_create_darray(size, rank, ndims, array_of_gsizes, distributions, dargs,
                                   array_of_psizes, order, oldtype, newtype, large);
    free(distributions);
    return rc;
}

/* An array's order is its last integer. Before that, a distributed array has three lists, of which
 * the distributions are the first. */
static int translate_contents(struct kn_type *type, int integers[])
{
    MPI_Count count, others;
    int combiner;
    kn_type_get_envelope_c(type, &count, &others, &others, &others, &combiner);
    if (combiner != MPI_COMBINER_SUBARRAY && combiner != MPI_COMBINER_DARRAY)
        return MPI_SUCCESS;
    int *order = &integers[count - 1];
    *order = kn_array_order_out(*order);
    if (combiner == MPI_COMBINER_DARRAY) {
        int ndims = integers[2], *distributions = order - 3 * ndims;
        for (int i = 0; i < ndims; i++)
            distributions[i] = kn_distribution_out(distributions[i]);
    }
    return MPI_SUCCESS;
}

int kn_foreign_type_get_contents(struct kn_type *datatype, int max_integers, int max_addresses,
                                 int max_datatypes, int array_of_integers[],
                                 MPI_Aint array_of_addresses[], struct kn_type **array_of_datatypes)
{
    KN_TRY(kn_type_get_contents(datatype, max_integers, max_addresses, max_datatypes,
                                array_of_integers, array_of_addresses, array_of_datatypes));
    return translate_contents(datatype, array_of_integers);
}

int kn_foreign_type_get_contents_c(struct kn_type *datatype, MPI_Count max_integers,
                                   MPI_Count max_addresses, MPI_Count max_large_counts,
                                   MPI_Count max_datatypes, int array_of_integers[],
                                   MPI_Aint array_of_addresses[], MPI_Count array_of_large_counts[],
                                   struct kn_type **array_of_datatypes)
{
    KN_TRY(kn_type_get_contents_c(datatype, max_integers, max_addresses, max_large_counts,
                                  max_datatypes, array_of_integers, array_of_addresses,
                                  array_of_large_counts, array_of_datatypes));
    return translate_contents(datatype, array_of_integers);
}
