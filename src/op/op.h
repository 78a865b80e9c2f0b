/* Reduction operations. */
#pragma once

#include <stdatomic.h>

#include "datatype/data.h"

enum kn_operation {
    KN_OP_SUM,
    KN_OP_PROD,
    KN_OP_MIN,
    KN_OP_MAX,
    KN_OP_LAND,
    KN_OP_LOR,
    KN_OP_LXOR,
    KN_OP_BAND,
    KN_OP_BOR,
    KN_OP_BXOR,
    KN_OP_MINLOC,
    KN_OP_MAXLOC,
    KN_OP_REPLACE,
    KN_OP_NO_OP,
    KN_OP_USER,
};

struct kn_op {
    struct kn_object object;
    enum kn_operation operation;
    bool commutative;
    /* `user.function` is NULL in a predefined operation. */
    struct kn_op_callback user;
};

/* The operation behind a predefined handle, such as MPI_SUM. */
KN_INLINE struct kn_op *kn_op_named(MPI_Op handle)
{
    return (struct kn_op *)kn_handles.objects[(uintptr_t)handle];
}

/* Programs rely on such an operation getting whole vectors, and operands that it may overwrite. */
KN_INLINE bool kn_op_is_users(const struct kn_op *op)
{
    return op->operation == KN_OP_USER;
}

/* The arrays need no alignment, and `out` may be either of the others. */
typedef void kn_kernel(const char *left, const char *right, char *out, size_t bytes);

/* By named datatype and operation: the kernel that combines single elements, once a call has found
 * that the operation applies to the type. An entry only ever changes from NULL to that kernel, so
 * threads need no order among them, and a program that reduces in a loop writes nothing here. */
enum { KN_NAMED_TYPES = 256, KN_OPERATION_SLOTS = 16 };
extern kn_kernel *_Atomic kn_checked_kernels[KN_NAMED_TYPES][KN_OPERATION_SLOTS];

/* The row of that table; KN_NAMED_TYPES or more for a type that has none. */
KN_INLINE unsigned kn_checked_kernels_row(const struct kn_type *type)
{
    return (unsigned)type->object.handle - (unsigned)(uintptr_t)MPI_DATATYPE_NULL;
}

KN_INLINE kn_kernel *kn_checked_kernel(const struct kn_op *op, const struct kn_type *type)
{
    const unsigned row = kn_checked_kernels_row(type);
    if (kn_unlikely(row >= KN_NAMED_TYPES))
        return NULL;
    return atomic_load_explicit(&kn_checked_kernels[row][op->operation], memory_order_relaxed);
}

/* The slow halves of the functions below. */
int kn_check_any_reduction(const char *name, const struct kn_op *op, const struct kn_type *type);
void kn_op_combine_any(const struct kn_op *op, struct kn_type *type, MPI_Count count,
                       const void *left, const void *right, void *out);

/* Fails with MPI_ERR_OP, naming the argument `name`, unless a reduction may apply op to type.
 * A predefined operation also applies to a derived type that has a single basic type. */
KN_INLINE int kn_check_reduction(const char *name, const struct kn_op *op,
                                 const struct kn_type *type)
{
    return kn_likely(kn_checked_kernel(op, type)) ? MPI_SUCCESS
                                                  : kn_check_any_reduction(name, op, type);
}

/* The same for a one-sided call, which may use MPI_REPLACE and MPI_NO_OP but no user's operation.
 */
int kn_check_accumulation(const char *name, const struct kn_op *op, const struct kn_type *type);

/* out[i] = left[i] op right[i], for `count` elements that all three lay out as `type` says.
 * `out` may be `left` or `right`. The bits of a result do not depend on that, on alignment, on
 * `count` or on the processor. A user's operation runs without the library's lock, and may
 * overwrite `left`, which then must not be `out`. */
KN_INLINE void kn_op_combine(const struct kn_op *op, struct kn_type *type, MPI_Count count,
                             const void *left, const void *right, void *out)
{
    enum { FEW = 4 };
    kn_kernel *kernel = count <= FEW ? kn_checked_kernel(op, type) : NULL;
    if (kernel)
        kernel(left, right, out, (size_t)(count * type->size));
    else
        kn_op_combine_any(op, type, count, left, right, out);
}

/* target = target op operand, over a piece of the target's stream that holds whole elements of the
 * predefined type `basic`. The operand is packed, and the operation any predefined one. */
void kn_op_accumulate(const struct kn_op *op, const struct kn_type *basic,
                      const struct kn_data *target, size_t offset, const void *operand,
                      size_t bytes);
