/* The lock that MPI_Win_lock takes. It may lie in shared memory, and all zeros is unlocked. */
#pragma once

#include <stdatomic.h>

#include "base/clock.h"
#include "base/compiler.h"

/* Readers that overlap or take turns would starve a writer, so a reader neither joins nor follows
 * others while one waits. But those others may be waiting for this reader, so the writer preference
 * has a time limit. */
#define KN_WRITER_PREFERENCE_TIME (20 * KN_MILLISECOND)

/* See lock_cache.h. */
enum kn_caching { KN_CACHING_NOT_BEGUN, KN_CACHING_BEGUN, KN_CACHING_ENDED };

struct kn_rwlock {
    /* The number of readers, or -1 for a writer. */
    _Atomic int32_t holders;
    _Atomic uint32_t waiters, waiting_writers, caching;
    atomic_bool last_was_writer;
    bool is_in_shared_memory;
    /* Whom the next release wakes: a bit for each local rank, modulo 64. */
    _Atomic uint64_t ranks_to_wake;
};

/* One origin's attempt to take the lock, kept from its first try until it succeeds. */
struct kn_lock_attempt {
    bool exclusive;
    /* Set to end the writer preference before this process's own clock does. */
    bool ignores_writers;
    /* 0 until a try has failed. */
    int64_t waits_since;
};

/* After a failure the caller must go on trying; KN_WAIT_UNTIL is woken when that is worthwhile. */
bool kn_rwlock_try(struct kn_rwlock *lock, struct kn_lock_attempt *attempt);

/* Says whether anyone waits. */
bool kn_rwlock_release(struct kn_rwlock *lock, bool exclusive);

KN_INLINE bool kn_rwlock_has_writer(const struct kn_rwlock *lock)
{
    return atomic_load_explicit(&lock->holders, memory_order_relaxed) < 0;
}
