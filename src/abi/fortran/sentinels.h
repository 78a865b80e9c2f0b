/* Fortran's special variables, such as MPI_IN_PLACE, which are known by their addresses. A program
 * has its own copies of them, so they are reached only by their exported names. Those of mpif.h
 * lie in common blocks, whose names the compiler and its flags spell in one of four ways. */
#pragma once

#include "abi/fortran/fortran.h"

/* X(the name in lower case, in upper case, the bytes). */
#if KN_MPICH
/* MPI_BOTTOM, MPI_IN_PLACE and MPI_STATUS_IGNORE are in the first, and MPI_STATUSES_IGNORE and
 * MPI_ERRCODES_IGNORE in the second. Their places depend on the size of default integers. */
#define KN_COMMON_BLOCKS(X)                                                                        \
    X(mpipriv1, MPIPRIV1, 28)                                                                      \
    X(mpipriv2, MPIPRIV2, 24)                                                                      \
    X(mpiprivc, MPIPRIVC, 2)                                                                       \
    X(mpifcmb5, MPIFCMB5, 4) X(mpifcmb9, MPIFCMB9, 4) X(mpifcmba, MPIFCMBA, 4)
#else
#define KN_STATUS_BYTES (KN_ABI_F_STATUS_SIZE * sizeof(kn_integer))
/* Koine's own have Open MPI's names, which profiling tools know. */
#define KN_COMMON_BLOCKS(X)                                                                        \
    X(mpi_fortran_bottom, MPI_FORTRAN_BOTTOM, sizeof(kn_integer))                                  \
    X(mpi_fortran_in_place, MPI_FORTRAN_IN_PLACE, sizeof(kn_integer))                              \
    X(mpi_fortran_buffer_automatic, MPI_FORTRAN_BUFFER_AUTOMATIC, sizeof(kn_integer))              \
    X(mpi_fortran_unweighted, MPI_FORTRAN_UNWEIGHTED, sizeof(kn_integer))                          \
    X(mpi_fortran_weights_empty, MPI_FORTRAN_WEIGHTS_EMPTY, sizeof(kn_integer))                    \
    X(mpi_fortran_errcodes_ignore, MPI_FORTRAN_ERRCODES_IGNORE, sizeof(kn_integer))                \
    X(mpi_fortran_status_ignore, MPI_FORTRAN_STATUS_IGNORE, KN_STATUS_BYTES)                       \
    X(mpi_fortran_statuses_ignore, MPI_FORTRAN_STATUSES_IGNORE, KN_STATUS_BYTES)                   \
    X(mpi_fortran_argv_null, MPI_FORTRAN_ARGV_NULL, 1)                                             \
    X(mpi_fortran_argvs_null, MPI_FORTRAN_ARGVS_NULL, 1)
#endif

enum kn_spelling {
    KN_ONE_UNDERSCORE,
    KN_NO_UNDERSCORE,
    KN_TWO_UNDERSCORES,
    KN_UPPER_CASE,
    KN_SPELLINGS
};

#define KN_BLOCK_NUMBER(lower, upper, bytes) KN_##upper,
enum kn_common_block { KN_COMMON_BLOCKS(KN_BLOCK_NUMBER) KN_COMMON_BLOCK_COUNT };

/* Where each block is. The parts of one program may differ in their spelling. */
extern const void *kn_common_blocks[KN_COMMON_BLOCK_COUNT][KN_SPELLINGS]
    __attribute__((visibility("hidden")));

/* In a foreign ABI, adds those that the program does not export. */
void kn_f_find_programs_blocks(void);

/* Whether `p` points into the first `bytes` of the block. */
KN_INLINE bool kn_f_is_within(const void *p, enum kn_common_block block, size_t bytes)
{
    const void *const *places = kn_common_blocks[block];
    return (uintptr_t)p - (uintptr_t)places[0] < bytes ||
           (uintptr_t)p - (uintptr_t)places[1] < bytes ||
           (uintptr_t)p - (uintptr_t)places[2] < bytes ||
           (uintptr_t)p - (uintptr_t)places[3] < bytes;
}

#define kn_f_is_at(p, block) kn_f_is_within(p, block, 1)

#if KN_MPICH

