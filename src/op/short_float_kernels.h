/* The kernels for half precision and bfloat16, as a part of vector_kernels.h. A sum or product is
 * computed in float and then narrowed, which rounds it correctly: a float has more than twice their
 * digits. Each 32-bit lane holds two numbers, which are widened in turn, so nothing is shuffled. */

typedef uint32_t lanes __attribute__((vector_size(WIDTH(uint32_t))));
typedef float floats __attribute__((vector_size(WIDTH(float))));

#define SIGN 0x80000000U
#define EXPONENT(power) ((127U + (power)) << 23)
#define CHOOSE(mask, yes, no) (((lanes)(mask) & (yes)) | (~(lanes)(mask) & (no)))

/* These four have the short number in the upper 16 bits of a lane, and ignore the others. */
TARGET KN_INLINE floats widen_BF16(lanes number)
{
    return (floats)(number & 0xffff0000);
}

/* To nearest in any rounding mode, like the processors that have this format. */
TARGET KN_INLINE lanes narrow_BF16(floats number)
{
    return (lanes)number + 0x7fff + ((lanes)number >> 16 & 1);
}

TARGET KN_INLINE floats widen_F16(lanes number)
{
    const lanes magnitude = (number & 0x7fff0000) >> 3, exponent = number & 0x7c000000;
    const lanes normal =
        magnitude + CHOOSE(exponent == 0x7c000000, 2 * EXPONENT(-15), EXPONENT(-15));
    const floats subnormal = (floats)((magnitude & 0x7fffff) | EXPONENT(-14)) - 0x1p-14F;
    return (floats)(CHOOSE(exponent == 0, (lanes)subnormal & ~SIGN, normal) | (number & SIGN));
}

/* Float arithmetic does the rounding, which so follows the thread's mode. The first step overflows
 * where half precision would, and the sum keeps only as many digits as that has. */
TARGET KN_INLINE lanes narrow_F16(floats number)
{
    const floats limited = number * 0x1p112F * 0x1p-112F;
    const lanes sign = (lanes)number & SIGN, own = (lanes)limited & EXPONENT(128);
    const lanes special = (lanes)(own == EXPONENT(128));
    const lanes exponent = CHOOSE(special | (lanes)(own < EXPONENT(-14)), EXPONENT(-14), own);
    const lanes large = (exponent + (13 << 23)) | sign;
    const lanes digits = (lanes)(limited + (floats)large) - large;
    const lanes finite = ((exponent - EXPONENT(-14)) << 3) + (digits << 16);
    return CHOOSE(special, (lanes)limited << 3 & ~SIGN, finite) | sign;
}

/* As in REALS, a NaN on the left is both operands. */
#define COMPUTE(a, operator, b) ((a) operator(floats) CHOOSE((a) != (a), (lanes)(a), (lanes)(b)))

#define IN_LANES(name, format, operator)                                                           \
    TARGET static void name(const char *left, const char *right, char *out, size_t bytes)          \
    {                                                                                              \
        for (size_t i = 0; i < bytes; i += WIDTH(uint16_t)) {                                      \
            lanes a = {0}, b = {0};                                                                \
            memcpy(&a, left + i, WIDTH(uint16_t));                                                 \
            memcpy(&b, right + i, WIDTH(uint16_t));                                                \
            const floats a0 = widen_##format(a << 16), b0 = widen_##format(b << 16);               \
            const floats a1 = widen_##format(a), b1 = widen_##format(b);                           \
            a = narrow_##format(COMPUTE(a0, operator, b0)) >> 16 |                                 \
                (narrow_##format(COMPUTE(a1, operator, b1)) & 0xffff0000);                         \
            memcpy(out + i, &a, WIDTH(uint16_t));                                                  \
        }                                                                                          \
    }

IN_LANES(sum_BF16, BF16, +)
IN_LANES(prod_BF16, BF16, *)

/* A table whose processor converts half precision defines LOAD_F16 and STORE_F16. */
#ifdef LOAD_F16
#define CONVERTING(name, operator)                                                                 \
    TARGET static void name(const char *left, const char *right, char *out, size_t bytes)          \
    {                                                                                              \
        for (size_t i = 0; i < bytes; i += sizeof(floats) / 2) {                                   \
            const floats a = LOAD_F16((const void *)(left + i));                                   \
            const floats b = LOAD_F16((const void *)(right + i));                                  \
            STORE_F16((void *)(out + i), COMPUTE(a, operator, b));                                 \
        }                                                                                          \
    }
CONVERTING(sum_F16, +)
CONVERTING(prod_F16, *)
#else
IN_LANES(sum_F16, F16, +)
IN_LANES(prod_F16, F16, *)
#endif

/* Comparing needs no conversion: as an integer, a magnitude has the order of its number. */
#define SIGNED(x) ((((x)&0x7fff) ^ ((x) >> 15)) - ((x) >> 15))
#define WINS(order, infinity)                                                                      \
    (((b & 0x7fff) > (infinity)) | (((a & 0x7fff) <= (infinity)) & (SIGNED(b) order SIGNED(a))))
#define SHORT_ORDERED(format, infinity)                                                            \
    KERNEL(min_##format, int16_t, SELECT(WINS(<, infinity), b, a))                                 \
    KERNEL(max_##format, int16_t, SELECT(WINS(>, infinity), b, a))

SHORT_ORDERED(F16, 0x7c00)
SHORT_ORDERED(BF16, 0x7f80)
