/* What a rank does while nothing happens: it spins, then yields its CPU between polls, then sleeps.
 * One thread sleeps on the transports; any others sleep until that one wakes. */
#include <sched.h>

#include "base/cgroup.h"
#include "base/futex.h"
#include "base/lock.h"
#include "base/memory.h"
#include "base/settings.h"
#include "node/preferred_cpu.h"
#include "p2p/flow_control.h"
#include "p2p/progress.h"
#include "p2p/watch.h"
#include "transport/peer.h"
#include "wireup/wireup.h"

enum phase { FRESH, IDLE, DROWSY };

/* Reading the clock costs several polls. */
enum { POLLS_PER_LOOK = 64 };

/* Longer than most answers take, and so short that a CPU which others want is soon given up. */
#define PURE_SPIN (20 * KN_MICROSECOND)
/* A yield that takes this long let somebody else run. */
#define YIELD_WAS_TAKEN (3 * KN_MICROSECOND)
/* One that takes this long gave a whole time slice to a process that computes. */
#define YIELD_WAS_COSTLY KN_MILLISECOND
#define LONGEST_WITHOUT_YIELDS (250 * KN_MILLISECOND)
/* Far longer than a store takes to become visible. See node/sleep.h. */
#define GRACE (3 * KN_MICROSECOND)
#define FIRST_SLEEP (20 * KN_MILLISECOND)

struct kn_list kn_waits;
const struct kn_watcher *kn_watcher;

static int64_t spin_time;
/* Until all the node's ranks have started, they may need this CPU to do so. */
static bool crowded = true, crowding_is_known;
/* Also set while other jobs or threads turn out to want the CPU. */
static bool yields_at_once = true;
static unsigned lonely_yields;
/* 0 until that is known. */
static int usable_cpus;
/* A rank that yields waits for its next turn, while one that sleeps runs as soon as it is woken. So
 * after costly yields a rank sleeps instead, for a time that doubles while they recur. */
static int64_t sleeps_from, sleeps_until;

static struct kn_nap nap;
static bool nap_is_taken;
static unsigned followers;
static _Atomic uint32_t awakenings;

void kn_wait_setup(void)
{
    spin_time = kn_setting_duration(KOINE_SPIN_TIME);
}

static void judge_crowding(void)
{
    int cpus = kn_node_cpus();
    if (!cpus)
        return;
    double quota = kn_job.local_size > cpus ? kn_node_quota() : kn_cpu_quota();
    /* Yielding to nobody would only burn the quota. */
    if (quota < KN_MIN(kn_job.local_size, cpus))
        spin_time = KN_MIN(spin_time, PURE_SPIN);
    usable_cpus = (int)KN_MIN(cpus, quota);
    crowded = yields_at_once = kn_job.local_size > usable_cpus;
    crowding_is_known = true;
    kn_preferred_cpu_choose(cpus);
}

bool kn_is_oversubscribed(void)
{
    if (kn_unlikely(!crowding_is_known))
        judge_crowding();
    return crowded;
}

bool kn_may_spin(void)
{
    return !yields_at_once && !kn_lock_is_wanted();
}

static void shun_yields(int64_t began, int64_t now)
{
    int64_t last = sleeps_until - sleeps_from, took = now - began;
    bool recurs = began - sleeps_until < took;
    sleeps_from = now;
    sleeps_until = now + (recurs ? KN_MIN(2 * last + took, LONGEST_WITHOUT_YIELDS) : 0);
}

static void yield(int64_t began)
{
    int64_t now;
    KN_UNLOCKED(sched_yield(); now = kn_now());
    if (now - began >= YIELD_WAS_COSTLY)
        shun_yields(began, now);
    /* Ranks that sleep are no crowd. */
    if (kn_is_oversubscribed() && kn_shm_count_awake() > usable_cpus) {
        yields_at_once = true;
        lonely_yields = 0;
        kn_preferred_cpu_return(now);
        return;
    }
    lonely_yields = now - began < YIELD_WAS_TAKEN ? lonely_yields + 1 : 0;
    yields_at_once = lonely_yields < 4 && now >= sleeps_until;
}

static void watch_job(int64_t now)
{
    static int64_t last_nudge, last_check;
    if (now - last_nudge >= KN_MILLISECOND) {
        last_nudge = now;
        kn_shm_nudge_debtors();
        kn_flow_look(now);
        if (kn_watcher)
            kn_watcher->look();
    }
    if (now - last_check < KN_SECOND)
        return;
    if (last_check)
        kn_wireup_check();
    last_check = now;
}

