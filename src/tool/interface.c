#include "tool/interface.h"

#include <string.h>

#include "base/map.h"
#include "base/memory.h"
#include "core_api.h"
#include "runtime/runtime.h"

static int users;
static struct kn_map handles;

int kn_t_init_thread(int required, int *provided)
{
    if (!kn_thread_level_name(required))
        return MPI_T_ERR_INVALID;
    if (required == MPI_THREAD_MULTIPLE)
        kn_runtime_expect_threads();
    users++;
    KN_GIVE(provided, required);
    return MPI_SUCCESS;
}

int kn_t_finalize(void)
{
    KN_TRY(kn_tool_check());
    /* Freeing one handle may free others, or run a callback that uses the interface. */
    for (size_t i = 0; users == 1 && handles.count; i = (i + 1) % handles.capacity)
        if (handles.entries[i].value)
            kn_tool_handle_free(handles.entries[i].value);
    users--;
    return MPI_SUCCESS;
}

int kn_tool_check(void)
{
    return users > 0 ? MPI_SUCCESS : MPI_T_ERR_NOT_INITIALIZED;
}

int kn_tool_check_index(int index, int count)
{
    KN_TRY(kn_tool_check());
    return index >= 0 && index < count ? MPI_SUCCESS : MPI_T_ERR_INVALID_INDEX;
}

int kn_tool_answer(int value, int *result)
{
    KN_TRY(kn_tool_check());
    KN_GIVE(result, value);
    return result ? MPI_SUCCESS : MPI_T_ERR_INVALID;
}

void *kn_tool_handle_new(enum kn_tool_kind kind, size_t bytes)
{
    struct kn_tool_handle *handle = kn_allocate(1, bytes);
    /* The smallest numbers are constants, such as MPI_T_PVAR_ALL_HANDLES. */
    static uintptr_t last = KN_FIRST_USER_HANDLE;
    handle->exported = (void *)++last;
    handle->kind = kind;
    kn_map_put(&handles, (uintptr_t)handle->exported, handle);
    return handle;
}

void kn_tool_handle_free(void *any_handle)
{
    struct kn_tool_handle *handle = any_handle;
    kn_map_remove(&handles, (uintptr_t)handle->exported);
    if (handle->destroy)
        handle->destroy(handle);
    else
        free(handle);
}

int kn_tool_find_handle(const void *exported, enum kn_tool_kind kind, void *found)
{
    KN_TRY(kn_tool_check());
    struct kn_tool_handle *handle = kn_map_get(&handles, (uintptr_t)exported);
    if (!handle || handle->kind != kind)
        return kind == KN_TOOL_SESSION ? MPI_T_ERR_INVALID_SESSION : MPI_T_ERR_INVALID_HANDLE;
    if (found)
        memcpy(found, &handle, sizeof(void *));
    return MPI_SUCCESS;
}
