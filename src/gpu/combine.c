#include "gpu/combine.h"

#include "gpu/kernels.h"
#include "op/float_modes.h"

struct combination {
    struct kn_kernel_recipe recipe;
    const struct kn_op *op;
    const struct kn_type *type;
    enum kn_number number;
    /* Of one number. A complex sum is that of its parts. */
    size_t size;
};

static bool is_real(const struct combination *what)
{
    return what->number >= KN_BF16;
}

static int launch(const struct kn_gpu_stream *stream, void *kernel, const struct combination *what,
                  const void *left, const void *right, void *out, size_t bytes)
{
    const struct kn_float_habits habits = kn_float_habits();
    const uint64_t least_normal = UINT64_C(1) << (what->size == 4 ? 23 : 52);
    uint64_t count = bytes / what->size;
    uint64_t least_in = habits.flushes_operands ? least_normal : 0;
    uint64_t least_out = habits.flushes_results ? least_normal : 0;
    return kn_gpu_launch(stream, kernel, count,
                         (void *[]){&left, &right, &out, &count, &least_in, &least_out});
}

static bool write_text(const struct kn_kernel_recipe *recipe, char ptx[KN_PTX_BYTES],
                       struct kn_reason *subject)
{
    const struct combination *what = (const struct combination *)recipe;
    kn_decline(subject, "%s of %s", what->op->object.default_name, kn_type_label(what->type));
    return kn_ptx_combine(ptx, what->number, what->op->operation);
}

/* Every pair of these comes first. As reals they are zeros, the least and greatest numbers that are
 * subnormal and normal, infinities, and NaNs of both kinds. */
static void put_edge_cases(char *left, char *right, size_t size)
{
    const int fraction = size == 8 ? 52 : size == 4 ? 23 : 3;
    const uint64_t sign = UINT64_C(1) << (8 * size - 1), normal = UINT64_C(1) << fraction;
    const uint64_t magnitudes[] = {
        0, 1, normal - 1, normal, sign - normal - 1, sign - normal, sign - normal + 1, sign - 1};
    enum { CASES = 2 * KN_LENGTH(magnitudes) };
    for (size_t i = 0; i < CASES * CASES; i++) {
        const uint64_t a = magnitudes[i / CASES / 2] | (i / CASES % 2 ? sign : 0);
        const uint64_t b = magnitudes[i % CASES / 2] | (i % 2 ? sign : 0);
        memcpy(left + i * size, &a, size);
        memcpy(right + i * size, &b, size);
    }
}

static int prove(const struct kn_kernel_recipe *recipe, struct kn_gpu_stream *stream, void *kernel)
{
    const struct combination *what = (const struct combination *)recipe;
    const size_t bytes = 700 * what->size;
    char *device = stream->scratch->memory, *left = kn_gpu_stream_allocate(stream, 4 * bytes);
    char *right = left + bytes, *found = right + bytes, *expected = found + bytes;
    kn_fill_known(left, 3 * bytes, recipe->key);
    put_edge_cases(left, right, what->size);
    KN_TRY(kn_gpu_copy_now(stream, device, left, 3 * bytes));
    KN_TRY(launch(stream, kernel, what, device, device + bytes, device + 2 * bytes, bytes));
    KN_TRY(kn_gpu_copy_now(stream, found, device + 2 * bytes, bytes));
    /* The program may trap on such operands. */
    const struct kn_float_exceptions exceptions = kn_float_exceptions_hold();
    kn_kernels_single[what->number][what->op->operation](left, right, expected, bytes);
    kn_float_exceptions_restore(exceptions);
    return memcmp(found, expected, bytes) == 0
               ? MPI_SUCCESS
               : kn_fail(MPI_ERR_OTHER, "the kernel gave a wrong result on known data");
}

/* Near underflow, whether a product is flushed depends on the processor. */
static bool suits_modes(const struct combination *what)
{
    const struct kn_float_habits habits = kn_float_habits();
    return !is_real(what) || (habits.is_otherwise_default &&
                              !(what->op->operation == KN_OP_PROD && habits.flushes_results));
}

static void *kernel_for(struct kn_gpu *gpu, const struct kn_op *op, const struct kn_type *type,
                        struct combination *what)
{
    if (op->operation > KN_OP_BXOR || type != type->basic || type->family == KN_PAIR ||
        (type->family == KN_COMPLEX && op->operation != KN_OP_SUM))
        return NULL;
    const enum kn_number number = kn_number_of(type);
    const uint64_t key = (uint64_t)(number + 1) << 16 | (uint64_t)op->operation << 8;
    *what =
        (struct combination){{key, write_text, prove}, op, type, number, (size_t)type->alignment};
    return suits_modes(what) ? kn_gpu_kernel(gpu, &what->recipe) : NULL;
}

bool kn_gpu_can_combine(struct kn_gpu *gpu, const struct kn_op *op, const struct kn_type *type)
{
    return kernel_for(gpu, op, type, &(struct combination){0});
}

/* Each buffer is of any kind. `out` is `left`, `right` or neither. */
static int combine_on_host(const struct kn_op *op, struct kn_type *type, MPI_Count count,
                           const void *left, const void *right, void *out)
{
    KN_HOST_COPY(first);
    KN_HOST_COPY(second);
    KN_HOST_COPY(result);
    KN_TRY(kn_host_copy_create(&first, left, count, type, true));
    KN_TRY(kn_host_copy_create(&second, right, count, type, true));
    if (out != left && out != right)
        KN_TRY(kn_host_copy_create(&result, out, count, type, false));
    const struct kn_host_copy *kept = out == right ? &second : out == left ? &first : &result;
    kn_op_combine(op, type, count, first.buffer, second.buffer, kept->buffer);
    return kn_host_copy_store(kept, kept->data.bytes);
}

int kn_gpu_combine(const struct kn_op *op, struct kn_type *type, MPI_Count count, const void *left,
                   const void *right, void *out)
{
    struct kn_type *host = kn_gpu_type_of(type)->host;
    struct combination what;
    struct kn_gpu_stream *stream;
    void *kernel =
        kn_gpu_type_of(type)->allows_kernels ? kernel_for(type->gpu, op, host, &what) : NULL;
    if (!kernel || ((uintptr_t)left | (uintptr_t)right | (uintptr_t)out) % what.size)
        return combine_on_host(op, host, count, left, right, out);
    KN_TRY(kn_gpu_stream_take(type->gpu, &stream));
    return kn_gpu_stream_finish(
        stream, launch(stream, kernel, &what, left, right, out, (size_t)(count * host->size)));
}

int kn_gpu_reduce_local(const void *in, void *inout, MPI_Count count, struct kn_type *type,
                        const struct kn_op *op)
{
    KN_USER_DATA(left, in, count, type);
    KN_USER_DATA(right, inout, count, type);
    struct kn_gpu *gpu = kn_data_gpu(&left);
    if (!gpu && !kn_data_gpu(&right)) {
        kn_op_combine(op, type, count, in, inout, inout);
        return MPI_SUCCESS;
    }
    if (gpu != kn_data_gpu(&right) || !kn_data_allows_kernels(&left) ||
        !kn_data_allows_kernels(&right))
        return combine_on_host(op, type, count, in, inout, inout);
    struct kn_type *on_gpu = kn_gpu_type_create(gpu, type, true);
    const int rc = kn_gpu_combine(op, on_gpu, count, in, inout, inout);
    kn_release(on_gpu);
    return rc;
}
