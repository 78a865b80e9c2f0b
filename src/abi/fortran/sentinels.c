#include "abi/fortran/sentinels.h"

/* A block that is defined as initialized data takes the place of the program's when that is linked.
 * So a shared library that hides its symbols, or is loaded with RTLD_LOCAL, still has this one. Its
 * spellings are at one address, apart from those that the loader moves into the program. */
#define SPELLING(name, own, bytes)                                                                 \
    KN_EXPORT extern char block_##name[bytes] __asm__(#name) __attribute__((alias(#own)));
#if KN_OPENMPI
/* Its C library has these, all but one. */
#define USUAL_SPELLING(name, own, bytes) KN_EXPORT extern char block_##name[bytes] __asm__(#name);
KN_EXPORT int mpi_fortran_buffer_automatic_;
#else
#define USUAL_SPELLING SPELLING
#endif
#define DEFINE(lower, upper, bytes)                                                                \
    static char own_##lower[bytes] __attribute__((aligned(64), section(".data")));                 \
    USUAL_SPELLING(lower##_, own_##lower, bytes)                                                   \
    SPELLING(lower, own_##lower, bytes)                                                            \
    SPELLING(lower##__, own_##lower, bytes)                                                        \
    SPELLING(upper, own_##lower, bytes)
KN_COMMON_BLOCKS(DEFINE)

#define PLACES(lower, upper, bytes)                                                                \
    {block_##lower##_, block_##lower, block_##lower##__, block_##upper},
const void *kn_common_blocks[KN_COMMON_BLOCK_COUNT][KN_SPELLINGS] = {KN_COMMON_BLOCKS(PLACES)};

#if KN_MPICH
char KN_F08(argv_null), KN_F08(argvs_null);
int MPIR_F08_MPI_BOTTOM, MPIR_F08_MPI_IN_PLACE;
int KN_F08(errcodes_ignore), KN_F08(unweighted), KN_F08(weights_empty), KN_F08(buffer_automatic);
#endif

#if KN_FOREIGN
KN_EXPORT extern void *MPI_F_STATUS_IGNORE, *MPI_F_STATUSES_IGNORE;
#else
KN_EXPORT MPI_Fint *KOINE_f_status_ignore, *KOINE_f_statuses_ignore;
#endif

/* The block under the spelling that the program has. */
static void *programs_block(enum kn_common_block block, const char *own)
{
    int spelling = KN_SPELLINGS - 1;
    while (spelling != KN_ONE_UNDERSCORE && kn_common_blocks[block][spelling] == own)
        spelling--;
    return (void *)kn_common_blocks[block][spelling];
}

KN_AT_LOAD void tell_c_of_statuses(void)
{
#if KN_FOREIGN
    kn_f_find_programs_blocks();
#endif
#if KN_MPICH
    MPI_F_STATUS_IGNORE = (int *)programs_block(KN_MPIPRIV1, own_mpipriv1) + 2;
    MPI_F_STATUSES_IGNORE = programs_block(KN_MPIPRIV2, own_mpipriv2);
#else
    void *one = programs_block(KN_MPI_FORTRAN_STATUS_IGNORE, own_mpi_fortran_status_ignore);
    void *many = programs_block(KN_MPI_FORTRAN_STATUSES_IGNORE, own_mpi_fortran_statuses_ignore);
#if KN_OPENMPI
    MPI_F_STATUS_IGNORE = one, MPI_F_STATUSES_IGNORE = many;
#else
    KOINE_f_status_ignore = one, KOINE_f_statuses_ignore = many;
#endif
#endif
}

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
