#include "abi/fortran/descriptors.h"

#include <stdatomic.h>
#include <stdio.h>

/* mpi_f08 leaves one of these common blocks in each object that gfortran compiles, so they reach
 * the program whatever links it. */
KN_EXPORT __attribute__((weak)) extern char koine_gfortran_before_12_[], koine_gfortran_12_[],
    koine_gfortran_after_12_[];

/* Where a program has several, the first of these counts. It is unknown in a program that another
 * MPI's wrapper built. */
static enum { BEFORE_12, AFTER_12, IS_12, UNKNOWN } version;
bool kn_gfortran_tells_copies;

KN_AT_LOAD void find_version(void)
{
    int builder = KN_FOREIGN ? 0 : KOINE_BUILD_GFORTRAN;
    version = koine_gfortran_before_12_  ? BEFORE_12
              : koine_gfortran_after_12_ ? AFTER_12
              : koine_gfortran_12_       ? IS_12
              : builder > 12             ? AFTER_12
              : builder == 12            ? IS_12
              : builder                  ? BEFORE_12
                                         : UNKNOWN;
    kn_gfortran_tells_copies = version == IS_12 || version == AFTER_12;
}

/* An unset span is mostly 0 or an address, and none of those is below this. */
enum { LOWEST_ADDRESS = 1 << 22 };

/* The span differs from the size of an element for a pointer to such as a(:)%x. But versions other
 * than 12 also leave it unset in an array that an assignment such as a = reshape(...) allocates,
 * which is far more common. They ignore it too when they pass a pointer for an assumed shape. Those
 * versions can read the modules of 12, so even there a span has to be possible. */
ptrdiff_t kn_gfortran_span(const struct kn_gfortran_descriptor *array)
{
    ptrdiff_t bytes = (ptrdiff_t)array->element_bytes, span = array->span;
    if (span < bytes || span > (version == IS_12 ? UINT32_MAX : LOWEST_ADDRESS))
        return bytes;
    if (version == IS_12 || version == UNKNOWN)
        return span;
    static atomic_flag has_warned = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set_explicit(&has_warned, memory_order_relaxed))
        fputs("koine: if a buffer of mpi_f08 is a pointer to a part of each element, such as "
              "p => a(:)%x, the wrong bytes are used; only gfortran 12 describes one reliably. "
              "Otherwise ignore this\n",
              stderr);
    return bytes;
}
