#include "rma/rwlock.h"

#include "node/region.h"
#include "p2p/wait.h"
#include "wireup/wireup.h"

static bool yields_to_writer(struct kn_rwlock *lock, const struct kn_lock_attempt *attempt,
                             int32_t holders)
{
    return atomic_load_explicit(&lock->waiting_writers, memory_order_relaxed) &&
           (holders || !atomic_load_explicit(&lock->last_was_writer, memory_order_relaxed)) &&
           !attempt->ignores_writers &&
           (!attempt->waits_since || kn_now() - attempt->waits_since < KN_WRITER_PREFERENCE_TIME);
}

/* Pairs with the update in kn_rwlock_release(). */
static bool take(struct kn_rwlock *lock, const struct kn_lock_attempt *attempt)
{
    int32_t holders = atomic_load_explicit(&lock->holders, memory_order_seq_cst);
    while (attempt->exclusive ? !holders
                              : holders >= 0 && !yields_to_writer(lock, attempt, holders))
        if (atomic_compare_exchange_weak_explicit(&lock->holders, &holders,
                                                  attempt->exclusive ? -1 : holders + 1,
                                                  memory_order_seq_cst, memory_order_seq_cst))
            return true;
    return false;
}

static void count_waiter(struct kn_rwlock *lock, const struct kn_lock_attempt *attempt, int change)
{
    if (attempt->exclusive)
        atomic_fetch_add_explicit(&lock->waiting_writers, change, memory_order_relaxed);
    /* Either the next try sees a release, or that release sees this. */
    atomic_fetch_add_explicit(&lock->waiters, change, memory_order_seq_cst);
}

bool kn_rwlock_try(struct kn_rwlock *lock, struct kn_lock_attempt *attempt)
{
    const uint64_t own_bit = UINT64_C(1) << kn_job.local_rank % 64;
    /* Before the try, so that any release which that misses finds the bit. */
    if (kn_unlikely(attempt->waits_since) && !(lock->ranks_to_wake & own_bit))
        lock->ranks_to_wake |= own_bit;
    bool taken = take(lock, attempt);
    if (taken && attempt->waits_since) {
        count_waiter(lock, attempt, -1);
    } else if (!taken && !attempt->waits_since) {
        attempt->waits_since = kn_now();
        count_waiter(lock, attempt, 1);
    }
    return taken;
}

bool kn_rwlock_release(struct kn_rwlock *lock, bool exclusive)
{
    atomic_store_explicit(&lock->last_was_writer, exclusive, memory_order_relaxed);
    atomic_fetch_add_explicit(&lock->holders, exclusive ? 1 : -1, memory_order_seq_cst);
    if (kn_likely(!atomic_load_explicit(&lock->waiters, memory_order_seq_cst)))
        return false;
    kn_wake_threads();
    for (uint64_t bits = lock->is_in_shared_memory ? atomic_exchange(&lock->ranks_to_wake, 0) : 0;
         bits; bits &= bits - 1)
        for (int rank = __builtin_ctzll(bits); rank < kn_job.local_size; rank += 64)
            kn_shm_wake(rank);
    return true;
}
