#include "p2p/progress_thread.h"

#include "base/futex.h"
#include "base/lock.h"
#include "base/thread.h"
#include "p2p/progress.h"
#include "p2p/watch.h"
#include "transport/peer.h"

/* How long to wait for the other end to make room for more. */
#define LINGER (100 * KN_MICROSECOND)

static pthread_t thread;
static bool runs;
static atomic_bool stopping;

static bool move_packets(void)
{
    bool moved = false;
    for (int64_t last = kn_now(); !kn_lock_is_wanted(); kn_relax()) {
        if (kn_transports_poll()) {
            moved = true;
            last = kn_now();
            kn_wake_threads();
        } else if (!kn_peers.waiting.first || kn_now() - last > LINGER) {
            break;
        }
    }
    return moved;
}

static void *serve(void *unused)
{
    _Atomic uint32_t *nudges = &kn_own_control_block->nudges;
    uint32_t nudges_seen = 0, polls_seen = 0;
    for (int64_t patience = KN_SECOND;; patience = KN_MIN(2 * patience, KN_SECOND)) {
        kn_futex_wait(nudges, nudges_seen, patience);
        uint32_t nudges_now = atomic_load_explicit(nudges, memory_order_acquire);
        if (atomic_load_explicit(&stopping, memory_order_relaxed))
            return NULL;
        uint32_t polls = atomic_load_explicit(&kn_polls, memory_order_relaxed);
        bool needed = nudges_now != nudges_seen || polls == polls_seen || kn_watcher->is_called();
        nudges_seen = nudges_now;
        polls_seen = polls;
        if (!needed || !kn_lock_borrow("in the background"))
            continue;
        /* One packet is often the start of an exchange. */
        if (!atomic_load_explicit(&stopping, memory_order_relaxed)) {
            if (move_packets())
                patience = KN_MILLISECOND / 2;
            kn_watcher->look();
        }
        kn_lock_give_back();
    }
}

void kn_progress_thread_start(void)
{
    runs = kn_thread_start(&thread, serve);
}

void kn_progress_thread_stop(void)
{
    if (!runs)
        return;
    runs = false;
    atomic_store_explicit(&stopping, true, memory_order_relaxed);
    kn_control_block_nudge(kn_own_control_block);
    KN_UNLOCKED(pthread_join(thread, NULL));
}

bool kn_progress_thread_runs(void)
{
    return runs;
}

bool kn_is_progress_thread(void)
{
    return runs && pthread_equal(pthread_self(), thread);
}
