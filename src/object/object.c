#include "object/object.h"

#include <limits.h>
#include <stdatomic.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"

struct kn_object *kn_narrow_objects[KN_NARROW_INDICES];
struct kn_handles kn_handles = {.capacity = KN_NARROW_INDICES};

/* It guards the changes to the table, which is read without it, and what follows here. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static int never_used = KN_FIRST_USER_HANDLE;

/* For each free index that has generations left, its next handle. */
static uint32_t *freed;
static size_t freed_count, freed_capacity;

/* An index that has been through all its generations waits in this ring until as many others have
 * followed it. So a handle comes back only after RETIRED times the number of generations. */
enum { RETIRED = 1 << 15 };
static uint32_t retired[RETIRED];
static size_t retired_next;

void kn_object_predefine(struct kn_object *object, const void *handle)
{
    kn_narrow_objects[(uintptr_t)handle] = object;
    if (object) {
        object->handle = (int)(uintptr_t)handle;
        object->exported = (uint32_t)(uintptr_t)handle;
        object->references = KN_IMMORTAL;
    }
}

/* The old table stays, because kn_import() may be reading it; its successor's last entry keeps it
 * reachable. */
static void grow_table(void)
{
    size_t capacity = 2 * kn_handles.capacity;
    if (capacity > KN_WIDE_INDICES)
        kn_fatal("more than %d MPI objects are in use; the program may never free them",
                 never_used);
    struct kn_object **objects = kn_allocate(capacity + 1, sizeof *objects);
    if (kn_handles.wide_objects)
        memcpy(objects, kn_handles.wide_objects, kn_handles.capacity * sizeof *objects);
    objects[capacity] = (void *)kn_handles.wide_objects;
    /* kn_import() takes no lock, so the entries go out first, then the table, then its size. */
    atomic_thread_fence(memory_order_release);
    kn_handles.wide_objects = objects;
    atomic_thread_fence(memory_order_release);
    kn_handles.capacity = capacity;
}

static void lock_table(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock_table(void)
{
    pthread_mutex_unlock(&mutex);
}

KN_AT_LOAD void prepare_for_forks(void)
{
    pthread_atfork(lock_table, unlock_table, unlock_table);
}

static uint32_t first_handle(uint32_t index)
{
    return index < KN_NARROW_INDICES ? index : KN_WIDE_HANDLE + index;
}

/* 0 after the last generation. */
static uint32_t next_handle(uint32_t exported)
{
    uint32_t valid = exported & INT_MAX;
    uint32_t next = valid + (valid < KN_WIDE_HANDLE ? KN_NARROW_INDICES : KN_WIDE_INDICES);
    return next / KN_WIDE_HANDLE == valid / KN_WIDE_HANDLE ? next : 0;
}

void kn_object_assign_handle(struct kn_object *object)
{
    lock_table();
    if (!freed_count && (size_t)never_used == kn_handles.capacity)
        grow_table();
    object->exported = freed_count ? freed[--freed_count] : first_handle((uint32_t)never_used++);
    object->handle = (int)kn_handle_index(object->exported);
    *kn_object_slot((size_t)object->handle) = object;
    unlock_table();
}

/* Returns the first handle of the index that has waited long enough, or 0. */
static uint32_t retire(int index)
{
    uint32_t oldest = retired[retired_next];
    retired[retired_next] = first_handle((uint32_t)index);
    retired_next = (retired_next + 1) % RETIRED;
    return oldest;
}

static void free_handle(const struct kn_object *object)
{
    lock_table();
    if (freed_count == freed_capacity) {
        freed_capacity = 2 * freed_capacity + 64;
        freed = kn_reallocate(freed, freed_capacity, sizeof *freed);
    }
    uint32_t next = next_handle(object->exported) ?: retire(object->handle);
    if (next)
        freed[freed_count++] = next;
    *kn_object_slot((size_t)object->handle) = NULL;
    unlock_table();
}

void kn_object_renew_any_handle(struct kn_object *object)
{
    uint32_t next = next_handle(object->exported);
    if (next) {
        object->exported = next;
        return;
    }
    free_handle(object);
    kn_object_assign_handle(object);
}

void kn_object_destroy(struct kn_object *object)
{
    if (object->handle)
        free_handle(object);
    kn_release(object->errhandler);
    free(object->name);
    object->destroy(object);
}

/* The references together count as one use. */
void kn_object_abandon(struct kn_object *object)
{
    KN_HOLD_LOCK(object->lock ?: kn_held_lock());
    kn_release_locked(object);
}
