#include "p2p/yield.h"

#include <sched.h>

#include "node/oversubscription.h"
#include "node/preferred_cpu.h"
#include "p2p/waiter.h"

/* A yield that takes this long let somebody else run. */
#define YIELD_WAS_TAKEN (3 * KN_MICROSECOND)
/* One that takes this long gave a whole time slice to a process that computes. */
#define YIELD_WAS_COSTLY KN_MILLISECOND
#define LONGEST_WITHOUT_YIELDS (250 * KN_MILLISECOND)

/* After so many yields that nobody took, a waiter spins again. */
enum { UNTAKEN_YIELDS = 4 };

bool kn_yield_is_costly(struct kn_endpoint *endpoint, int64_t now)
{
    return now < kn_waiting_of(endpoint)->sleeps_until;
}

/* The time doubles while costly yields recur. */
static void avoid_yields(struct kn_waiting *waiting, int64_t began, int64_t now)
{
    const int64_t last = waiting->sleeps_until - waiting->sleeps_from, took = now - began;
    const bool recurs = began - waiting->sleeps_until < took;
    waiting->sleeps_from = now;
    waiting->sleeps_until = now + (recurs ? KN_MIN(2 * last + took, LONGEST_WITHOUT_YIELDS) : 0);
}

void kn_yield(struct kn_endpoint *endpoint, int64_t began)
{
    int64_t now;
    KN_UNLOCKED(sched_yield(); now = kn_now());
    struct kn_waiting *waiting = kn_waiting_of(endpoint);
    if (now - began >= YIELD_WAS_COSTLY)
        avoid_yields(waiting, began, now);
    /* Ranks that sleep need no CPU. */
    const struct kn_cpu_supply *supply = kn_cpu_supply();
    endpoint->is_oversubscribed =
        supply && supply->is_oversubscribed && kn_count_ranks_awake() > supply->usable_cpus;
    if (!supply || endpoint->is_oversubscribed) {
        endpoint->yields_at_once = true;
        waiting->untaken_yields = 0;
        kn_preferred_cpu_return(now);
        return;
    }
    if (supply && !supply->is_oversubscribed && !waiting->knows_cpus)
        waiting->untaken_yields = UNTAKEN_YIELDS;
    waiting->knows_cpus = supply;
    waiting->untaken_yields = now - began < YIELD_WAS_TAKEN ? waiting->untaken_yields + 1 : 0;
    endpoint->yields_at_once =
        waiting->untaken_yields < UNTAKEN_YIELDS && now >= waiting->sleeps_until;
}
