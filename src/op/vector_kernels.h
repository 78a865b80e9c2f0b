/* One table of kernels. The file that includes this defines its name TABLE, the function attribute
 * TARGET, and WIDTH(type), the bytes in a vector. The same expressions serve every width, so every
 * width gives the same bits. */
#include "op/kernels.h"

#define KERNEL(name, type, expression)                                                             \
    TARGET static void name(const char *left, const char *right, char *out, size_t bytes)          \
    {                                                                                              \
        typedef type vector __attribute__((vector_size(WIDTH(type))));                             \
        for (size_t i = 0; i < bytes; i += sizeof(vector)) {                                       \
            vector a, b;                                                                           \
            memcpy(&a, left + i, sizeof a);                                                        \
            memcpy(&b, right + i, sizeof b);                                                       \
            a = (vector)(expression);                                                              \
            memcpy(out + i, &a, sizeof a);                                                         \
        }                                                                                          \
    }

#define SELECT(mask, yes, no)                                                                      \
    ((vector)(((mask) & (__typeof__(mask))(yes)) | (~(mask) & (__typeof__(mask))(no))))

#define ORDERED(name, type)                                                                        \
    KERNEL(min_##name, type, SELECT(b < a, b, a))                                                  \
    KERNEL(max_##name, type, SELECT(b > a, b, a))

/* Unsigned arithmetic wraps, and gives the bits of the signed result too. */
#define INTEGERS(bits)                                                                             \
    KERNEL(sum_##bits, uint##bits##_t, a + b)                                                      \
    KERNEL(prod_##bits, uint##bits##_t, (a) * (b))                                                 \
    KERNEL(land_##bits, uint##bits##_t, -((a != 0) & (b != 0)))                                    \
    KERNEL(lor_##bits, uint##bits##_t, -((a | b) != 0))                                            \
    KERNEL(lxor_##bits, uint##bits##_t, -((a != 0) ^ (b != 0)))                                    \
    ORDERED(I##bits, int##bits##_t)                                                                \
    ORDERED(U##bits, uint##bits##_t)

/* Of two NaNs a processor returns the first, and a compiler may swap them; so where the left is a
 * NaN it is both operands. A NaN also wins a comparison, on whichever side it is. */
#define REALS(name, type)                                                                          \
    KERNEL(sum_##name, type, a + SELECT(a != a, a, b))                                             \
    KERNEL(prod_##name, type, (a)*SELECT(a != a, a, b))                                            \
    KERNEL(min_##name, type, SELECT(b != b, b, SELECT(b < a, b, a)))                               \
    KERNEL(max_##name, type, SELECT(b != b, b, SELECT(b > a, b, a)))

INTEGERS(8)
INTEGERS(16)
INTEGERS(32)
INTEGERS(64)
REALS(F32, float)
REALS(F64, double)
KERNEL(band, uint8_t, (a) & (b))
KERNEL(bor, uint8_t, a | b)
KERNEL(bxor, uint8_t, a ^ b)

#include "op/short_float_kernels.h"

#define INTEGER_ROW(sign, bits)                                                                    \
    [KN_##sign##bits] = {sum_##bits,  prod_##bits, min_##sign##bits, max_##sign##bits,             \
                         land_##bits, lor_##bits,  lxor_##bits,      band,                         \
                         bor,         bxor}

kn_kernel_table TABLE = {
    INTEGER_ROW(I, 8),
    INTEGER_ROW(I, 16),
    INTEGER_ROW(I, 32),
    INTEGER_ROW(I, 64),
    INTEGER_ROW(U, 8),
    INTEGER_ROW(U, 16),
    INTEGER_ROW(U, 32),
    INTEGER_ROW(U, 64),
    [KN_BF16] = {sum_BF16, prod_BF16, min_BF16, max_BF16},
    [KN_F16] = {sum_F16, prod_F16, min_F16, max_F16},
    [KN_F32] = {sum_F32, prod_F32, min_F32, max_F32},
    [KN_F64] = {sum_F64, prod_F64, min_F64, max_F64},
};
