#include "p2p/wait.h"

#include "base/settings.h"
#include "node/oversubscription.h"
#include "p2p/long_waits.h"
#include "p2p/progress_thread.h"
#include "p2p/takeover.h"
#include "wireup/wireup.h"

/* Reading the clock costs several polls. */
enum { POLLS_PER_LOOK = 64 };

/* Longer than most answers take, and so short that a CPU which others want is soon given up. */
#define PURE_SPIN (20 * KN_MICROSECOND)
#define FIRST_SLEEP (20 * KN_MILLISECOND)

/* When the poller leaves, it wakes a follower that has waited less than this. An older one is left
 * asleep, in case the poller comes back, and so may be served a millisecond late. */
#define OLD_AGE (4 * KN_MILLISECOND)

static int64_t spin_setting;

/* See KN_AS_ONE_WAIT. */
static _Thread_local struct kn_endpoint *waits_again_on __attribute__((tls_model("initial-exec")));

void kn_wait_setup(void)
{
    spin_setting = kn_setting_duration(KOINE_SPIN_TIME);
}

/* Yielding to nobody would only burn a quota. */
static int64_t spin_time(void)
{
    const struct kn_cpu_supply *supply = kn_cpu_supply();
    return supply && supply->is_rationed ? KN_MIN(spin_setting, PURE_SPIN) : spin_setting;
}

static bool is_old(const struct kn_waiter *waiter, int64_t now)
{
    return waiter->began && now - waiter->began >= OLD_AGE && kn_progress_thread_runs();
}

static void set_poller(struct kn_endpoint *endpoint, struct kn_waiter *waiter)
{
    endpoint->poller = waiter;
    atomic_store_explicit(&endpoint->control->has_waiter, waiter, memory_order_relaxed);
}

KN_INLINE void join(struct kn_waiter *waiter)
{
    struct kn_endpoint *endpoint = waiter->endpoint;
    waiter->phase = KN_WAIT_BUSY;
    waiter->idle_polls = 0;
    waiter->began = 0;
    waiter->is_displaced = false;
    waiter->record = NULL;
    atomic_store_explicit(&waiter->wake_word, 0, memory_order_relaxed);
    if (kn_unlikely(endpoint->poller)) {
        endpoint->poller->is_displaced = true;
        if (endpoint->poller_sleeps)
            kn_endpoint_wake_poller(endpoint);
    }
    set_poller(endpoint, waiter);
}

/* Takes back an announced sleep. */
static void enter_phase(struct kn_waiter *waiter, enum kn_wait_phase phase)
{
    if (waiter->phase == KN_WAIT_ARMED)
        kn_poller_disarm(waiter);
    waiter->phase = phase;
}

static int64_t idle_time(struct kn_waiter *waiter, int64_t now)
{
    waiter->began = waiter->began ?: now;
    if (waiter->phase == KN_WAIT_BUSY) {
        waiter->phase = KN_WAIT_IDLE;
        waiter->idle_since = now;
    }
    return now - waiter->idle_since;
}

static int64_t sleep_limit(int64_t idle)
{
    /* A sleep in place of a yield must not put off the idle duties. */
    if (idle < spin_time())
        return KN_MIN(spin_time() - idle, FIRST_SLEEP);
    return idle < FIRST_SLEEP ? FIRST_SLEEP : kn_longest_sleep;
}

static KN_NOINLINE void follow(struct kn_waiter *waiter)
{
    const int64_t idle = idle_time(waiter, kn_now());
    if (idle >= spin_time() && !waiter->record)
        waiter->record = kn_long_wait_begin(waiter);
    if (kn_waits_for_condition(waiter) && waiter->phase != KN_WAIT_FOLLOWER_ARMED) {
        enter_phase(waiter, KN_WAIT_FOLLOWER_ARMED);
        kn_follower_arm(waiter);
        return;
    }
    if (waiter->phase == KN_WAIT_ARMED)
        enter_phase(waiter, KN_WAIT_IDLE);
    const bool may_spin = !waiter->endpoint->yields_at_once && idle < PURE_SPIN;
    kn_follower_sleep(waiter, may_spin ? KN_MIN(PURE_SPIN, spin_time()) : 0, sleep_limit(idle));
    enter_phase(waiter, KN_WAIT_IDLE);
    waiter->is_displaced = false;
    if (kn_unlikely(kn_observer))
        kn_observer->idled(waiter->idle_since);
}

/* Whether it is the poller, or has become it. */
static KN_NOINLINE bool may_poll(struct kn_waiter *waiter)
{
    if (waiter->endpoint->poller || (waiter->is_displaced && is_old(waiter, kn_now())))
        return false;
    if (waiter->phase == KN_WAIT_FOLLOWER_ARMED)
        enter_phase(waiter, KN_WAIT_IDLE);
    waiter->is_displaced = false;
    set_poller(waiter->endpoint, waiter);
    return true;
}

/* This thread is about to stop helping them. */
static void leave_other_endpoints_to_progress_thread(const struct kn_endpoint *own)
{
    KN_FOR_ENDPOINTS_IN (other, kn_other_endpoints_used(own))
        if (kn_endpoint_was_used_last(other) && !other->control->has_waiter &&
            !(other->control->sleep.state & KN_PROGRESS_THREAD))
            kn_wake_progress_thread(kn_job.local_rank, kn_endpoint_index(other));
}

static void sleep_as_poller(struct kn_waiter *waiter, int64_t idle)
{
    struct kn_endpoint *endpoint = waiter->endpoint;
    const uint64_t received = endpoint->activity.packets_received;
    if (idle >= spin_time())
        leave_other_endpoints_to_progress_thread(endpoint);
    kn_poller_sleep(waiter, sleep_limit(idle));
    enter_phase(waiter, KN_WAIT_IDLE);
    /* Another thread takes its messages without ever waiting, and each would wake this one. */
    if (endpoint->poller == waiter && endpoint->activity.packets_received != received &&
        is_old(waiter, kn_now())) {
        waiter->is_displaced = true;
        set_poller(endpoint, NULL);
    }
}

