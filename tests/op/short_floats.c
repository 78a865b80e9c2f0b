/* Half precision and bfloat16 against arithmetic in double, rounded by a search of all their
 * values. The argument says how many right operands each of the 65,536 left ones meets. */
#include <fenv.h>
#include <math.h>

#include "datatype/model.h"

enum { NUMBERS = 1 << 16, SIGN = 0x8000, SUM = 0, PROD, MIN, MAX, OPS };
static const MPI_Op ops[OPS] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX};

struct format {
    MPI_Datatype type;
    int fraction_bits, bias, infinity;
    /* Of each magnitude; for infinity, the power of two that it stands in place of. */
    double values[SIGN];
};

static void list_values(struct format *format)
{
    const int one = 1 << format->fraction_bits;
    for (int bits = 0; bits <= format->infinity; bits++) {
        const int exponent = bits / one;
        format->values[bits] = ldexp(bits % one + (exponent ? one : 0),
                                     (exponent ?: 1) - format->bias - format->fraction_bits);
    }
}

static double value_of(const struct format *format, int bits)
{
    const int magnitude = bits & ~SIGN;
    const double value = magnitude > format->infinity    ? NAN
                         : magnitude == format->infinity ? INFINITY
                                                         : format->values[magnitude];
    return bits & SIGN ? -value : value;
}

static int rounded(const struct format *format, double value, int mode)
{
    const int sign = signbit(value) ? SIGN : 0;
    const double magnitude = fabs(value);
    if (isinf(value))
        return sign | format->infinity;
    int below = 0;
    for (int step = SIGN / 2; step; step /= 2)
        if (below + step < format->infinity && format->values[below + step] <= magnitude)
            below += step;
    const double middle = (format->values[below] + format->values[below + 1]) / 2;
    const bool goes_up =
        mode == FE_TONEAREST
            ? magnitude > middle || (magnitude == middle && below % 2)
            : mode == (sign ? FE_DOWNWARD : FE_UPWARD) && magnitude > format->values[below];
    return sign | (below + goes_up);
}

static bool is_right(const struct format *format, int op, int mode, int left, int right, int found)
{
    const double a = value_of(format, left), b = value_of(format, right);
    if (op >= MIN)
        return found == (isnan(b) || (op == MIN ? b < a : b > a) ? right : left);
    const double exact = op == SUM ? a + b : a * b;
    return isnan(exact) ? isnan(value_of(format, found)) : found == rounded(format, exact, mode);
}

/* Counts of 1 and 8 reach the narrower kernels, which must give the same bits, even in a NaN. */
static void check_operation(uint64_t *seed, const struct format *format, int op, int mode)
{
    static uint16_t left[NUMBERS], right[NUMBERS], results[3][NUMBERS];
    const int odd[] = {0, 1, format->infinity - 1, format->infinity, format->infinity + 1};
    for (int i = 0; i < NUMBERS; i++) {
        const int choices[] = {random_below(seed, NUMBERS), odd[random_below(seed, LENGTH(odd))],
                               i + random_below(seed, 4096), i};
        left[i] = (uint16_t)i;
        right[i] = (uint16_t)(choices[random_below(seed, 4)] ^ random_below(seed, 2) * SIGN);
    }
    fesetround(mode);
    const int counts[] = {NUMBERS, 8, 1};
    for (int k = 0; k < LENGTH(counts); k++) {
        memcpy(results[k], right, sizeof right);
        for (int i = 0; i < NUMBERS; i += counts[k])
            MPI_Reduce_local(left + i, results[k] + i, counts[k], format->type, ops[op]);
    }
    for (int i = 0; i < NUMBERS; i++)
        CHECK_THAT(is_right(format, op, mode, i, right[i], results[0][i]) &&
                       results[0][i] == results[1][i] && results[0][i] == results[2][i],
                   "operation %d of %#x and %#x, with %d bits and mode %d, gave %#x, %#x and %#x",
                   op, i, right[i], format->fraction_bits, mode, results[0][i], results[1][i],
                   results[2][i]);
    fesetround(FE_TONEAREST);
}

static void check_complex_product(const struct format *half)
{
    uint16_t numbers[6];
    const double values[] = {1.5, -2, 3, 0.25, 5, -5.625};
    for (int i = 0; i < LENGTH(values); i++)
        numbers[i] = (uint16_t)rounded(half, values[i], FE_TONEAREST);
    MPI_Reduce_local(numbers, numbers + 2, 1, MPI_COMPLEX4, MPI_PROD);
    CHECK(numbers[2] == numbers[4] && numbers[3] == numbers[5]);
}

static void check_communication(const struct format *format)
{
    enum { MOST = 20001 };
    static uint16_t numbers[MOST];
    const int size = world_size();
    for (int count = 1; count <= MOST; count += MOST / 2) {
        for (int i = 0; i < count; i++)
            numbers[i] = (uint16_t)rounded(format, i % 7 + 0.5, FE_TONEAREST);
        MPI_Allreduce(MPI_IN_PLACE, numbers, count, format->type, MPI_SUM, MPI_COMM_WORLD);
        for (int i = 0; i < count; i++)
            CHECK(value_of(format, numbers[i]) == (i % 7 + 0.5) * size);
    }
    uint16_t *total, half = (uint16_t)rounded(format, 0.5, FE_TONEAREST);
    MPI_Win win;
    MPI_Win_allocate(2, 2, MPI_INFO_NULL, MPI_COMM_WORLD, &total, &win);
    *total = 0;
    MPI_Win_fence(0, win);
    MPI_Accumulate(&half, 1, format->type, 0, 0, 1, format->type, MPI_SUM, win);
    MPI_Win_fence(0, win);
    CHECK(value_of(format, *total) == (world_rank() ? 0 : 0.5 * size));
    MPI_Win_free(&win);
}

int main(int argc, char **argv)
{
    static struct format half = {MPI_REAL2, 10, 15, 0x7c00, {0}};
    static struct format bfloat = {MPIX_BFLOAT16, 7, 127, 0x7f80, {0}};
    MPI_Init(NULL, NULL);
    list_values(&half);
    list_values(&bfloat);
    uint64_t seed = 1 + world_rank();
    for (int round = argc > 1 ? atoi(argv[1]) : 1; round > 0; round--)
        for (int op = SUM; op < OPS; op++) {
            check_operation(&seed, &half, op, FE_TONEAREST);
            check_operation(&seed, &bfloat, op, FE_TONEAREST);
            const int modes[] = {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
            for (int i = 0; i < LENGTH(modes) && op <= PROD; i++)
                check_operation(&seed, &half, op, modes[i]);
        }
    check_complex_product(&half);
    half.type = MPIX_C_FLOAT16;
    check_communication(&half);
    check_communication(&bfloat);
    MPI_Finalize();
}
