#include "p2p/takeover.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/fork.h"
#include "endpoint/task.h"
#include "p2p/progress.h"
#include "p2p/progress_sleep.h"
#include "transport/peer.h"

/* What is left of a millisecond once a thread, and then another rank's, have been woken. */
#define DELAY (800 * KN_MICROSECOND)
/* After the progress thread had something to send, it is expected to have so again. It then comes
 * as soon as the call has returned. */
#define SHORT_DELAY (5 * KN_MICROSECOND)
/* The timer is put off once less than this is left. */
#define MARGIN (300 * KN_MICROSECOND)

/* The clock is read once in up to so many polls, while those come within this time. */
enum { MOST_POLLS_PER_CHECK = 32, POLLS_PER_IDLE_CHECK = 256 };
#define CHECK_INTERVAL (50 * KN_MICROSECOND)

struct takeover {
    /* 0 until it is needed, and -1 if there is none to be had. */
    int timer;
    int64_t deadline, last_check, last_cancelled, last_look_at_peers;
    int polls_per_check;
    /* Set after the timer fired for nothing, as it does where a program communicates and then
     * computes. Clearing it each time costs less, unless it is soon set again. */
    bool cancels_early;
    bool uses_short_delay;

    /* Whether the progress thread is polling. */
    bool is_served;
    bool is_watching, watch_has_timeout;
    int fds[KN_MOST_TRANSPORTS], fd_count;
    uint64_t received_at_watch, sent_at_begin;

    atomic_bool was_polled;
};

static struct takeover *takeover_of(struct kn_endpoint *endpoint)
{
    return kn_endpoint_state(endpoint, KN_STATE_TAKEOVER, sizeof(struct takeover));
}

void kn_takeover_open(struct kn_endpoint *endpoint)
{
    takeover_of(endpoint)->polls_per_check = 1;
}

bool kn_endpoint_has_work(struct kn_endpoint *endpoint)
{
    const struct kn_control_block *control = endpoint->control;
    if (endpoint->work)
        return true;
    if (!endpoint->has_network)
        return control->alerts & KN_WANTS_POLL && control->posted_receives;
    return control->posted_receives || !kn_transports_are_flushed(endpoint);
}

/* A delay of 0 clears it. Without a timer, the progress thread still comes once a second. */
static void set_timer(struct kn_endpoint *endpoint, int64_t delay)
{
    struct takeover *takeover = takeover_of(endpoint);
    /* The descriptors are the parent's too. */
    if (kn_is_forked_child)
        return;
    if (!takeover->timer) {
        takeover->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
        /* Each expiry is an edge, so it need never be read. */
        if (takeover->timer > 0)
            kn_progress_sleep_add(takeover->timer, EPOLLIN | EPOLLET, endpoint);
    }
    timerfd_settime(takeover->timer, 0, &(struct itimerspec){.it_value = kn_timespec(delay)}, NULL);
    if (delay)
        kn_progress_sleep_expect_descriptors();
}

static void take_over_in(struct kn_endpoint *endpoint, int64_t now, int64_t delay)
{
    takeover_of(endpoint)->deadline = now + delay;
    endpoint->is_timer_set = true;
    set_timer(endpoint, delay);
}

static void clear_timer(struct kn_endpoint *endpoint)
{
    endpoint->is_timer_set = false;
    set_timer(endpoint, 0);
}

static void stop_watching(struct kn_endpoint *endpoint)
{
    struct takeover *takeover = takeover_of(endpoint);
    if (!takeover->is_watching || kn_is_forked_child)
        return;
    atomic_store_explicit(&endpoint->control->sleep.state, 0, memory_order_relaxed);
    while (takeover->fd_count)
        kn_progress_sleep_remove(takeover->fds[--takeover->fd_count]);
    if (takeover->watch_has_timeout)
        set_timer(endpoint, 0);
    takeover->is_watching = takeover->watch_has_timeout = false;
}

bool kn_takeover_is_watching(struct kn_endpoint *endpoint)
{
    return takeover_of(endpoint)->is_watching;
}

/* A poller reviews the timer when it leaves, and so does the progress thread. */
void kn_takeover_schedule(struct kn_endpoint *endpoint)
{
    struct takeover *takeover = takeover_of(endpoint);
    if (endpoint->poller || (takeover->is_served && kn_is_progress_thread()))
        return;
    stop_watching(endpoint);
    const int64_t now = kn_now();
    takeover->cancels_early &= now - takeover->last_cancelled > DELAY - MARGIN;
    takeover->last_check = now;
    endpoint->polls_until_check = KN_MIN(endpoint->polls_until_check, takeover->polls_per_check);
    const bool is_soon = takeover->uses_short_delay && !kn_is_progress_thread();
    if (is_soon)
        endpoint->polls_until_check = 0;
    takeover->uses_short_delay = false;
    take_over_in(endpoint, now, is_soon ? SHORT_DELAY : DELAY);
}

