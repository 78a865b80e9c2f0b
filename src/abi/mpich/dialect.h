/* MPICH's ABI. Handles are integers. Those of the user's objects are the core's own. None is
 * one of MPICH's predefined ones, which have too low an index for the core's form that they match.
 */
#pragma once

/* No two predefined handles of one kind share a slot. Most have 1 in their top two bits, and so
 * their low byte as their slot. */
#define KN_SLOT(handle) ((uint8_t)((handle) + (((uint32_t)(handle) >> 30) - 1) * 96))

extern const struct kn_predefined {
    uint32_t users, cores;
} kn_predefined_in[KN_SESSION + 1][256] __attribute__((visibility("hidden")));

KN_COLD uint32_t kn_predefined_out(uintptr_t handle);

KN_INLINE bool kn_handle_is_common(uint32_t handle, enum kn_kind kind, uintptr_t *index)
{
    const struct kn_predefined *slot = &kn_predefined_in[kind][(uint8_t)handle];
    *index = kind == KN_COMM ? (uintptr_t)MPI_COMM_WORLD : slot->cores;
    if (kind == KN_COMM)
        return handle == KN_ABI_COMM_WORLD;
    return (kind == KN_TYPE || kind == KN_OP) && kn_likely(slot->users == handle);
}

KN_INLINE void *kn_handle_in(uint32_t handle, enum kn_kind kind)
{
    /* Only a datatype has any of these bits when it is predefined: they are part of its size. */
    bool has_users_index = handle & (KN_WIDE_INDICES - KN_FIRST_USER_HANDLE);
    if (kind != KN_TYPE && kn_likely(has_users_index))
        return (void *)(uintptr_t)handle;
    if (kind == KN_REQUEST)
        return handle == KN_ABI_REQUEST_NULL ? MPI_REQUEST_NULL : NULL;
    const struct kn_predefined *slot = &kn_predefined_in[kind][KN_SLOT(handle)];
    return (void *)(uintptr_t)(slot->users == handle ? slot->cores : has_users_index ? handle : 0);
}

KN_INLINE uintptr_t kn_handle_out(const void *handle)
{
    if (kn_likely((uintptr_t)handle >= KN_FIRST_USER_HANDLE))
        return (uintptr_t)handle;
    return handle == MPI_REQUEST_NULL ? KN_ABI_REQUEST_NULL : kn_predefined_out((uintptr_t)handle);
}

#define kn_handle_to_int(handle) ((int)(handle))
#define kn_handle_from_int(handle, kind) ((intptr_t)(handle))
