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
    /* KN_NAMED_TYPES entries, which stay empty for a user's operation. */
    struct kn_checked_type *checked_types;
};

/* The operation behind a predefined handle, such as MPI_SUM. */
KN_INLINE struct kn_op *kn_op_named(MPI_Op handle)
{
    return (struct kn_op *)kn_narrow_objects[(uintptr_t)handle];
}

/* Programs rely on such an operation getting whole vectors, and operands that it may overwrite. */
KN_INLINE bool kn_op_is_users(const struct kn_op *op)
{
    return op->operation == KN_OP_USER;
}

/* The arrays need no alignment, and `out` may be either of the others. */
typedef void kn_kernel(const char *left, const char *right, char *out, size_t bytes);

/* What a call has found out: that an operation applies to a named datatype, and which kernel
 * combines single elements of it. An entry is only ever written with the same values, so threads do
 * not race on it, and a program that reduces in a loop writes nothing here. */
struct kn_checked_type {
    const struct kn_type *_Atomic type;
    kn_kernel *_Atomic kernel;
};

/* The handles of the named datatypes differ in their low eight bits. */
enum { KN_NAMED_TYPES = 256 };

KN_INLINE struct kn_checked_type *kn_checked_type_entry(const struct kn_op *op,
                                                        const struct kn_type *type)
{
    return &op->checked_types[(unsigned)type->object.handle % KN_NAMED_TYPES];
}

/* Pairs with the release in kn_op_note_checked(). */
KN_INLINE bool kn_op_is_checked(const struct kn_op *op, const struct kn_type *type)
{
    return atomic_load_explicit(&kn_checked_type_entry(op, type)->type, memory_order_acquire) ==
           type;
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
    return kn_likely(kn_op_is_checked(op, type)) ? MPI_SUCCESS
                                                 : kn_check_any_reduction(name, op, type);
}

/* The same for a one-sided call, which may use MPI_REPLACE and MPI_NO_OP but no user's operation.
 */
int kn_check_accumulation(const char *name, const struct kn_op *op, const struct kn_type *type);

/* out[i] = left[i] op right[i], for `count` elements that all three lay out as `type` says.
 * `out` may be `left` or `right`. The bits of a result do not depend on that, on alignment, on
 * `count` or on the processor. A user's operation runs with no lock, and may
 * overwrite `left`, which then must not be `out`. */
KN_INLINE void kn_op_combine(const struct kn_op *op, struct kn_type *type, MPI_Count count,
                             const void *left, const void *right, void *out)
{
    enum { FEW = 4 };
    const struct kn_checked_type *entry = kn_checked_type_entry(op, type);
    if (count <= FEW && atomic_load_explicit(&entry->type, memory_order_acquire) == type)
        atomic_load_explicit(&entry->kernel, memory_order_relaxed)(left, right, out,
                                                                   (size_t)(count * type->size));
    else
        kn_op_combine_any(op, type, count, left, right, out);
}

/* target = target op operand, over a piece of the target's stream that holds whole elements of the
 * predefined type `basic`. The operand is packed, and the operation any predefined one. */
void kn_op_accumulate(const struct kn_op *op, const struct kn_type *basic,
                      const struct kn_data *target, size_t offset, const void *operand,
                      size_t bytes);
