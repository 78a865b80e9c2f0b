/* Only writable memory is cached, and always with full access. One registration then serves sends
 * and receives, and its pages are the program's own, not ones that a later write would copy.
 *
 * Entries may overlap, but none lies inside another, so an array that is sorted by start is sorted
 * by end too. Neighbours are not merged: madvise reports before it discards, so pages that are not
 * part of the caller's buffer could be registered between the two. */
#include "transport/fabric/registration_cache.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fork.h"
#include "base/list.h"
#include "base/memory.h"
#include "transport/fabric/registration_budget.h"
#include "transport/fabric/watch.h"

enum {
    FULL_ACCESS = KN_ACCESS_READ | KN_ACCESS_WRITE | KN_ACCESS_REMOTE_READ,
    REFUSALS = 16,
};

struct entry {
    struct kn_registration registration;
    struct kn_registration_cache *cache;
    /* In one of the cache's lists. */
    struct kn_link link;
    int users;
    int64_t released_at;
    struct kn_watch watch;
};

struct kn_registration_cache {
    struct kn_registration_calls calls;
    void *owner;
    bool is_on;
    uintptr_t page;
    struct kn_unmap_cursor cursor;
    struct kn_registration_account account;

    /* Those that are cached. */
    struct entry **sorted;
    int count, room;
    /* Idle ones are cached, with the least recently used first. Spare ones hold nothing. */
    struct kn_list busy, idle, spare;

    /* Memory that could not be watched, so that the kernel is not asked for every message. */
    struct refusal {
        struct kn_pages pages;
        int64_t end;
        /* Whether the library refused it too, though the cache had given way. */
        bool cannot_register;
    } refusals[REFUSALS];
    unsigned next_refusal;
};

static struct entry *entry_at(struct kn_link *link)
{
    return KN_CONTAINER(link, struct entry, link);
}

static struct kn_pages pages_of(const struct entry *entry)
{
    const uintptr_t start = (uintptr_t)entry->registration.base;
    return (struct kn_pages){start, start + entry->registration.bytes};
}

static bool contains(struct kn_pages outer, struct kn_pages inner)
{
    return outer.start <= inner.start && inner.end <= outer.end;
}

