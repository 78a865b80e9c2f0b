/* The library for programs whose default integers and logicals have 8 bytes. It has the names of
 * the usual Fortran library, and goes before it. Each procedure calls that library's, in the
 * large-count form if there is one, so that counts and displacements pass as they are.
 *
 * Any other scalar is passed by its own address, where its low half is, and a result then has its
 * sign extended. Other arrays are copied. */
#pragma once

#include "abi/fortran/predefined.h"
#include "abi/fortran/sentinels.h"

/* The copies of one call's arrays. */
struct kn_wide_call {
    const char *name;
    int array_count, used;
    struct kn_wide_array {
        int64_t *wide;
        int *narrow;
        size_t length;
        bool is_written, is_allocated;
    } arrays[6];
    int few[256];
};

void kn_wide_start(struct kn_wide_call *call, const char *name);
/* Writes the copies back and frees them. `ierror` may be NULL. */
void kn_wide_finish(struct kn_wide_call *call, int64_t *ierror);

/* Ends the job unless the argument `name` fits in 4 bytes. */
void kn_wide_check(const struct kn_wide_call *call, int64_t value, const char *name);
/* For an argument that may not be significant: a value that does not fit becomes an invalid one. */
void *kn_wide_or_invalid(int64_t *number);
void kn_wide_extend(int64_t *result);

/* Each gives a copy, or a special variable itself. With a `name`, the values are checked. */
void *kn_wide_array(struct kn_wide_call *call, int64_t *array, int64_t length, const char *name,
                    bool is_written);
void *kn_wide_statuses(struct kn_wide_call *call, int64_t *statuses, int64_t count,
                       bool is_written);

bool kn_wide_fits(const int64_t *numbers, int64_t length);
int64_t kn_wide_sum(const int64_t *numbers, int64_t length);
/* 0 if it is not Cartesian. */
int kn_wide_dimensions(int64_t comm);
