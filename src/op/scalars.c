/* Kernels that have one form only, whatever the processor and the count. */
#include "datatype/external32.h"
#include "op/kernels.h"

typedef __int128 int128;
typedef unsigned __int128 uint128;

#define EACH_RARE_REAL(X) X(F128, kn_quad) X(EXTENDED, long double)
#define EACH_REAL(X) X(F32, float) X(F64, double) EACH_RARE_REAL(X)
/* clang-format off */
#define EACH_INTEGER(X) \
    X(I8, int8_t) X(I16, int16_t) X(I32, int32_t) X(I64, int64_t) X(I128, int128) \
    X(U8, uint8_t) X(U16, uint16_t) X(U32, uint32_t) X(U64, uint64_t) X(U128, uint128)
/* clang-format on */

/* A store through this leaves the padding of a long double alone. */
#define UNALIGNED(type) typedef type number __attribute__((aligned(1), may_alias))

#define KERNEL(name, type, expression)                                                             \
    static void name(const char *left, const char *right, char *out, size_t bytes)                 \
    {                                                                                              \
        UNALIGNED(type);                                                                           \
        for (size_t i = 0; i < bytes / sizeof(type); i++) {                                        \
            type a = ((const number *)left)[i], b = ((const number *)right)[i];                    \
            ((number *)out)[i] = (expression);                                                     \
        }                                                                                          \
    }

KERNEL(sum_128, uint128, a + b)
KERNEL(prod_128, uint128, (a) * (b))
KERNEL(min_128, int128, b < a ? b : a)
KERNEL(max_128, int128, b > a ? b : a)
KERNEL(land_128, uint128, (a) && (b))
KERNEL(lor_128, uint128, a || b)
KERNEL(lxor_128, uint128, !a != !b)
KERNEL(band_128, uint128, (a) & (b))
KERNEL(bor_128, uint128, a | b)
KERNEL(bxor_128, uint128, a ^ b)

#define REAL_KERNELS(name, type)                                                                   \
    KERNEL(sum_##name, type, a + b)                                                                \
    KERNEL(prod_##name, type, (a) * (b))                                                           \
    KERNEL(min_##name, type, b < a || b != b ? b : a)                                              \
    KERNEL(max_##name, type, b > a || b != b ? b : a)
EACH_RARE_REAL(REAL_KERNELS)

#define REAL_ROW(name, type) [KN_##name] = {sum_##name, prod_##name, min_##name, max_##name},
kn_kernel_table kn_kernels_rare = {[KN_I128] = {sum_128, prod_128, min_128, max_128, land_128,
                                                lor_128, lxor_128, band_128, bor_128, bxor_128},
                                   [KN_U128] = {[KN_OP_LAND] = land_128, lor_128, lxor_128},
                                   EACH_RARE_REAL(REAL_ROW)};

#define COMPLEX_PRODUCT(name, type)                                                                \
    static void complex_##name(const char *left, const char *right, char *out, size_t bytes)       \
    {                                                                                              \
        UNALIGNED(type);                                                                           \
        const number *a = (const number *)left, *b = (const number *)right;                        \
        for (size_t i = 0; i < bytes / sizeof(type); i += 2) {                                     \
            type real = a[i] * b[i] - a[i + 1] * b[i + 1];                                         \
            type imaginary = a[i] * b[i + 1] + a[i + 1] * b[i];                                    \
            ((number *)out)[i] = real;                                                             \
            ((number *)out)[i + 1] = imaginary;                                                    \
        }                                                                                          \
    }
EACH_REAL(COMPLEX_PRODUCT)

static void complex_F16(const char *left, const char *right, char *out, size_t bytes)
{
    for (size_t i = 0; i < bytes; i += 4) {
        const float a = kn_load_F16(left + i), b = kn_load_F16(left + i + 2);
        const float c = kn_load_F16(right + i), d = kn_load_F16(right + i + 2);
        kn_store_F16(out + i, a * c - b * d);
        kn_store_F16(out + i + 2, a * d + b * c);
    }
}

#define COMPLEX_ROW(name, type) [KN_##name] = complex_##name,
kn_kernel *const kn_complex_products[KN_NUMBERS] = {[KN_F16] = complex_F16, EACH_REAL(COMPLEX_ROW)};

#define COMPARISON(name, type)                                                                     \
    static int compare_##name(const char *a, const char *b)                                        \
    {                                                                                              \
        UNALIGNED(type);                                                                           \
        type x = *(const number *)a, y = *(const number *)b;                                       \
        return (x > y) - (x < y);                                                                  \
    }
EACH_INTEGER(COMPARISON)
EACH_REAL(COMPARISON)

#define COMPARISON_ROW(name, type) [KN_##name] = compare_##name,
kn_comparison *const kn_comparisons[KN_NUMBERS] = {EACH_INTEGER(COMPARISON_ROW)
                                                       EACH_REAL(COMPARISON_ROW)};
