/* What differs among compilers. The module koine_conventions defines the variable, and mpifort
 * links it into a program, whose copy then takes the place of the library's. */
#pragma once

#include "abi/fortran/fortran.h"

/* The value of .TRUE., which is -1 for Intel's and NVIDIA's compilers. */
KN_EXPORT extern int64_t koine_true;

/* Turns the truth values that C has stored into the compiler's. */
KN_INLINE void kn_f_truths(int *logicals, int count)
{
    for (int i = 0; i < count; i++)
        if (logicals[i] == 1)
            logicals[i] = (int)koine_true;
}
