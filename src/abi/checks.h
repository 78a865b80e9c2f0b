/* Argument checks. Each takes the argument's name, and returns an error class. */
#pragma once

#include "base/error.h"
#include "comm/comm.h"
#include "op/op.h"

/* `handle` is as the user gave it. */
KN_COLD int kn_bad_handle(const char *name, uintptr_t handle, enum kn_kind kind);
KN_COLD int kn_bad_handle_at(const char *name, MPI_Count index, uintptr_t handle,
                             enum kn_kind kind);
KN_COLD void kn_describe_bad_rank(const char *name, int rank, const struct kn_comm_base *comm);
KN_COLD int kn_check_odd_buffer(const char *name, const void *buffer, MPI_Count count,
                                const struct kn_type *type);

int kn_check_counts(const char *name, struct kn_counts counts, MPI_Count length, int class);
KN_COLD int kn_commit_on_use(const char *name, struct kn_type *type);

/* An object outlives the user's handles while others use it. So that one free too many cannot take
 * it from them, the first notes each handle that goes out, and the second each that comes back. */
void kn_expect_free(void *any_object);
int kn_check_free(const char *name, void *any_object);

KN_INLINE int kn_check_not_negative(const char *name, MPI_Count value, int class)
{
    if (kn_unlikely(value < 0))
        return kn_fail(class, "%s is %lld, but must not be negative", name, (long long)value);
    return MPI_SUCCESS;
}

#define kn_check_natural(name, value) kn_check_not_negative(name, value, MPI_ERR_ARG)
#define kn_check_dimensions(name, value) kn_check_not_negative(name, value, MPI_ERR_DIMS)
#define kn_check_count(name, value) kn_check_not_negative(name, value, MPI_ERR_COUNT)
#define kn_check_tag(name, value) kn_check_not_negative(name, value, MPI_ERR_TAG)

KN_INLINE int kn_check_any_tag(const char *name, int tag)
{
    return kn_likely(tag >= 0) || tag == MPI_ANY_TAG ? MPI_SUCCESS : kn_check_tag(name, tag);
}

KN_INLINE int kn_check_pointer(const char *name, const void *pointer)
{
    return kn_unlikely(!pointer) ? kn_fail(MPI_ERR_ARG, "%s is NULL", name) : MPI_SUCCESS;
}

KN_INLINE int kn_check_array(const char *name, const void *array, MPI_Count length)
{
    return length > 0 ? kn_check_pointer(name, array) : MPI_SUCCESS;
}

/* `is_special` says whether it is one of the constants that may stand for a rank here. */
KN_INLINE int kn_check_peer(const char *name, int rank, const struct kn_comm_base *comm,
                            bool is_special, int class)
{
    if (kn_likely((unsigned)rank < (unsigned)comm->peers.size) || kn_unlikely(is_special))
        return MPI_SUCCESS;
    kn_describe_bad_rank(name, rank, comm);
    return class;
}

KN_INLINE int kn_check_dest(const char *name, int rank, const struct kn_comm_base *comm)
{
    return kn_check_peer(name, rank, comm, rank == MPI_PROC_NULL, MPI_ERR_RANK);
}

KN_INLINE int kn_check_source(const char *name, int rank, const struct kn_comm_base *comm)
{
    return kn_check_peer(name, rank, comm, rank == MPI_ANY_SOURCE || rank == MPI_PROC_NULL,
                         MPI_ERR_RANK);
}

KN_INLINE int kn_check_root(const char *name, int root, const struct kn_comm_base *comm)
{
    bool is_special = (root == MPI_ROOT || root == MPI_PROC_NULL) &&
                      kn_comm_is_inter((const struct kn_comm *)comm);
    return kn_check_peer(name, root, comm, is_special, MPI_ERR_ROOT);
}

/* `type` is NULL where the buffer has several counts. */
KN_INLINE int kn_check_buffer(const char *name, const void *buffer, MPI_Count count,
                              const struct kn_type *type)
{
    MPI_Count bytes;
    if (kn_unlikely((uintptr_t)buffer <= (uintptr_t)MPI_IN_PLACE ||
                    (type && __builtin_mul_overflow(count, type->size, &bytes))))
        return kn_check_odd_buffer(name, buffer, count, type);
    return MPI_SUCCESS;
}

KN_INLINE int kn_check_committed(const char *name, const struct kn_type *type)
{
    if (kn_unlikely(!type->committed))
        return kn_fail(MPI_ERR_TYPE, "%s is not committed; call MPI_Type_commit first", name);
    return MPI_SUCCESS;
}

/* For the datatypes of gathering and scattering that Open MPI uses without a check. */
KN_INLINE int kn_check_block_type(const char *name, struct kn_type *type)
{
    return kn_likely(type->committed) ? MPI_SUCCESS : kn_commit_on_use(name, type);
}
