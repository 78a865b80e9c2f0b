#include "rma/lock_cache.h"

#include "p2p/progress_thread.h"
#include "wireup/wireup.h"

/* A recall may take a millisecond, which a few saved round trips would not repay. */
enum { LOCKS_BEFORE_CACHING = 16 };

static bool listens(const struct kn_win *win)
{
    return win->is_listening && !win->has_no_locks_hint && kn_progress_thread_runs();
}

bool kn_lock_cache_is_wanted(struct kn_target_queue *queue)
{
    /* A process of another job may die while this job goes on, and would take the lock with it. */
    return ++queue->shared_locks > LOCKS_BEFORE_CACHING && !queue->is_on_node &&
           queue->peer->proc < kn_job.size && listens(queue->target->win);
}

static void count_cached_locks(struct kn_win *win, int change)
{
    win->cached_locks += change;
    kn_win_update_listening(win);
}

void kn_lock_cache_granted(struct kn_target_queue *queue)
{
    queue->cached_lock = KN_CACHED_LOCK_IN_USE;
    count_cached_locks(queue->target->win, 1);
}

/* A lock that is in use goes back with MPI_Win_unlock, like any other. */
void kn_lock_cache_recall_arrived(struct kn_target_queue *queue)
{
    struct kn_win *win = queue->target->win;
    if (queue->cached_lock == KN_CACHED_LOCK_IDLE) {
        const struct kn_header unlock =
            kn_wire_header(KN_WIRE_BATCH, win, KN_SYNC_UNLOCK_SHARED, 0);
        kn_peer_send_copy(queue->peer, &unlock, NULL);
    }
    queue->cached_lock = KN_NO_CACHED_LOCK;
    count_cached_locks(win, -1);
}

void kn_lock_cache_ask_for_recall(struct kn_target *target)
{
    struct kn_win *win = target->win;
    if (atomic_exchange(&target->lock->caching, KN_CACHING_ENDED) != KN_CACHING_BEGUN)
        return;
    if (target->rank == win->rank) {
        kn_lock_cache_recall(win);
        return;
    }
    const struct kn_header header = kn_wire_header(KN_WIRE_WRITER_WAITS, win, 0, 0);
    kn_peer_send_copy(kn_peer_of(kn_win_proc(win, target->rank)), &header, NULL);
}

/* Either a writer's exchange sees that caching has begun, or this sees that it has ended. */
bool kn_lock_cache_admit(struct kn_win *win, struct kn_peer *origin)
{
    uint32_t caching = KN_CACHING_NOT_BEGUN;
    if (!listens(win) ||
        (!atomic_compare_exchange_strong(&win->locks->lock.caching, &caching, KN_CACHING_BEGUN) &&
         caching == KN_CACHING_ENDED))
        return false;
    kn_map_put(&win->caching_origins, origin->proc, origin);
    return true;
}

void kn_lock_cache_recall(struct kn_win *win)
{
    const struct kn_header recall =
        kn_wire_header(KN_WIRE_LOCK_RECALL, win, (uint32_t)win->rank, 0);
    win->locks->lock.caching = KN_CACHING_ENDED;
    for (size_t i = 0; i < win->caching_origins.capacity; i++)
        if (win->caching_origins.entries[i].value)
            kn_peer_send_copy(win->caching_origins.entries[i].value, &recall, NULL);
    kn_map_clear(&win->caching_origins);
}
