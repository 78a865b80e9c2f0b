/* The buffers of mpi_f08, which come as array descriptors. A section such as a(1:n:2) is not
 * contiguous, but MPI treats it as if it were. */
#pragma once

#include "abi/fortran/fortran.h"

/* Each function that takes `call` is for an address that is used after the call has returned, and
 * so refuses a temporary copy. This one is for a call that needs no more than the address. */
void *kn_section_base(const void *descriptor, const char *call);

/* For one that cannot use a section that is not contiguous. */
void *kn_section_whole(const void *descriptor, const char *call);

/* For one that is over when it returns, or when its request completes: the array itself, or else a
 * contiguous copy of it, which joins the list. */
struct kn_section_copy;
enum kn_buffer_use { KN_READ_NOW, KN_READ_LATER, KN_WRITTEN };
void *kn_section_copy_of(const void *descriptor, enum kn_buffer_use use,
                         struct kn_section_copy **list);

/* Carries what the call wrote into the arrays, and frees the copies; with a request, in due time.
 */
void kn_section_copies_finish(struct kn_section_copy *list, const int *request);

/* For one that ends at some other time, as one-sided calls do: the same elements, as a datatype. */
struct kn_elements {
    void *base;
    MPI_Count count;
    int datatype;
    bool is_new;
};

struct kn_elements kn_section_elements(const void *descriptor, MPI_Count count, int datatype,
                                       const char *call);
void kn_elements_release(const struct kn_elements *layout);