/* The place of the first entry that ends above the address. */
static int first_above(const struct kn_registration_cache *cache, uintptr_t address)
{
    int low = 0, high = cache->count;
    while (low < high) {
        const int middle = (low + high) / 2;
        if (pages_of(cache->sorted[middle]).end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static struct entry *find(const struct kn_registration_cache *cache, struct kn_pages pages)
{
    const int place = first_above(cache, pages.end - 1);
    return place < cache->count && contains(pages_of(cache->sorted[place]), pages)
               ? cache->sorted[place]
               : NULL;
}

static void insert(struct kn_registration_cache *cache, struct entry *entry)
{
    if (cache->count == cache->room) {
        cache->room = KN_MAX(2 * cache->room, 16);
        cache->sorted = kn_reallocate(cache->sorted, (size_t)cache->room, sizeof(struct entry *));
    }
    const int place = first_above(cache, pages_of(entry).end);
    memmove(&cache->sorted[place + 1], &cache->sorted[place],
            (size_t)(cache->count++ - place) * sizeof(struct entry *));
    cache->sorted[place] = entry;
}

static void forget(const struct kn_registration_cache *cache, struct kn_pages pages)
{
    if (cache->calls.forget && pages.start < pages.end)
        cache->calls.forget((void *)pages.start, pages.end - pages.start);
}

static void deregister(struct entry *entry, struct kn_list *list)
{
    struct kn_registration_cache *cache = entry->cache;
    kn_list_remove(list, &entry->link);
    cache->calls.deregister(cache->owner, &entry->registration);
    kn_list_append(&cache->spare, &entry->link);
}

/* One that is in use stays registered until its release. */
static void evict(struct entry *entry)
{
    struct kn_registration_cache *cache = entry->cache;
    const struct kn_pages pages = pages_of(entry);
    const int place = first_above(cache, pages.end - 1);
    memmove(&cache->sorted[place], &cache->sorted[place + 1],
            (size_t)(--cache->count - place) * sizeof(struct entry *));
    kn_registration_budget_give(&cache->account, entry->registration.bytes);
    entry->registration.is_cached = false;
    forget(cache, pages);
    if (!entry->users)
        deregister(entry, &cache->idle);
}

static bool evict_oldest(struct kn_registration_cache *cache)
{
    if (!cache->idle.first)
        return false;
    evict(entry_at(cache->idle.first));
    return true;
}

static void invalidate(struct entry *entry)
{
    kn_registration_count(&entry->cache->account, KN_REGISTRATION_INVALIDATIONS);
    evict(entry);
}

static void apply_changes(struct kn_registration_cache *cache)
{
    struct kn_pages pages;
    for (enum kn_change change; (change = kn_unmap_monitor_next(&cache->cursor, &pages));) {
        /* The library's cache may hold them for another cache, which has not looked yet. */
        if (change == KN_CHANGE_UNMAPPED)
            forget(cache, pages);
        const int place = first_above(cache, pages.start);
        while (place < cache->count && pages_of(cache->sorted[place]).start < pages.end)
            invalidate(cache->sorted[place]);
    }
}

bool kn_registration_cache_flush(struct kn_registration_cache *cache)
{
    if (kn_is_forked_child || !cache->idle.first)
        return false;
    while (evict_oldest(cache))
        continue;
    return true;
}

void kn_registration_cache_trim(struct kn_registration_cache *cache)
{
    if (!cache->is_on || kn_is_forked_child)
        return;
    apply_changes(cache);
    const unsigned shortages = kn_registration_budget_shortages(&cache->account);
    if (shortages & KN_SHORT_OF_LOCKED_MEMORY)
        kn_registration_cache_flush(cache);
    while (shortages && cache->idle.first &&
           (kn_registration_budget_is_over_share(&cache->account) ||
            kn_now() - entry_at(cache->idle.first)->released_at > KN_SECOND))
        evict_oldest(cache);
}

/* NULL unless the library has registered the pages. */
static struct entry *try_register(struct kn_registration_cache *cache, struct kn_pages pages,
                                  unsigned access, bool is_cached)
{
    if (!cache->spare.first)
        kn_list_append(&cache->spare, &KN_NEW(struct entry)->link);
    struct entry *entry = entry_at(cache->spare.last);
    entry->registration = (struct kn_registration){.base = (char *)pages.start,
                                                   .bytes = pages.end - pages.start,
                                                   .access = access,
                                                   .is_cached = is_cached};
    if (!cache->calls.register_memory(cache->owner, &entry->registration))
        return NULL;
    entry->cache = cache;
    entry->users = 1;
    kn_list_remove(&cache->spare, &entry->link);
    kn_list_append(&cache->busy, &entry->link);
    return entry;
}

/* The library does not say why it fails. It may lack locked memory, or keys. */
static struct entry *register_giving_way(struct kn_registration_cache *cache, struct kn_pages pages,
                                         unsigned access, bool is_cached)
{
    for (size_t wanted = pages.end - pages.start;; wanted *= 2) {
        struct entry *entry = try_register(cache, pages, access, is_cached);
        if (entry || !cache->is_on)
            return entry;
        if (!cache->idle.first) {
            kn_registration_budget_ask(&cache->account, KN_SHORT_OF_LOCKED_MEMORY);
            return NULL;
        }
        for (size_t freed = 0; freed < wanted && cache->idle.first; evict_oldest(cache))
            freed += entry_at(cache->idle.first)->registration.bytes;
    }
}

static struct refusal *refusal_of(struct kn_registration_cache *cache, struct kn_pages pages)
{
    for (struct refusal *refusal = cache->refusals; refusal < cache->refusals + REFUSALS; refusal++)
        if (refusal->pages.start < pages.end && pages.start < refusal->pages.end &&
            kn_now() < refusal->end)
            return refusal;
    return NULL;
}

/* Nothing tells when such memory is replaced, so a refusal expires. */
static struct refusal *note_refusal(struct kn_registration_cache *cache, struct kn_pages pages)
{
    struct refusal *refusal = &cache->refusals[cache->next_refusal++ % REFUSALS];
    *refusal = (struct refusal){.pages = pages, .end = kn_now() + KN_SECOND};
    return refusal;
}

/* A library may register no memory of that kind, and each message from it must not empty the cache.
 */
static struct entry *register_refused(struct kn_registration_cache *cache, struct refusal *refusal,
                                      struct kn_pages pages, unsigned access)
{
    if (refusal->cannot_register)
        return try_register(cache, pages, access, false);
    struct entry *entry = register_giving_way(cache, pages, access, false);
    if (!entry) {
        refusal->cannot_register = true;
        refusal->end = kn_now() + 10 * KN_SECOND;
    }
    return entry;
}

static bool make_room(struct kn_registration_cache *cache, struct kn_pages pages)
{
    for (int place = first_above(cache, pages.start);
         place < cache->count && pages_of(cache->sorted[place]).end <= pages.end;)
        if (contains(pages, pages_of(cache->sorted[place])))
            evict(cache->sorted[place]);
        else
            place++;
    while (!kn_registration_budget_take(&cache->account, pages.end - pages.start)) {
        kn_registration_budget_ask(&cache->account, KN_SHORT_OF_BUDGET);
        if (!evict_oldest(cache))
            return false;
    }
    return true;
}

static struct entry *register_anew(struct kn_registration_cache *cache, struct kn_pages pages,
                                   unsigned access)
{
    if (!kn_unmap_monitor_is_running())
        return register_giving_way(cache, pages, access, false);
    struct kn_watch watch;
    struct refusal *refusal = refusal_of(cache, pages);
    if (refusal || !kn_watch_plan(&watch, pages))
        return register_refused(cache, refusal ?: note_refusal(cache, watch.extent), pages, access);
    if (pages.end - pages.start > kn_registration_budget_limit() || !make_room(cache, pages))
        return register_giving_way(cache, pages, access, false);
    /* The library's cache may have missed a change from before the pages were watched. */
    forget(cache, pages);
    /* The library goes first, since its own cache may want the pages for its own userfaultfd. */
    struct entry *entry = register_giving_way(cache, pages, FULL_ACCESS, true);
    if (entry && kn_watch_start(&watch)) {
        /* What is in the log by now is older than the registration, whose pages are in use. */
        apply_changes(cache);
        entry->watch = watch;
        insert(cache, entry);
        return entry;
    }
    kn_registration_budget_give(&cache->account, pages.end - pages.start);
    if (entry) {
        note_refusal(cache, watch.extent);
        entry->registration.is_cached = false;
    }
    return entry;
}

/* Sets `is_settled` unless a change to the pages may be on its way. */
static struct entry *look_up(struct kn_registration_cache *cache, struct kn_pages pages,
                             bool *is_settled)
{
    kn_registration_cache_trim(cache);
    for (struct entry *entry; (entry = find(cache, pages));) {
        const enum kn_watch_state state = kn_watch_check(&entry->watch, pages);
        if (kn_unlikely(state == KN_WATCH_UNKNOWN))
            return NULL;
        if (kn_unlikely(state == KN_NOT_WATCHED))
            invalidate(entry);
        apply_changes(cache);
        if (kn_likely(entry->registration.is_cached))
            return entry;
    }
    *is_settled = kn_unmap_monitor_settle();
    apply_changes(cache);
    return NULL;
}

struct kn_registration *kn_registration_acquire(struct kn_registration_cache *cache,
                                                const void *base, size_t bytes, unsigned access)
{
    if (kn_is_forked_child)
        return NULL;
    const uintptr_t mask = cache->page - 1;
    const struct kn_pages pages = {(uintptr_t)base & ~mask,
                                   ((uintptr_t)base + KN_MAX(bytes, 1) + mask) & ~mask};
    bool is_settled = !cache->is_on;
    struct entry *entry = cache->is_on ? look_up(cache, pages, &is_settled) : NULL;
    kn_registration_count(&cache->account, entry ? KN_REGISTRATION_HITS : KN_REGISTRATION_MISSES);
    if (entry) {
        if (entry->users++ == 0) {
            kn_list_remove(&cache->idle, &entry->link);
            kn_list_append(&cache->busy, &entry->link);
        }
    } else if (cache->is_on && is_settled) {
        entry = register_anew(cache, pages, access);
    } else {
        if (!is_settled)
            forget(cache, pages);
        entry = register_giving_way(cache, pages, access, false);
    }
    return entry ? &entry->registration : NULL;
}

void kn_registration_invalidate(struct kn_registration *registration)
{
    if (registration->is_cached)
        invalidate(KN_CONTAINER(registration, struct entry, registration));
}

void kn_registration_release(struct kn_registration *registration)
{
    struct entry *entry = KN_CONTAINER(registration, struct entry, registration);
    struct kn_registration_cache *cache = entry->cache;
    if (kn_is_forked_child || --entry->users > 0)
        return;
    if (!registration->is_cached) {
        deregister(entry, &cache->busy);
        return;
    }
    entry->released_at = kn_now();
    kn_list_remove(&cache->busy, &entry->link);
    kn_list_append(&cache->idle, &entry->link);
}

struct kn_registration_cache *
kn_registration_cache_create(const struct kn_registration_calls *calls, void *owner)
{
    struct kn_registration_cache *cache = KN_NEW_APART(struct kn_registration_cache);
    cache->calls = *calls;
    cache->owner = owner;
    cache->page = (uintptr_t)getpagesize();
    cache->is_on = kn_registration_budget_join(&cache->account, calls->request_trim, owner);
    if (cache->is_on)
        kn_unmap_monitor_retain();
    return cache;
}

void kn_registration_cache_destroy(struct kn_registration_cache *cache)
{
    /* A child would deregister its parent's memory. */
    if (!cache || kn_is_forked_child)
        return;
    while (cache->count)
        evict(cache->sorted[cache->count - 1]);
    KN_LIST_FOR_EACH (link, &cache->busy)
        deregister(entry_at(link), &cache->busy);
    KN_LIST_FOR_EACH (link, &cache->spare)
        free(entry_at(link));
    kn_registration_budget_leave(&cache->account);
    if (cache->is_on)
        kn_unmap_monitor_release();
    free(cache->sorted);
    free(cache);
}
