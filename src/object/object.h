/* What a handle stands for. Within the core, a handle is an index into one table of all kinds of
 * object. The user's handle has a generation above that index, so that it does not name the next
 * object at the same index. A predefined handle is its own index. */
#pragma once

#include "base/lock.h"

enum kn_kind {
    KN_NO_KIND,
    KN_COMM,
    KN_GROUP,
    KN_TYPE,
    KN_OP,
    KN_INFO,
    KN_ERRHANDLER,
    KN_REQUEST,
    KN_MESSAGE,
    KN_WIN,
    KN_FILE,
    KN_SESSION,
};

/* The first member of every object. */
struct kn_object {
    enum kn_kind kind;
    /* 0 until the user first sees the object; then valid until it is destroyed. */
    int handle;
    /* What the user has for it: `handle`, and a generation. */
    uint32_t exported;
    /* How many times the user may free it. One that reaches UINT32_MAX stays there. */
    uint32_t frees_due;
    /* The user's handle counts as one. Any thread may change it. */
    atomic_int references;
    /* References that its requests have, which `lock` guards, so that they need no atomics. */
    int uses;
    /* That of its endpoint, which it is destroyed with. NULL if it has none and no requests. */
    struct kn_lock *lock;
    /* Frees the rest, once the handle, error handler and name are gone. Attributes have callbacks
     * that can fail, so the object's owner deletes those first. */
    void (*destroy)(struct kn_object *object);
    struct kn_errhandler *errhandler;
    struct kn_attribute *attributes;
    /* The name that the user set, allocated; or NULL, and then the default, if any, holds. */
    char *name;
    const char *default_name;
};

/* An object that can have requests begins on endpoint 0. */
KN_INLINE struct kn_lock *kn_first_lock_of(enum kn_kind kind)
{
    return kind == KN_COMM || kind == KN_WIN || kind == KN_FILE || kind == KN_SESSION
               ? kn_library_lock
               : NULL;
}

#define KN_OBJECT(object_kind, destructor)                                                         \
    ((struct kn_object){.kind = (object_kind),                                                     \
                        .references = 1,                                                           \
                        .lock = kn_first_lock_of(object_kind),                                     \
                        .destroy = (destructor)})

/* The references of a predefined object, which are not counted: threads would share the count. */
enum { KN_IMMORTAL = -1 };

/* The standard ABI keeps the handles below this for predefined objects. */
enum { KN_FIRST_USER_HANDLE = 0x1000 };

/* A user's handle fits 31 bits. Below KN_WIDE_HANDLE it has 16 bits of index and 14 of generation;
 * from there on 26 and 4, for the indices that need them. */
enum { KN_NARROW_INDICES = 1 << 16, KN_WIDE_INDICES = 1 << 26, KN_WIDE_HANDLE = 1 << 30 };

KN_INLINE uint32_t kn_handle_index(uint32_t exported)
{
    return kn_likely(exported < KN_WIDE_HANDLE) ? exported % KN_NARROW_INDICES
                                                : exported % KN_WIDE_INDICES;
}

/* The objects by index. The narrow indices have an array of their own, which saves every call a
 * load for each handle. */
extern struct kn_object *kn_narrow_objects[KN_NARROW_INDICES];

extern struct kn_handles {
    /* Its entries for the narrow indices are unused. */
    struct kn_object **wide_objects;
    /* Of both together. */
    size_t capacity;
} kn_handles;

/* For an index below the capacity. */
KN_INLINE struct kn_object **kn_object_slot(size_t index)
{
    return kn_likely(index < KN_NARROW_INDICES) ? &kn_narrow_objects[index]
                                                : &kn_handles.wide_objects[index];
}

/* NULL if the index is not in use. */
KN_INLINE struct kn_object *kn_object_at(size_t index)
{
    return kn_likely(index < KN_NARROW_INDICES) || index < kn_handles.capacity
               ? *kn_object_slot(index)
               : NULL;
}

