/* The procedures that need no call of MPI. The generated source exports them under the names of its
 * ABI, which it can do only for functions of the same file. */
#pragma once

#include "abi/fortran/compiler.h"
#include "abi/fortran/descriptors.h"

#define KN_F_BODY __attribute__((used, noinline)) static

KN_F_BODY void duplicate_aint(void *handle, void *keyval, void *state, MPI_Aint *value,
                              MPI_Aint *copy, kn_integer *flag, kn_integer *ierror)
{
    *copy = *value;
    *flag = (kn_integer)koine_true;
    *ierror = MPI_SUCCESS;
}

KN_F_BODY void duplicate_int(void *handle, void *keyval, void *state, kn_integer *value,
                             kn_integer *copy, kn_integer *flag, kn_integer *ierror)
{
    *copy = *value;
    *flag = (kn_integer)koine_true;
    *ierror = MPI_SUCCESS;
}

KN_F_BODY void copy_nothing(void *handle, void *keyval, void *state, void *value, void *copy,
                            kn_integer *flag, kn_integer *ierror)
{
    *flag = 0;
    *ierror = MPI_SUCCESS;
}

KN_F_BODY void delete_nothing(void *handle, void *keyval, void *value, void *state,
                              kn_integer *ierror)
{
    *ierror = MPI_SUCCESS;
}

/* MPI_CONVERSION_FN_NULL, of which only the address matters. */
KN_F_BODY void convert_nothing(void)
{
}

KN_F_BODY void size_of(const void *x, kn_integer *size, kn_integer *ierror)
{
    struct kn_array array;
    kn_array_from(x, &array);
    *size = (kn_integer)array.element_bytes;
    if (ierror)
        *ierror = MPI_SUCCESS;
}
