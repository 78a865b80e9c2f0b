/* For the code that the front ends of MPICH's and Open MPI's ABI share. */
#pragma once

#include "base/error.h"
#include "front_end_api.h"

/* Declares a wrapper of overrides.h. */
#define KN_OVERRIDE(name) __typeof__(kn_##name) kn_foreign_##name

/* The C++ library sets this to a function that throws MPI::Exception. */
KN_EXPORT extern void (*KOINE_throw)(int code);

/* Copies as much of `text` as fits `room` bytes, and returns that length. */
int kn_cut_string(char *to, int room, const char *text);

/* MPI_Cart_coords, for at most the first `wanted` dimensions. */
int kn_leading_coords(struct kn_comm *comm, int rank, int wanted, int coords[]);

/* MPI_COMM_DUP_FN and its kin. */
KN_INLINE int kn_copy_value(void *value, void *copy, int *flag)
{
    memcpy(copy, &value, sizeof value);
    *flag = 1;
    return MPI_SUCCESS;
}
