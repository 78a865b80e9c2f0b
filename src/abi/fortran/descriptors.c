#include "abi/fortran/descriptors.h"

#include <stdatomic.h>
#include <stdio.h>

enum { LARGEST_LIKELY_SPAN = 4096 };

/* The span differs from the size of an element for a pointer to such as a(:)%x. But versions other
 * than 12 also leave it unset in an array that an assignment such as a = reshape(...) allocates,
 * which is far more common. They ignore it too when they pass a pointer for an assumed shape. */
ptrdiff_t kn_gfortran_span(const struct kn_gfortran_descriptor *array)
{
    ptrdiff_t bytes = (ptrdiff_t)array->element_bytes, span = array->span;
    bool is_likely = span > bytes && span <= LARGEST_LIKELY_SPAN;
    if (koine_gfortran == 12 || (is_likely && !koine_gfortran))
        return span;
    static atomic_flag has_warned = ATOMIC_FLAG_INIT;
    if (is_likely && !atomic_flag_test_and_set_explicit(&has_warned, memory_order_relaxed))
        fprintf(stderr,
                "koine: if a buffer of mpi_f08 is a pointer to a part of each element, such as "
                "p => a(:)%%x, the wrong bytes are used; gfortran %d does not describe one "
                "reliably. Otherwise ignore this\n",
                (int)koine_gfortran);
    return bytes;
}
