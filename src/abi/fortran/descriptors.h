/* The array descriptors that gfortran and flang pass for an assumed-rank dummy. */
#pragma once

#include "abi/fortran/fortran.h"

enum { KN_MAX_RANK = 15 };

/* What either says. */
struct kn_array {
    char *base;
    size_t element_bytes;
    int rank;
    /* It has the bounds that only a temporary copy has. */
    bool has_bounds_of_copy;
    struct kn_dimension {
        /* The last extent of an array of assumed size is negative. The stride is in bytes. */
        ptrdiff_t extent, stride;
    } dimensions[KN_MAX_RANK];
};

/* Since version 8. */
struct kn_gfortran_descriptor {
    char *base;
    ptrdiff_t offset;
    size_t element_bytes;
    int version;
    signed char rank, type;
    short attribute;
    /* The bytes that a stride of 1 stands for. */
    ptrdiff_t span;
    struct {
        ptrdiff_t stride, lower, upper;
    } dimensions[];
};

/* Its CFI_cdesc_t. */
struct kn_flang_descriptor {
    char *base;
    size_t element_bytes;
    int version;
    unsigned char rank, type, attribute, flags;
    struct {
        ptrdiff_t lower, extent, stride;
    } dimensions[];
};

/* Whether the program's gfortran passes a variable with bounds from 1, and a copy from 0. */
extern bool kn_gfortran_tells_copies;

/* The span to go by, where that is not the size of an element. */
ptrdiff_t kn_gfortran_span(const struct kn_gfortran_descriptor *array);

KN_INLINE void kn_array_from_gfortran(const struct kn_gfortran_descriptor *from,
                                      struct kn_array *array)
{
    array->base = from->base;
    array->element_bytes = from->element_bytes;
    array->rank = (unsigned char)from->rank;
    array->has_bounds_of_copy = array->rank && kn_gfortran_tells_copies;
    ptrdiff_t span = (ptrdiff_t)from->element_bytes;
    if (array->rank && kn_unlikely(from->span != span))
        span = kn_gfortran_span(from);
    for (int i = 0; i < array->rank; i++) {
        array->dimensions[i].extent = from->dimensions[i].upper - from->dimensions[i].lower + 1;
        array->dimensions[i].stride = from->dimensions[i].stride * span;
        array->has_bounds_of_copy &= !from->dimensions[i].lower;
    }
}

KN_INLINE void kn_array_from_flang(const struct kn_flang_descriptor *from, struct kn_array *array)
{
    array->base = from->base;
    array->element_bytes = from->element_bytes;
    array->rank = from->rank;
    array->has_bounds_of_copy = false;
    for (int i = 0; i < array->rank; i++)
        array->dimensions[i] =
            (struct kn_dimension){from->dimensions[i].extent, from->dimensions[i].stride};
}

/* No type has the code 0 in flang, and that byte is part of gfortran's size of an element, where it
 * counts terabytes. */
KN_INLINE void kn_array_from(const void *descriptor, struct kn_array *array)
{
    if (((const struct kn_flang_descriptor *)descriptor)->type)
        kn_array_from_flang(descriptor, array);
    else
        kn_array_from_gfortran(descriptor, array);
}