void kn_takeover_review_slowly(struct kn_endpoint *endpoint)
{
    struct takeover *takeover = takeover_of(endpoint);
    if (endpoint->is_timer_set && !takeover->cancels_early)
        return;
    if (kn_endpoint_has_work(endpoint)) {
        kn_expect_progress(endpoint);
    } else if (endpoint->is_timer_set) {
        clear_timer(endpoint);
        takeover->last_cancelled = kn_now();
    }
}

KN_NOINLINE void kn_takeover_check(struct kn_endpoint *endpoint)
{
    struct takeover *takeover = takeover_of(endpoint);
    endpoint->polls_until_check = 0;
    if (kn_is_progress_thread())
        return;
    endpoint->polls_until_check = POLLS_PER_IDLE_CHECK;
    atomic_store_explicit(&takeover->was_polled, true, memory_order_relaxed);
    kn_take_poll_request(endpoint->control);
    if (takeover->is_watching) {
        stop_watching(endpoint);
        kn_takeover_review(endpoint);
    }
    if (!endpoint->is_timer_set && !endpoint->work)
        return;
    const int64_t now = kn_now();
    /* A thread that keeps polling puts off the progress thread, and may never come to its idle
     * duties. */
    if (endpoint->work && now - takeover->last_look_at_peers >= KN_IDLE_DUTY_INTERVAL) {
        takeover->last_look_at_peers = now;
        kn_shm_wake_stalled_peers(endpoint);
    }
    if (!endpoint->is_timer_set)
        return;
    takeover->polls_per_check = now - takeover->last_check < CHECK_INTERVAL
                                    ? KN_MIN(2 * takeover->polls_per_check, MOST_POLLS_PER_CHECK)
                                    : 1;
    takeover->last_check = now;
    endpoint->polls_until_check = takeover->polls_per_check - 1;
    if (takeover->deadline - now >= MARGIN)
        return;
    if (kn_endpoint_has_work(endpoint))
        take_over_in(endpoint, now, DELAY);
    else
        clear_timer(endpoint);
}

void kn_takeover_cancel(struct kn_endpoint *endpoint)
{
    stop_watching(endpoint);
    if (endpoint->is_timer_set)
        clear_timer(endpoint);
}

bool kn_takeover_was_polled(struct kn_endpoint *endpoint)
{
    return atomic_exchange_explicit(&takeover_of(endpoint)->was_polled, false,
                                    memory_order_relaxed);
}

bool kn_takeover_begin(struct kn_endpoint *endpoint)
{
    struct takeover *takeover = takeover_of(endpoint);
    const bool was_used =
        takeover->is_watching && takeover->received_at_watch != endpoint->activity.packets_received;
    if (endpoint->is_timer_set && kn_now() >= takeover->deadline) {
        endpoint->is_timer_set = false;
        takeover->cancels_early = !kn_endpoint_has_work(endpoint);
        takeover->polls_per_check = 1;
    }
    kn_takeover_cancel(endpoint);
    takeover->is_served = true;
    takeover->sent_at_begin = endpoint->activity.packets_sent;
    return was_used;
}

void kn_takeover_watch(struct kn_endpoint *endpoint)
{
    struct takeover *takeover = takeover_of(endpoint);
    kn_takeover_cancel(endpoint);
    takeover->is_watching = true;
    takeover->received_at_watch = endpoint->activity.packets_received;
    endpoint->polls_until_check = 0;
    atomic_store_explicit(&endpoint->control->sleep.state,
                          kn_transports_sleep_state(endpoint) | KN_PROGRESS_THREAD,
                          memory_order_seq_cst);
}

void kn_takeover_watch_descriptors(struct kn_endpoint *endpoint)
{
    struct takeover *takeover = takeover_of(endpoint);
    int fds[KN_MOST_TRANSPORTS];
    int64_t timeout = KN_SECOND;
    const int count = kn_transports_prepare_sleep(endpoint, fds, &timeout);
    for (int i = 0; i < count; i++)
        if (fds[i] >= 0 && kn_progress_sleep_add(fds[i], EPOLLIN | EPOLLONESHOT, endpoint))
            takeover->fds[takeover->fd_count++] = fds[i];
    takeover->watch_has_timeout = timeout < KN_SECOND;
    if (takeover->watch_has_timeout)
        set_timer(endpoint, KN_MAX(timeout, 1));
}

void kn_takeover_end(struct kn_endpoint *endpoint, bool sets_timer)
{
    struct takeover *takeover = takeover_of(endpoint);
    takeover->is_served = false;
    takeover->uses_short_delay |= endpoint->activity.packets_sent != takeover->sent_at_begin;
    if (sets_timer && kn_endpoint_has_work(endpoint))
        kn_expect_progress(endpoint);
}
