#include "rma/rwlock.h"

#include "base/clock.h"
#include "node/region.h"
#include "p2p/progress.h"
#include "wireup/wireup.h"

/* Readers that keep overlapping would starve a writer, so a reader does not join others while one
 * waits. But those others may be waiting for this reader, so its courtesy has a limit. */
#define COURTESY (20 * KN_MILLISECOND)

static bool gives_way(struct kn_rwlock *lock, const struct kn_claim *claim)
{
    return atomic_load_explicit(&lock->waiting_writers, memory_order_relaxed) &&
           (!claim->waits_since || kn_now() - claim->waits_since < COURTESY);
}

/* Pairs with the update in kn_rwlock_release(). */
static bool take(struct kn_rwlock *lock, const struct kn_claim *claim)
{
    int32_t holders = atomic_load_explicit(&lock->holders, memory_order_seq_cst);
    while (!holders || (holders > 0 && !claim->exclusive && !gives_way(lock, claim)))
        if (atomic_compare_exchange_weak_explicit(&lock->holders, &holders,
                                                  claim->exclusive ? -1 : holders + 1,
                                                  memory_order_seq_cst, memory_order_seq_cst))
            return true;
    return false;
}

static void count_waiter(struct kn_rwlock *lock, const struct kn_claim *claim, int change)
{
    if (claim->exclusive)
        atomic_fetch_add_explicit(&lock->waiting_writers, change, memory_order_relaxed);
    /* Either the next try sees a release, or that release sees this. */
    atomic_fetch_add_explicit(&lock->waiters, change, memory_order_seq_cst);
}

bool kn_rwlock_try(struct kn_rwlock *lock, struct kn_claim *claim)
{
    bool taken = take(lock, claim);
    if (taken && claim->waits_since) {
        count_waiter(lock, claim, -1);
    } else if (!taken && !claim->waits_since) {
        claim->waits_since = kn_now();
        count_waiter(lock, claim, 1);
    }
    return taken;
}

bool kn_rwlock_release(struct kn_rwlock *lock, bool exclusive)
{
    atomic_fetch_add_explicit(&lock->holders, exclusive ? 1 : -1, memory_order_seq_cst);
    if (kn_likely(!atomic_load_explicit(&lock->waiters, memory_order_seq_cst)))
        return false;
    kn_wake_threads();
    if (lock->is_in_shared_memory && kn_shm_anyone_sleeps())
        for (int i = 0; i < kn_job.local_size; i++)
            kn_shm_wake(kn_job_local_peer(i));
    return true;
}
