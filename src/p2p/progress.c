#include "p2p/progress.h"

#include "p2p/flow_control.h"
#include "p2p/long_waits.h"
#include "p2p/progress_thread.h"
#include "p2p/sleepers.h"
#include "p2p/takeover.h"
#include "p2p/yield.h"
#include "transport/peer.h"
#include "wireup/wireup.h"

/* A call that tests reads the clock once in so many. */
enum { TESTS_PER_DUTY = 1024 };

/* A busy endpoint gets this many polls from a thread that only helps it. */
enum { MOST_HELPING_POLLS = 8 };

KN_INLINE void count_poll(struct kn_endpoint *endpoint)
{
    endpoint->polls_since_isend++;
    if (kn_unlikely(--endpoint->polls_until_check < 0))
        kn_takeover_check(endpoint);
}

KN_INLINE bool poll_transports(struct kn_endpoint *endpoint)
{
    const bool busy = kn_transports_poll(endpoint);
    if (busy && kn_unlikely(endpoint->has_sleepers))
        kn_wake_after_poll(endpoint);
    return busy;
}

bool kn_poll_transports(struct kn_endpoint *endpoint)
{
    /* Tasks need the progress thread, so its timer must not be put off. */
    if (!kn_has_tasks(endpoint))
        count_poll(endpoint);
    return poll_transports(endpoint);
}

static bool progress_unless_waited_on(struct kn_endpoint *endpoint)
{
    KN_HOLD(endpoint);
    return !endpoint->poller && kn_progress();
}

static KN_NOINLINE bool run_tasks(struct kn_endpoint *endpoint)
{
    const uint64_t asking = kn_is_progress_thread() ? 0 : kn_take_endpoints_with_user_code();
    bool busy = kn_tasks_run(endpoint);
    if (busy && endpoint->has_sleepers)
        kn_wake_after_poll(endpoint);
    KN_FOR_ENDPOINTS_IN (other, asking & ~kn_endpoint_bit(endpoint))
        busy |= progress_unless_waited_on(other);
    return busy;
}

KN_HOT bool kn_poll(struct kn_endpoint *endpoint)
{
    count_poll(endpoint);
    bool busy = poll_transports(endpoint);
    if (kn_unlikely(kn_has_tasks(endpoint) || kn_any_endpoint_has_user_code()))
        busy |= run_tasks(endpoint);
    return busy;
}

bool kn_progress(void)
{
    struct kn_endpoint *endpoint = kn_held_endpoint();
    const bool busy = kn_poll(endpoint);
    if (busy)
        kn_takeover_review(endpoint);
    return busy;
}

bool kn_progress_everywhere(void)
{
    bool busy = false;
    KN_FOR_EACH_ENDPOINT (endpoint) {
        KN_HOLD(endpoint);
        busy |= kn_progress();
    }
    return busy;
}

static bool help(struct kn_endpoint *endpoint)
{
    KN_HOLD(endpoint);
    /* Taking it back from the progress thread would cost an idle job wake-ups. */
    if (endpoint->poller || kn_takeover_is_watching(endpoint))
        return false;
    int polls = 0;
    while (polls < MOST_HELPING_POLLS && kn_progress())
        polls++;
    if (!polls && kn_flow_of(endpoint)->throttled_rts)
        kn_flow_look(endpoint, kn_now());
    return polls;
}

bool kn_poll_other_endpoints(struct kn_endpoint *own)
{
    const uint64_t others = kn_other_endpoints_used(own);
    if (kn_likely(!others))
        return false;
    struct kn_waiting *waiting = kn_waiting_of(own);
    const uint64_t later = others & -(UINT64_C(2) << waiting->last_helped);
    waiting->last_helped = __builtin_ctzll(later ?: others);
    struct kn_endpoint *other = &kn_endpoints[waiting->last_helped];
    if (kn_endpoint_was_used_last(other))
        return help(other);
    kn_thread.locks_used &= ~kn_endpoint_bit(other);
    return false;
}

static void wake_absent_peers_of(struct kn_endpoint *endpoint)
{
    KN_HOLD(endpoint);
    kn_shm_wake_absent_peers(endpoint);
}

static void look_after_job(void)
{
    KN_HOLD(kn_endpoints);
    kn_wireup_check();
    if (kn_monitor)
        kn_monitor->look();
}

void kn_idle_duties(struct kn_endpoint *own, int64_t now)
{
    struct kn_waiting *waiting = kn_waiting_of(own);
    waiting->last_duties = now;
    kn_shm_wake_absent_peers(own);
    kn_flow_look(own, now);
    if (own == kn_endpoints && kn_monitor)
        kn_monitor->look();
    KN_FOR_ENDPOINTS_IN (other, kn_open_endpoints & ~kn_endpoint_bit(own)) {
        if (kn_take_poll_request(other->control))
            progress_unless_waited_on(other);
        else if (kn_endpoint_was_used_last(other))
            wake_absent_peers_of(other);
    }
    if (now - waiting->last_job_check < KN_SECOND)
        return;
    const bool is_first = !waiting->last_job_check;
    waiting->last_job_check = now;
    if (!is_first)
        look_after_job();
    if (!kn_progress_thread_runs())
        kn_progress_everywhere();
}

static KN_NOINLINE void after_idle_test(struct kn_endpoint *endpoint)
{
    if (kn_poll_other_endpoints(endpoint))
        return;
    struct kn_waiting *waiting = kn_waiting_of(endpoint);
    const bool has_duties = waiting->idle_tests % TESTS_PER_DUTY == 0;
    if (!has_duties && kn_may_spin())
        return;
    const int64_t now = kn_now();
    if (has_duties && now - waiting->last_duties >= KN_IDLE_DUTY_INTERVAL)
        kn_idle_duties(endpoint, now);
    if (!kn_yield_is_costly(endpoint, now) || !kn_may_spin())
        kn_yield(endpoint, now);
}

KN_HOT bool kn_poll_or_yield(struct kn_endpoint *endpoint)
{
    if (kn_poll(endpoint)) {
        kn_takeover_review(endpoint);
        return true;
    }
    if (kn_likely(++kn_waiting_of(endpoint)->idle_tests % TESTS_PER_DUTY &&
                  !kn_other_endpoints_used(endpoint) && kn_endpoint_may_spin(endpoint)))
        return false;
    after_idle_test(endpoint);
    return true;
}

void kn_progress_or_yield(void)
{
    kn_poll_or_yield(kn_held_endpoint());
}
