/* Copies and reductions that give up the lock if they are long. */
#pragma once

#include "base/lock.h"
#include "op/op.h"

KN_INLINE void kn_coll_copy(const struct kn_data *to, const struct kn_data *from)
{
    KN_UNLOCKED_IF(from->bytes >= KN_BULK_BYTES, kn_data_copy(to, from));
}

/* As kn_op_combine(). */
KN_INLINE void kn_coll_combine(const struct kn_op *op, struct kn_type *type, MPI_Count count,
                               const void *left, const void *right, void *out)
{
    KN_UNLOCKED_IF(count * type->size >= KN_BULK_BYTES && !kn_op_is_users(op),
                   kn_op_combine(op, type, count, left, right, out));
}
