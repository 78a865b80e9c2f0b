/* The ABI that is being compiled. The sources of a front end are the same for every ABI; the
 * include path picks abi/values.h, and that names the dialect. A dialect has:
 *
 *   kn_handle_in, _out       between the user's handles and the core's, which are the standard's
 *   kn_handle_is_common      gives the core's handle of a predefined one that is quickly told,
 *                            and then needs no check of its range or kind
 *   kn_handle_to_int, _from_int   between the user's handles and Fortran's
 *   kn_status_...            the private part of a status
 */
#pragma once

#include <string.h>

#include "abi/types.h"
#include "object/error_class.h"
#include "object/object.h"

/* A profiling tool may replace `name`. */
#define KN_ALIAS(name, target)                                                                     \
    KN_EXPORT extern __typeof__(target) name __attribute__((weak, alias(#target)))

#include KN_DIALECT

#define KN_IN(handle, kind) kn_handle_in((uintptr_t)(handle), kind)
#define KN_IMPORT(handle, kind) kn_object_behind((uintptr_t)(handle), kind)
/* With no object, `handle` becomes the user's form of `null_handle`. */
#define KN_STORE(handle, object, null_handle)                                                      \
    ((handle) = (__typeof__(handle))kn_handle_out(kn_export(object, null_handle)))

KN_INLINE void *kn_object_behind(uintptr_t handle, enum kn_kind kind)
{
    uintptr_t index;
    if (kn_handle_is_common(handle, kind, &index))
        return *kn_object_slot(index);
    return kn_import_exported((uint32_t)(uintptr_t)kn_handle_in(handle, kind), kind);
}

/* Pointers with a special meaning. MPI_BOTTOM is 0 everywhere. */
KN_INLINE void *kn_sentinel_in(const void *pointer, intptr_t users, const void *cores)
{
    return (void *)(kn_unlikely((intptr_t)pointer == users) ? cores : pointer);
}

#define kn_buffer_in(buffer) kn_sentinel_in(buffer, KN_ABI_IN_PLACE, MPI_IN_PLACE)
#define kn_status_in(status) kn_sentinel_in(status, KN_ABI_STATUS_IGNORE, NULL)
#define kn_tool_handle_in(handle)                                                                  \
    kn_sentinel_in(handle, KN_ABI_T_PVAR_ALL_HANDLES, MPI_T_PVAR_ALL_HANDLES)
#define kn_weights_in(weights)                                                                     \
    kn_sentinel_in(kn_sentinel_in(weights, KN_ABI_UNWEIGHTED, MPI_UNWEIGHTED),                     \
                   KN_ABI_WEIGHTS_EMPTY, MPI_WEIGHTS_EMPTY)
#define kn_attachment_in(buffer)                                                                   \
    kn_sentinel_in(buffer, KN_ABI_BUFFER_AUTOMATIC, MPI_BUFFER_AUTOMATIC)

KN_INLINE void kn_attachment_out(void *result)
{
    if (memcmp(result, &(void *){MPI_BUFFER_AUTOMATIC}, sizeof(void *)) == 0)
        memcpy(result, &(intptr_t){KN_ABI_BUFFER_AUTOMATIC}, sizeof(void *));
}

#define kn_displacement_in(offset)                                                                 \
    ((offset) == KN_ABI_DISPLACEMENT_CURRENT ? MPI_DISPLACEMENT_CURRENT                            \
     : (offset) == MPI_DISPLACEMENT_CURRENT  ? KN_ABI_DISPLACEMENT_CURRENT                         \
                                             : (offset))

/* Only the type differs. */
#define kn_partition_count_in(count) (count)

#if KN_FOREIGN
struct kn_info;
KN_COLD int kn_code_in(int code), kn_code_out(int code);
void kn_hints_out(struct kn_info *info);

KN_INLINE int kn_error_in(int code)
{
    return kn_unlikely(code) ? kn_code_in(code) : MPI_SUCCESS;
}
#else
#define kn_error_in(code) (code)
#define kn_code_out kn_error_for_user
#define kn_hints_out(info)
#endif

KN_INLINE int kn_error_out(int code)
{
    return kn_unlikely(code) ? kn_code_out(code) : MPI_SUCCESS;
}
