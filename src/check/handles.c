#include "check/handles.h"

#include "base/hash.h"
#include "base/map.h"
#include "base/memory.h"
#include "check/mutex.h"
#include "object/name.h"

/* Of requests, and of all other objects. */
enum { FREES_REMEMBERED = 1 << 14 };

struct record {
    struct kn_link link;
    uint32_t handle;
    enum kn_kind kind;
    bool is_active;
    /* Calls such as MPI_Comm_group give the same handle again. */
    size_t frees_due;
    struct kn_side made, freed;
};

struct records {
    struct kn_list oldest_first;
    size_t count;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct kn_map by_handle;
static struct records live, freed_requests, freed_objects;

static struct records *records_with(const struct record *record)
{
    return record->frees_due            ? &live
           : record->kind == KN_REQUEST ? &freed_requests
                                        : &freed_objects;
}

static void enlist(struct record *record)
{
    kn_list_append(&records_with(record)->oldest_first, &record->link);
    records_with(record)->count++;
}

static void delist(struct record *record)
{
    kn_list_remove(&records_with(record)->oldest_first, &record->link);
    records_with(record)->count--;
}

static void forget(struct record *record)
{
    delist(record);
    kn_map_remove(&by_handle, record->handle);
    free(record);
}

void kn_check_made(const struct kn_checked_call *call, void *any_object)
{
    const struct kn_object *object = any_object;
    const uint32_t handle = (uint32_t)(uintptr_t)kn_export(any_object, NULL);
    if (!object || kn_object_is_predefined(object) || !kn_checked_kinds ||
        (object->kind == KN_TYPE && ((const struct kn_type *)object)->permanent))
        return;
    KN_HOLD_MUTEX(&mutex);
    struct record *record = kn_map_get(&by_handle, handle);
    if (record && record->frees_due) {
        record->frees_due++;
        record->made = call->side;
        return;
    }
    /* An error handler from before MPI started has handles that were never counted. */
    if (!record && object->kind == KN_ERRHANDLER && strstr(call->side.call, "_get_"))
        return;
    if (record)
        forget(record);
    record = KN_NEW(struct record);
    *record =
        (struct record){.handle = handle, .kind = object->kind, .frees_due = 1, .made = call->side};
    kn_map_put(&by_handle, handle, record);
    enlist(record);
}

void kn_check_freed(struct kn_side side, uint32_t handle)
{
    KN_HOLD_MUTEX(&mutex);
    struct record *record = kn_map_get(&by_handle, handle);
    if (!record || !record->frees_due)
        return;
    delist(record);
    record->frees_due--;
    record->freed = side;
    enlist(record);
    struct records *records = records_with(record);
    if (records != &live && records->count > FREES_REMEMBERED)
        forget(KN_CONTAINER(records->oldest_first.first, struct record, link));
}

void kn_check_note_activity(const struct kn_object *request, bool is_active)
{
    KN_HOLD_MUTEX(&mutex);
    struct record *record = kn_map_get(&by_handle, request->exported);
    if (record)
        record->is_active = is_active;
}

static struct record copy_of(uint32_t handle)
{
    KN_HOLD_MUTEX(&mutex);
    const struct record *record = kn_map_get(&by_handle, handle);
    return record ? *record : (struct record){0};
}

void kn_check_stale(const char *name, uint32_t handle, enum kn_kind kind)
{
    const struct record record = copy_of(handle);
    if (record.kind != kind || record.frees_due)
        return;
    kn_finding(KN_FINDING_STALE, record.freed.site ? record.freed : record.made, kn_side_here(),
               "%s of %s is the %s from %s, which %s has freed", name, kn_call, kn_kind_noun(kind),
               record.made.call, record.freed.call);
}

void kn_check_live(const struct kn_checked_call *call, const char *name, const void *any_object)
{
    const struct kn_object *object = any_object;
    /* A callback is given the handles of objects that are being freed. */
    if (object && !kn_object_is_predefined(object) && !kn_thread.pauses)
        kn_check_stale(name, object->exported, object->kind);
}

/* Alike records, as one. */
struct leak {
    struct record first;
    size_t count;
};

static void report(const struct leak *leak)
{
    const struct record *record = &leak->first;
    const char *fate = record->is_active            ? "completed"
                       : record->kind == KN_MESSAGE ? "received"
                       : record->kind == KN_FILE    ? "closed"
                       : record->kind == KN_SESSION ? "finalized"
                                                    : "freed";
    kn_finding(KN_FINDING_LEAK, record->made, KN_NO_SIDE, "%zu %s%s from %s %s never %s",
               leak->count, kn_kind_noun(record->kind), leak->count > 1 ? "s" : "",
               record->made.call, leak->count > 1 ? "were" : "was", fate);
}

static size_t take_leaks(bool is_exiting, struct leak **leaks)
{
    KN_HOLD_MUTEX(&mutex);
    struct kn_map by_site = {0};
    size_t count = 0;
    *leaks = kn_allocate(live.count + 1, sizeof **leaks);
    KN_LIST_FOR_EACH (link, &live.oldest_first) {
        struct record *record = KN_CONTAINER(link, struct record, link);
        if (!is_exiting && (record->kind == KN_INFO || record->kind == KN_ERRHANDLER))
            continue;
        const uint64_t key =
            kn_hash_number((uintptr_t)record->made.site, (uintptr_t)record->made.call * 2 + 1) +
            record->kind;
        struct leak *leak = kn_map_get(&by_site, key);
        if (!leak) {
            leak = &(*leaks)[count++];
            leak->first = *record;
            kn_map_put(&by_site, key, leak);
        }
        leak->count += record->frees_due;
        forget(record);
    }
    kn_map_clear(&by_site);
    return count;
}

void kn_check_leaks(bool is_exiting)
{
    struct leak *leaks;
    const size_t count = take_leaks(is_exiting, &leaks);
    for (size_t i = 0; i < count; i++)
        report(&leaks[i]);
    free(leaks);
}
