#include "abi/fortran/sentinels.h"

/* A block that is defined as initialized data takes the place of the program's when that is linked.
 * So a shared library that hides its symbols, or is loaded with RTLD_LOCAL, still has this one. */
#define DEFINE(name, bytes)                                                                        \
    KN_EXPORT char block_##name[bytes] __asm__(#name)                                              \
        __attribute__((aligned(32), section(".data")));
#if KN_OPENMPI
/* Its C library has these, all but one. */
#define DEFINE_USUAL(name, bytes) KN_EXPORT extern char block_##name[bytes] __asm__(#name);
DEFINE(mpi_fortran_buffer_automatic_, 4)
#else
#define DEFINE_USUAL DEFINE
#endif
#define DEFINE_ALL(lower, upper, bytes)                                                            \
    DEFINE_USUAL(lower##_, bytes) DEFINE(lower, bytes) DEFINE(lower##__, bytes) DEFINE(upper, bytes)
KN_COMMON_BLOCKS(DEFINE_ALL)

#define PLACES(lower, upper, bytes)                                                                \
    {block_##lower##_, block_##lower, block_##lower##__, block_##upper},
const void *kn_common_blocks[KN_COMMON_BLOCK_COUNT][KN_SPELLINGS] = {KN_COMMON_BLOCKS(PLACES)};

#if KN_MPICH
char KN_F08(argv_null), KN_F08(argvs_null);
int MPIR_F08_MPI_BOTTOM, MPIR_F08_MPI_IN_PLACE;
int KN_F08(errcodes_ignore), KN_F08(unweighted), KN_F08(weights_empty), KN_F08(buffer_automatic);

KN_AT_LOAD void tell_c_of_statuses(void)
{
    KN_EXPORT extern void *MPI_F_STATUS_IGNORE, *MPI_F_STATUSES_IGNORE;
    MPI_F_STATUS_IGNORE = block_mpipriv1_ + 2 * sizeof(int);
    MPI_F_STATUSES_IGNORE = block_mpipriv2_;
}
#endif

void *kn_f_buffer(void *buffer)
{
    if (kn_f_is_bottom(buffer))
        return MPI_BOTTOM;
    return kn_f_is_in_place(buffer) ? (void *)KN_ABI_IN_PLACE : buffer;
}

void *kn_f_attachment(void *buffer)
{
    return kn_f_is_automatic(buffer) ? (void *)KN_ABI_BUFFER_AUTOMATIC : buffer;
}

void kn_f_detached(void *result)
{
    if (*(intptr_t *)result == KN_ABI_BUFFER_AUTOMATIC)
        *(intptr_t *)result = (intptr_t)KN_F08_AUTOMATIC;
}

int *kn_f_weights(int *weights)
{
    if (kn_f_is_unweighted(weights))
        return (int *)KN_ABI_UNWEIGHTED;
    return kn_f_is_weights_empty(weights) ? (int *)KN_ABI_WEIGHTS_EMPTY : weights;
}

KN_Status *kn_f_status(void *status)
{
    return kn_f_is_ignored_status(status) ? (void *)KN_ABI_STATUS_IGNORE : status;
}
