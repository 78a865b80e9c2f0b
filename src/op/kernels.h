/* The loops that apply a predefined operation to arrays of numbers. */
#pragma once

#include "op/op.h"

enum kn_number {
    KN_I8,
    KN_I16,
    KN_I32,
    KN_I64,
    KN_I128,
    KN_U8,
    KN_U16,
    KN_U32,
    KN_U64,
    KN_U128,
    KN_BF16,
    KN_F16,
    KN_F32,
    KN_F64,
    KN_F128,
    KN_EXTENDED,
    KN_NUMBERS
};

/* Of a predefined type that is no pair; for a complex one, of its parts. */
enum kn_number kn_number_of(const struct kn_type *scalar);

typedef kn_kernel *const kn_kernel_table[KN_NUMBERS][KN_OP_BXOR + 1];

/* Whole vectors of 64, 32 and 16 bytes. Numbers that no vector instruction handles have NULL. */
extern kn_kernel_table kn_kernels_avx512, kn_kernels_avx2, kn_kernels_portable;
/* The same numbers, one at a time. */
extern kn_kernel_table kn_kernels_single;
/* The other numbers. */
extern kn_kernel_table kn_kernels_rare;

/* One half-precision number. Older compilers have no such type. */
float kn_load_F16(const char *from);
void kn_store_F16(char *to, float number);

extern kn_kernel *const kn_complex_products[KN_NUMBERS];

/* Is negative, zero or positive as `a` is below, equal to or above `b`; zero if either is a NaN. */
typedef int kn_comparison(const char *a, const char *b);
extern kn_comparison *const kn_comparisons[KN_NUMBERS];

/* Fills in the kn_checked_type of an operation that applies to the type, if a kernel fits. */
void kn_op_note_checked(const struct kn_op *op, const struct kn_type *type);
