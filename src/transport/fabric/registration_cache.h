/* Keeps the program's memory registered between operations. A registration is reused only while
 * the kernel has reported no change to its pages; where it cannot report that, none is kept. Calls
 * on one cache must not overlap. */
#pragma once

#include "base/compiler.h"

/* Bits. */
enum kn_access { KN_ACCESS_READ = 1, KN_ACCESS_WRITE = 2, KN_ACCESS_REMOTE_READ = 4 };

struct kn_registration {
    /* Whole pages, which include the memory that was asked for. */
    char *base;
    size_t bytes;
    unsigned access;
    /* Whether it stays registered after its release. It may turn false after register_memory(). */
    bool is_cached;
    /* The driver's own. */
    void *handle;
    /* NULL, except for those of device_memory.h. */
    struct kn_gpu *gpu;
};

struct kn_registration_calls {
    /* Sets the handle, or returns false. */
    bool (*register_memory)(void *owner, struct kn_registration *registration);
    void (*deregister)(void *owner, struct kn_registration *registration);
    /* Optional. Makes the library's own cache drop these pages, which have changed or are no longer
     * watched. It precedes any new registration of them, and they may still be in use. */
    void (*forget)(void *base, size_t bytes);
    /* Optional. Another cache needs room: have kn_registration_cache_trim() called soon. It comes
     * from that cache's thread, and must not wait for this cache's lock. */
    void (*request_trim)(void *owner);
};

struct kn_registration_cache;

struct kn_registration_cache *
kn_registration_cache_create(const struct kn_registration_calls *calls, void *owner);
/* Also deregisters what was never released. */
void kn_registration_cache_destroy(struct kn_registration_cache *cache);

/* NULL if the memory cannot be registered, even after the cache has given way. */
struct kn_registration *kn_registration_acquire(struct kn_registration_cache *cache,
                                                const void *base, size_t bytes, unsigned access);
void kn_registration_release(struct kn_registration *registration);
/* For one that is in use: its last release deregisters it. */
void kn_registration_invalidate(struct kn_registration *registration);

/* Deregisters memory that the program has unmapped, whose pages stay locked until then, and gives
 * way to other caches that have asked for room. With nothing to do it makes no system call. */
void kn_registration_cache_trim(struct kn_registration_cache *cache);
/* Deregisters all that is not in use, to make room for other locked memory. Says whether there was
 * any. */
bool kn_registration_cache_flush(struct kn_registration_cache *cache);
