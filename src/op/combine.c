/* Applying an operation to buffers of any datatype. */
#include "base/features.h"
#include "op/kernels.h"

enum { BATCH_BYTES = 4096 };

enum kn_number kn_number_of(const struct kn_type *scalar)
{
    /* A complex number is aligned like its two parts. */
    int log_size = __builtin_ctz(scalar->alignment);
    switch (scalar->format) {
    case KN_SIGNED:
        return KN_I8 + log_size;
    case KN_UNSIGNED:
        return KN_U8 + log_size;
    case KN_IEEE:
        return KN_F16 + log_size - 1;
    case KN_BFLOAT:
        return KN_BF16;
    default:
        return KN_EXTENDED;
    }
}

void kn_op_note_checked(const struct kn_op *op, const struct kn_type *type)
{
    if (!kn_object_is_predefined(&type->object) || type->family == KN_PAIR ||
        type->family == KN_COMPLEX)
        return;
    kn_kernel *kernel = kn_kernels_single[kn_number_of(type)][op->operation];
    if (!kernel)
        return;
    struct kn_checked_type *entry = kn_checked_type_entry(op, type);
    atomic_store_explicit(&entry->kernel, kernel, memory_order_relaxed);
    atomic_store_explicit(&entry->type, type, memory_order_release);
}

static kn_kernel *widest_kernel(enum kn_number number, enum kn_operation operation)
{
#if defined(__x86_64__)
    if (kn_processor_has(KN_AVX512))
        return kn_kernels_avx512[number][operation];
    if (kn_processor_has(KN_AVX2))
        return kn_kernels_avx2[number][operation];
#endif
    return kn_kernels_portable[number][operation];
}

/* Each kernel takes the whole vectors that the wider ones have left. */
static KN_NOINLINE size_t combine_vectors(enum kn_number number, enum kn_operation operation,
                                          const char *left, const char *right, char *out,
                                          size_t bytes)
{
    size_t wide = bytes & ~(size_t)63, narrow = bytes & 48;
    if (wide)
        widest_kernel(number, operation)(left, right, out, wide);
    if (narrow)
        kn_kernels_portable[number][operation](left + wide, right + wide, out + wide, narrow);
    return wide + narrow;
}

/* MPI_MINLOC and MPI_MAXLOC, on pairs `step` apart that have their index at `index_at`. */
static void locate(enum kn_operation operation, const struct kn_type *pair, size_t step,
                   size_t index_at, const char *left, const char *right, char *out, size_t count)
{
    const struct kn_type *value = pair->shape.parts[0].type, *index = pair->shape.parts[1].type;
    kn_comparison *compare_values = kn_comparisons[kn_number_of(value)];
    kn_comparison *compare_indices = kn_comparisons[kn_number_of(index)];
    for (; count--; left += step, right += step, out += step) {
        int order = compare_values(right, left) * (operation == KN_OP_MINLOC ? 1 : -1);
        if (!order)
            order = compare_indices(right + index_at, left + index_at);
        const char *winner = order < 0 ? right : left;
        if (winner != out) {
            memcpy(out, winner, value->size);
            memcpy(out + index_at, winner + index_at, index->size);
        }
    }
}

KN_INLINE void combine_packed(enum kn_operation operation, const struct kn_type *basic,
                              const char *left, const char *right, char *out, size_t bytes)
{
    if (kn_unlikely(basic->family == KN_PAIR)) {
        locate(operation, basic, basic->size, basic->shape.parts[0].type->size, left, right, out,
               bytes / basic->size);
        return;
    }
    enum kn_number number = kn_number_of(basic);
    kn_kernel *single = kn_kernels_single[number][operation];
    if (kn_unlikely(basic->family == KN_COMPLEX && operation == KN_OP_PROD)) {
        kn_complex_products[number](left, right, out, bytes);
    } else if (kn_unlikely(!single)) {
        kn_kernels_rare[number][operation](left, right, out, bytes);
    } else {
        size_t done = bytes < 16 ? 0 : combine_vectors(number, operation, left, right, out, bytes);
        if (done < bytes)
            single(left + done, right + done, out + done, bytes - done);
    }
}

/* Over a piece of the streams of `left` and `out`, and the start of `right`'s. */
static KN_NOINLINE void combine_in_batches(enum kn_operation operation, const struct kn_type *basic,
                                           const struct kn_data *left, const struct kn_data *right,
                                           const struct kn_data *out, size_t offset)
{
    char a[BATCH_BYTES], b[BATCH_BYTES];
    size_t batch = BATCH_BYTES - BATCH_BYTES % basic->size;
    for (size_t done = 0; done < right->bytes; done += batch) {
        size_t bytes = KN_MIN(batch, right->bytes - done);
        kn_data_read(left, offset + done, a, bytes);
        kn_data_read(right, done, b, bytes);
        combine_packed(operation, basic, a, b, a, bytes);
        kn_data_write(out, offset + done, a, bytes);
    }
}

static void copy_elements(void *to, const void *from, MPI_Count count, struct kn_type *type)
{
    struct kn_data target = kn_data_of(to, count, type), source = kn_data_of(from, count, type);
    if (to != from)
        kn_data_copy(&target, &source);
}

static KN_NOINLINE void combine_by_user(struct kn_op_callback user, struct kn_type *type,
                                        MPI_Count count, const void *left, const void *right,
                                        void *out)
{
    copy_elements(out, right, count, type);
    user.call(user.function, left, out, count, type);
}

void kn_op_combine_any(const struct kn_op *op, struct kn_type *type, MPI_Count count,
                       const void *left, const void *right, void *out)
{
    if (kn_unlikely(!count || !type->size))
        return;
    if (kn_unlikely(op->operation >= KN_OP_REPLACE)) {
        if (op->operation == KN_OP_USER)
            combine_by_user(op->user, type, count, left, right, out);
        else
            copy_elements(out, op->operation == KN_OP_REPLACE ? right : left, count, type);
        return;
    }
    if (kn_unlikely(type->family == KN_PAIR)) {
        locate(op->operation, type, type->extent, type->shape.parts[1].offset, left, right, out,
               count);
        return;
    }
    struct kn_data a = kn_data_of(left, count, type), b = kn_data_of(right, count, type);
    struct kn_data result = kn_data_of(out, count, type);
    if (kn_likely(!result.type))
        combine_packed(op->operation, type->basic, a.base, b.base, result.base, result.bytes);
    else
        combine_in_batches(op->operation, type->basic, &a, &b, &result, 0);
}

void kn_op_accumulate(const struct kn_op *op, const struct kn_type *basic,
                      const struct kn_data *target, size_t offset, const void *operand,
                      size_t bytes)
{
    struct kn_data right = kn_data_bytes(operand, bytes);
    if (!bytes || op->operation == KN_OP_NO_OP)
        return;
    if (op->operation == KN_OP_REPLACE)
        kn_data_write(target, offset, operand, bytes);
    else if (target->type)
        combine_in_batches(op->operation, basic, target, &right, target, offset);
    else
        combine_packed(op->operation, basic, target->base + offset, operand, target->base + offset,
                       bytes);
}