/* Makes `handle`, an MPI constant, stand for `object`; with NULL, for nothing. */
void kn_object_predefine(struct kn_object *object, const void *handle);

KN_INLINE bool kn_object_is_predefined(const struct kn_object *object)
{
    return object->handle > 0 && object->handle < KN_FIRST_USER_HANDLE;
}

/* The object of that kind behind an index or a predefined handle, or NULL. */
KN_INLINE void *kn_import(const void *handle, enum kn_kind kind)
{
    struct kn_object *object = kn_object_at((uintptr_t)handle);
    return object && object->kind == kind ? object : NULL;
}

/* The object of that kind behind a user's handle, or NULL. */
KN_INLINE void *kn_import_exported(uint32_t exported, enum kn_kind kind)
{
    struct kn_object *object = kn_narrow_objects[exported % KN_NARROW_INDICES];
    if (kn_likely(object && object->exported == exported && object->kind == kind))
        return object;
    if (kn_likely(exported < KN_WIDE_HANDLE))
        return NULL;
    object = kn_import((void *)(uintptr_t)(exported % KN_WIDE_INDICES), kind);
    return object && object->exported == exported ? object : NULL;
}

KN_INLINE int kn_object_handle(const void *any_object)
{
    return any_object ? ((const struct kn_object *)any_object)->handle : 0;
}

void kn_object_assign_handle(struct kn_object *object);

/* The user's handle. */
KN_INLINE void *kn_export(void *any_object, void *null_handle)
{
    struct kn_object *object = any_object;
    if (!object)
        return null_handle;
    if (kn_unlikely(!object->handle))
        kn_object_assign_handle(object);
    return (void *)(uintptr_t)object->exported;
}

/* Makes the user's handle invalid at once. The index stays until the next renewal. */
KN_INLINE void kn_object_invalidate_handle(struct kn_object *object)
{
    object->exported |= 1U << 31;
}

KN_COLD void kn_object_renew_any_handle(struct kn_object *object);

/* For an object that is pooled: its former handle becomes invalid, and its index may change. */
KN_INLINE void kn_object_renew_handle(struct kn_object *object)
{
    if (kn_likely(object->exported < KN_WIDE_HANDLE - KN_NARROW_INDICES))
        object->exported += KN_NARROW_INDICES;
    else
        kn_object_renew_any_handle(object);
}

void kn_object_destroy(struct kn_object *object);
/* Once its references are gone. It moves to the object's lock meanwhile, if there is one. */
void kn_object_abandon(struct kn_object *object);

KN_INLINE bool kn_object_is_counted(const struct kn_object *object)
{
    return object && atomic_load_explicit(&object->references, memory_order_relaxed) != KN_IMMORTAL;
}

/* Gives up a reference, and says whether it was the last. */
KN_INLINE bool kn_object_drop_reference(struct kn_object *object)
{
    /* Whoever destroys it must see all that the others did with it. */
    return kn_object_is_counted(object) &&
           atomic_fetch_sub_explicit(&object->references, 1, memory_order_acq_rel) == 1;
}

/* Both take any object, or NULL. */
KN_INLINE void *kn_retain(void *any_object)
{
    struct kn_object *object = any_object;
    /* One that has only uses left is reached through those, and so with its lock. */
    if (kn_object_is_counted(object) &&
        kn_unlikely(!atomic_fetch_add_explicit(&object->references, 1, memory_order_relaxed)))
        object->uses++;
    return object;
}

KN_INLINE void kn_release(void *any_object)
{
    if (kn_unlikely(kn_object_drop_reference(any_object)))
        kn_object_abandon(any_object);
}

/* The same, and cheaper, for a thread that holds the object's lock at both. */
KN_INLINE void *kn_retain_locked(void *any_object)
{
    struct kn_object *object = any_object;
    if (object)
        object->uses++;
    return object;
}

KN_INLINE void kn_release_locked(void *any_object)
{
    struct kn_object *object = any_object;
    if (object && kn_unlikely(--object->uses < 0))
        kn_object_destroy(object);
}
