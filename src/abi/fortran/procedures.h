/* The start of the generated source, with the procedures of the other MPIs' modules. */
#pragma once

#include "abi/fortran/predefined.h"
#include "abi/fortran/sections.h"
#include "abi/fortran/sentinels.h"

#if KN_FOREIGN

KN_F_BODY void refuse(void)
{
    kn_f_fatal("the program called an MPIX_ extension that Koine does not support");
}

KN_F_BODY int equal(const int *first, const int *second)
{
    return *first == *second;
}

KN_F_BODY int unequal(const int *first, const int *second)
{
    return *first != *second;
}

#define KN_SIZEOF(bytes)                                                                           \
    KN_F_BODY void size_##bytes(void *x, int *size, int *ierror)                                   \
    {                                                                                              \
        *size = bytes;                                                                             \
        if (ierror)                                                                                \
            *ierror = MPI_SUCCESS;                                                                 \
    }

KN_SIZEOF(1)
KN_SIZEOF(2)
KN_SIZEOF(4)
KN_SIZEOF(8)
KN_SIZEOF(16)
KN_SIZEOF(32)

#endif