KN_EXPORT extern int MPIR_F08_MPI_BOTTOM, MPIR_F08_MPI_IN_PLACE;
KN_EXPORT extern KN_Status MPIR_F08_MPI_STATUS_IGNORE_OBJ, MPIR_F08_MPI_STATUSES_IGNORE_OBJ;

#define KN_F08(name) __mpi_f08_link_constants_MOD_mpi_##name
KN_EXPORT extern int KN_F08(errcodes_ignore), KN_F08(unweighted), KN_F08(weights_empty),
    KN_F08(buffer_automatic);
KN_EXPORT extern char KN_F08(argv_null), KN_F08(argvs_null);

#define KN_EITHER(p, first, second) ((void *)(p) == &(first) || (void *)(p) == &(second))

#define kn_f_is_bottom(p) (kn_f_is_at(p, KN_MPIPRIV1) || (p) == &MPIR_F08_MPI_BOTTOM)
#define kn_f_is_in_place(p) (kn_f_is_within(p, KN_MPIPRIV1, 28) || (p) == &MPIR_F08_MPI_IN_PLACE)
#define kn_f_is_automatic(p) (kn_f_is_at(p, KN_MPIFCMBA) || (p) == &KN_F08(buffer_automatic))
#define kn_f_is_unweighted(p) (kn_f_is_at(p, KN_MPIFCMB5) || (p) == &KN_F08(unweighted))
#define kn_f_is_weights_empty(p) (kn_f_is_at(p, KN_MPIFCMB9) || (p) == &KN_F08(weights_empty))
#define kn_f_is_ignored_status(p)                                                                  \
    (kn_f_is_within(p, KN_MPIPRIV1, 28) || kn_f_is_at(p, KN_MPIPRIV2) ||                           \
     KN_EITHER(p, MPIR_F08_MPI_STATUS_IGNORE_OBJ, MPIR_F08_MPI_STATUSES_IGNORE_OBJ))
#define kn_f_is_ignored_errcodes(p)                                                                \
    (kn_f_is_within(p, KN_MPIPRIV2, 24) || (p) == &KN_F08(errcodes_ignore))
#define kn_f_is_no_argv(p)                                                                         \
    (kn_f_is_within(p, KN_MPIPRIVC, 2) || KN_EITHER(p, KN_F08(argv_null), KN_F08(argvs_null)))
#define KN_F08_AUTOMATIC (&KN_F08(buffer_automatic))

#else

#define kn_f_is_bottom(p) kn_f_is_at(p, KN_MPI_FORTRAN_BOTTOM)
#define kn_f_is_in_place(p) kn_f_is_at(p, KN_MPI_FORTRAN_IN_PLACE)
#define kn_f_is_automatic(p) kn_f_is_at(p, KN_MPI_FORTRAN_BUFFER_AUTOMATIC)
#define kn_f_is_unweighted(p) kn_f_is_at(p, KN_MPI_FORTRAN_UNWEIGHTED)
#define kn_f_is_weights_empty(p) kn_f_is_at(p, KN_MPI_FORTRAN_WEIGHTS_EMPTY)
#define kn_f_is_ignored_status(p)                                                                  \
    (kn_f_is_at(p, KN_MPI_FORTRAN_STATUS_IGNORE) || kn_f_is_at(p, KN_MPI_FORTRAN_STATUSES_IGNORE))
#define kn_f_is_ignored_errcodes(p) kn_f_is_at(p, KN_MPI_FORTRAN_ERRCODES_IGNORE)
#define kn_f_is_no_argv(p)                                                                         \
    (kn_f_is_at(p, KN_MPI_FORTRAN_ARGV_NULL) || kn_f_is_at(p, KN_MPI_FORTRAN_ARGVS_NULL))
#define KN_F08_AUTOMATIC kn_common_blocks[KN_MPI_FORTRAN_BUFFER_AUTOMATIC][KN_ONE_UNDERSCORE]

#endif

/* Each gives what C has for the same argument. */
void *kn_f_buffer(void *buffer);
void *kn_f_attachment(void *buffer);
int *kn_f_weights(int *weights);
KN_Status *kn_f_status(void *status);

/* The other way, for the address at `result`. */
void kn_f_detached(void *result);
