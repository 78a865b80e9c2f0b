#include "abi/checks.h"

#include <stdio.h>

#include "abi/dialect.h"
#include "abi/other_abis.h"
#include "check/handles.h"
#include "core_api.h"
#include "object/name.h"
#include "runtime/runtime.h"

static const struct {
    int class;
    const void *null_handle;
} kinds[] = {
    [KN_COMM] = {MPI_ERR_COMM, MPI_COMM_NULL},
    [KN_GROUP] = {MPI_ERR_GROUP, MPI_GROUP_NULL},
    [KN_TYPE] = {MPI_ERR_TYPE, MPI_DATATYPE_NULL},
    [KN_OP] = {MPI_ERR_OP, MPI_OP_NULL},
    [KN_INFO] = {MPI_ERR_INFO, MPI_INFO_NULL},
    [KN_ERRHANDLER] = {MPI_ERR_ERRHANDLER, MPI_ERRHANDLER_NULL},
    [KN_REQUEST] = {MPI_ERR_REQUEST, MPI_REQUEST_NULL},
    [KN_MESSAGE] = {MPI_ERR_REQUEST, MPI_MESSAGE_NULL},
    [KN_WIN] = {MPI_ERR_WIN, MPI_WIN_NULL},
    [KN_FILE] = {MPI_ERR_FILE, MPI_FILE_NULL},
    [KN_SESSION] = {MPI_ERR_SESSION, MPI_SESSION_NULL},
};

int kn_bad_handle(const char *name, uintptr_t handle, enum kn_kind kind)
{
    if (kind == KN_COMM && kn_check_running() != MPI_SUCCESS)
        return kn_blame_other_abis(MPI_ERR_OTHER);
    if (kn_handle_in(handle, kind) == kinds[kind].null_handle)
        return kn_fail(kinds[kind].class, "%s is %s", name, kn_kind_null_name(kind));
    kn_check_stale(name, (uint32_t)(uintptr_t)kn_handle_in(handle, kind), kind);
    unsigned long bits = (kn_handle_bits)handle;
    const char *abi = kind == KN_COMM ? kn_abi_with_world(bits) : NULL;
    if (abi)
        kn_describe_fault("%s is MPI_COMM_WORLD of %s: the caller was compiled with one MPI's "
                          "header and linked with another's library",
                          name, abi);
    else
        kn_describe_fault("%s is %#lx, which is no %s, or one that was freed", name, bits,
                          kn_kind_noun(kind));
    return kn_blame_other_abis(kinds[kind].class);
}

int kn_bad_handle_at(const char *name, MPI_Count index, uintptr_t handle, enum kn_kind kind)
{
    char element[64];
    snprintf(element, sizeof element, "%s[%lld]", name, (long long)index);
    return kn_bad_handle(element, handle, kind);
}

static bool counts_frees(const struct kn_object *object)
{
    return object && !kn_object_is_predefined(object) && object->frees_due < UINT32_MAX;
}

void kn_expect_free(void *any_object)
{
    struct kn_object *object = any_object;
    if (counts_frees(object))
        object->frees_due++;
}

int kn_check_free(const char *name, void *any_object)
{
    struct kn_object *object = any_object;
    if (!counts_frees(object))
        return MPI_SUCCESS;
    if (!object->frees_due) {
        kn_check_stale(name, object->exported, object->kind);
        return kn_fail(kinds[object->kind].class, "%s was already freed", name);
    }
    object->frees_due--;
    return MPI_SUCCESS;
}

void kn_describe_bad_rank(const char *name, int rank, const struct kn_comm_base *comm)
{
    bool inter = kn_comm_is_inter((const struct kn_comm *)comm);
    kn_describe_fault("%s is %d, but the %s has ranks 0 to %d", name, rank,
                      inter ? "remote group" : "communicator", comm->peers.size - 1);
}

int kn_check_odd_buffer(const char *name, const void *buffer, MPI_Count count,
                        const struct kn_type *type)
{
    if (buffer == MPI_IN_PLACE && (!type || count > 0))
        return kn_fail(MPI_ERR_BUFFER, "%s is MPI_IN_PLACE, which is not allowed here", name);
    if (!type)
        return MPI_SUCCESS;
    MPI_Count bytes;
    if (__builtin_mul_overflow(count, type->size, &bytes))
        return kn_fail(MPI_ERR_COUNT, "%s would hold %lld elements of %lld bytes, which overflows",
                       name, (long long)count, (long long)type->size);
    /* MPI_BOTTOM is a null pointer too, but goes with a datatype of absolute addresses. */
    if (!buffer && bytes > 0 && type->true_lb == 0)
        return kn_fail(MPI_ERR_BUFFER, "%s is NULL, but the count is %lld", name, (long long)count);
    return MPI_SUCCESS;
}

int kn_check_counts(const char *name, struct kn_counts counts, MPI_Count length, int class)
{
    for (MPI_Count i = 0; i < length; i++)
        if (kn_count_at(counts, i) < 0)
            return kn_fail(class, "%s[%lld] is %lld, but must not be negative", name, (long long)i,
                           (long long)kn_count_at(counts, i));
    return MPI_SUCCESS;
}

int kn_commit_on_use(const char *name, struct kn_type *type)
{
    KN_HOLD_LOCK(kn_library_lock);
    return KN_OPENMPI ? kn_type_commit(&type) : kn_check_committed(name, type);
}