static KN_NOINLINE void wake_sleepers(void)
{
    kn_control_block_wake(kn_own_control_block, KN_ASLEEP);
    if (followers) {
        followers = 0;
        atomic_fetch_add_explicit(&awakenings, 1, memory_order_relaxed);
        kn_futex_wake_all(&awakenings);
    }
}

void kn_wake_threads(void)
{
    if (kn_unlikely(nap_is_taken))
        wake_sleepers();
}

static void end_nap(void)
{
    kn_sleep_end();
    wake_sleepers();
    nap_is_taken = false;
}

static void freshen(struct kn_waiter *waiter)
{
    if (waiter->phase == DROWSY)
        end_nap();
    waiter->phase = FRESH;
}

static void record(struct kn_waiter *waiter)
{
    waiter->record = KN_NEW(struct kn_wait);
    *waiter->record = (struct kn_wait){.call = kn_call,
                                       .subject = kn_thread.subject,
                                       .request = waiter->request,
                                       .probe = waiter->probe,
                                       .since = waiter->idle_since};
    kn_list_append(&kn_waits, &waiter->record->link);
    kn_activity.other++;
}

void kn_wait_end(struct kn_waiter *waiter)
{
    freshen(waiter);
    if (waiter->record) {
        kn_list_remove(&kn_waits, &waiter->record->link);
        free(waiter->record);
        kn_activity.other++;
        if (kn_watcher)
            kn_watcher->wait_ended();
    }
}

static void doze(struct kn_waiter *waiter, int64_t now)
{
    int64_t idle = now - waiter->idle_since;
    int64_t timeout = idle < FIRST_SLEEP ? FIRST_SLEEP : KN_SECOND;
    /* A sleep in place of a yield must not put off watch_job(). */
    if (idle < spin_time)
        timeout = KN_MIN(timeout, spin_time - idle);
    if (waiter->phase == DROWSY) {
        if (now - waiter->drowsy_since < GRACE) {
            waiter->idle_polls = 0;
            return;
        }
        /* The last poll must come after the grace, not only the look at the clock. */
        if (waiter->idle_polls++ == 0)
            return;
        kn_nap_take(&nap, timeout);
        end_nap();
        waiter->phase = IDLE;
    } else if (nap_is_taken) {
        uint32_t seen = atomic_load_explicit(&awakenings, memory_order_relaxed);
        followers++;
        KN_UNLOCKED(kn_futex_wait(&awakenings, seen, timeout));
    } else {
        nap_is_taken = true;
        kn_nap_announce(&nap);
        waiter->phase = DROWSY;
        waiter->drowsy_since = kn_now();
        waiter->idle_polls = 0;
    }
}

static KN_NOINLINE void wait_slowly(struct kn_waiter *waiter)
{
    int64_t now = kn_now();
    if (waiter->phase == FRESH) {
        waiter->phase = IDLE;
        waiter->idle_since = now;
    }
    int64_t idle = now - waiter->idle_since;
    if (idle >= spin_time) {
        if (!waiter->record)
            record(waiter);
        watch_job(now);
        doze(waiter, now);
    } else if (!kn_may_spin() || idle >= PURE_SPIN) {
        if (now < sleeps_until || waiter->phase == DROWSY)
            doze(waiter, now);
        else
            yield(now);
    }
    if (kn_unlikely(kn_observer))
        kn_observer->idled(waiter->idle_since);
}

void kn_wait_step(struct kn_waiter *waiter)
{
    if (kn_unlikely(waiter->record) && kn_watcher)
        kn_watcher->attend(waiter->record);
    if (kn_progress()) {
        if (kn_unlikely(waiter->phase != FRESH))
            freshen(waiter);
        waiter->idle_polls = 0;
        if (kn_unlikely(kn_lock_is_wanted()))
            yield(kn_now());
    } else if (waiter->phase != DROWSY && kn_may_spin() && ++waiter->idle_polls % POLLS_PER_LOOK) {
        kn_relax();
    } else {
        wait_slowly(waiter);
    }
}

void kn_progress_or_yield(void)
{
    static unsigned idle_calls;
    if (kn_progress())
        return;
    bool look = ++idle_calls % (16 * POLLS_PER_LOOK) == 0;
    if (!look && kn_may_spin())
        return;
    int64_t now = kn_now();
    if (look)
        watch_job(now);
    if (now >= sleeps_until || !kn_may_spin())
        yield(now);
}