/* One step towards a sleep. See node/sleep.h. */
static void prepare_sleep(struct kn_waiter *waiter, int64_t now, int64_t idle)
{
    struct kn_endpoint *endpoint = waiter->endpoint;
    if (waiter->phase == KN_WAIT_ARMED) {
        /* The last poll must come after the delay, and not only the look at the clock. */
        if (now - waiter->armed_since < KN_STORE_DELAY)
            waiter->idle_polls = 0;
        else if (waiter->idle_polls++ && endpoint->poller == waiter)
            sleep_as_poller(waiter, idle);
    } else if (kn_waiting_of(endpoint)->armed) {
        /* The former poller has yet to wake. */
        kn_yield(endpoint, now);
    } else if (endpoint->poller == waiter) {
        kn_takeover_cancel(endpoint);
        kn_poller_arm(waiter);
        waiter->phase = KN_WAIT_ARMED;
        waiter->armed_since = kn_now();
        waiter->idle_polls = 0;
    }
}

static KN_NOINLINE void idle_step(struct kn_waiter *waiter)
{
    struct kn_endpoint *endpoint = waiter->endpoint;
    if (waiter->phase != KN_WAIT_ARMED && kn_poll_other_endpoints(endpoint)) {
        waiter->phase = KN_WAIT_BUSY;
        return;
    }
    const int64_t now = kn_now(), idle = idle_time(waiter, now);
    const bool is_long = idle >= spin_time();
    if (is_long && !waiter->record)
        waiter->record = kn_long_wait_begin(waiter);
    if (waiter->phase != KN_WAIT_ARMED &&
        (is_long || (idle >= KN_IDLE_DUTY_INTERVAL &&
                     now - kn_waiting_of(endpoint)->last_duties >= KN_IDLE_DUTY_INTERVAL)))
        kn_idle_duties(endpoint, now);
    if (is_long || waiter->phase == KN_WAIT_ARMED) {
        prepare_sleep(waiter, now, idle);
    } else if (!kn_endpoint_may_spin(endpoint) || idle >= PURE_SPIN) {
        if (kn_yield_is_costly(endpoint, now))
            prepare_sleep(waiter, now, idle);
        else
            kn_yield(endpoint, now);
    }
}

static KN_NOINLINE void observed_idle_step(struct kn_waiter *waiter)
{
    idle_step(waiter);
    if (waiter->phase != KN_WAIT_BUSY)
        kn_observer->idled(waiter->idle_since);
}

static KN_NOINLINE void joined_step(struct kn_waiter *waiter)
{
    struct kn_endpoint *endpoint = waiter->endpoint;
    if (waiter->phase <= KN_WAIT_POLLED_ONCE)
        join(waiter);
    /* That may give up the lock, and the condition must then be tested again. */
    if (kn_unlikely(waiter->record) && kn_long_wait_step(waiter->record)) {
        enter_phase(waiter, KN_WAIT_IDLE);
        return;
    }
    if (kn_unlikely(endpoint->poller != waiter) && !may_poll(waiter)) {
        follow(waiter);
    } else if (kn_poll(endpoint)) {
        if (kn_unlikely(waiter->phase != KN_WAIT_BUSY))
            enter_phase(waiter, KN_WAIT_BUSY);
        waiter->idle_polls = 0;
        if (kn_unlikely(kn_lock_is_wanted(&endpoint->lock)))
            kn_yield(endpoint, kn_now());
    } else if (waiter->phase != KN_WAIT_ARMED && kn_endpoint_may_spin(endpoint) &&
               ++waiter->idle_polls % POLLS_PER_LOOK) {
        kn_relax();
    } else {
        /* A yield is then a tail call: each return after a context switch is mispredicted. */
        (kn_unlikely(kn_observer) ? observed_idle_step : idle_step)(waiter);
    }
}

/* With work, it joins at once: receivers must see that the sender of an RTS waits. So does one that
 * is to yield, which saves it a poll. */
KN_HOT void kn_wait_step(struct kn_waiter *waiter)
{
    if (waiter->phase == KN_WAIT_NEW && kn_likely(!waiter->endpoint->work) &&
        kn_likely(!waiter->endpoint->is_oversubscribed)) {
        waiter->phase = KN_WAIT_POLLED_ONCE;
        kn_poll(waiter->endpoint);
    } else {
        joined_step(waiter);
    }
}

void kn_wait_end(struct kn_waiter *waiter)
{
    struct kn_endpoint *endpoint = waiter->endpoint;
    if (waiter->phase != KN_WAIT_POLLED_ONCE) {
        enter_phase(waiter, KN_WAIT_BUSY);
        if (endpoint->poller == waiter)
            set_poller(endpoint, NULL);
        if (kn_unlikely(waiter->record))
            kn_long_wait_end(waiter->record);
        struct kn_waiter *next = kn_unlikely(endpoint->has_sleepers) && !endpoint->poller
                                     ? kn_newest_follower(endpoint)
                                     : NULL;
        if (next && !is_old(next, kn_now()))
            kn_waiter_wake(next);
    }
    if (endpoint != waits_again_on)
        kn_takeover_review(endpoint);
}

struct kn_endpoint *kn_begin_waits(void)
{
    struct kn_endpoint *outer = waits_again_on;
    waits_again_on = kn_held_endpoint();
    return outer;
}

void kn_end_waits(struct kn_endpoint *outer)
{
    waits_again_on = outer;
    kn_takeover_review(kn_held_endpoint());
}
