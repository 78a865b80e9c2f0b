#include "p2p/progress_thread.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/thread.h"
#include "p2p/flow_control.h"
#include "p2p/long_waits.h"
#include "p2p/progress.h"
#include "p2p/progress_sleep.h"
#include "p2p/sleepers.h"
#include "p2p/takeover.h"
#include "transport/peer.h"
#include "wireup/wireup.h"

/* After a packet it polls on for about as long as a sleep and a wake-up cost, since one is often
 * the start of an exchange; and for longer if a receiver is making room for more. */
#define LINGER (30 * KN_MICROSECOND)
#define LINGER_WITH_BACKLOG (100 * KN_MICROSECOND)
/* Then the other endpoints get their turn. */
#define LONGEST_TURN (500 * KN_MICROSECOND)
/* A longer rest would hold up the next of a series of long messages. */
#define LONGEST_REST (200 * KN_MICROSECOND)
/* For a thread that is inside a call. */
#define LOCK_PATIENCE (500 * KN_MICROSECOND)

static pthread_t thread;
static atomic_bool runs;

/* What is to follow a turn. */
enum outcome { DONE, HAS_MORE, WAS_LOCKED };

static bool is_waited_on(struct kn_endpoint *endpoint)
{
    return endpoint->poller || kn_waiting_of(endpoint)->armed;
}

static bool is_wanted(struct kn_endpoint *endpoint)
{
    return kn_lock_is_wanted(&endpoint->lock) || is_waited_on(endpoint);
}

/* Says whether it stopped with more to do. */
static bool poll_until_idle(struct kn_endpoint *endpoint)
{
    const int64_t start = kn_now();
    for (int64_t last_busy = 0; !is_wanted(endpoint); kn_relax()) {
        const bool busy = kn_poll(endpoint);
        const int64_t now = kn_now();
        last_busy = busy ? now : last_busy;
        if (now - last_busy > (endpoint->backlogged.first ? LINGER_WITH_BACKLOG : LINGER))
            break;
        if (now - start > LONGEST_TURN)
            return true;
    }
    return false;
}

/* A waiter that sleeps on another endpoint may depend on any packet. */
static bool is_worth_watching(struct kn_endpoint *endpoint)
{
    return kn_endpoint_has_work(endpoint) || endpoint->control->posted_receives ||
           kn_own_process_block->sleeping_waiters;
}

/* Says whether something happened first. */
static bool watch(struct kn_endpoint *endpoint)
{
    kn_takeover_watch(endpoint);
    kn_await_stores();
    if (kn_poll(endpoint))
        return true;
    if (kn_takeover_is_watching(endpoint))
        kn_takeover_watch_descriptors(endpoint);
    return false;
}

/* `is_in_mpi` says whether some thread of the application waits or polls. */
static bool take_over(struct kn_endpoint *endpoint, bool is_in_mpi)
{
    const bool was_used = kn_takeover_begin(endpoint);
    struct kn_waiter *follower = is_waited_on(endpoint) ? NULL : kn_newest_follower(endpoint);
    if (follower)
        kn_waiter_wake(follower);
    if (follower || is_waited_on(endpoint)) {
        kn_takeover_end(endpoint, false);
        return false;
    }
    kn_take_poll_request(endpoint->control);
    bool has_more = poll_until_idle(endpoint);
    kn_shm_wake_absent_peers(endpoint);
    if (is_in_mpi)
        kn_flow_look(endpoint, kn_now());
    if (endpoint == kn_endpoints)
        kn_monitor->look();
    kn_tasks_leave_to_application(endpoint);
    const bool gives_way = was_used || is_wanted(endpoint) || kn_newest_follower(endpoint);
    if (!has_more && !gives_way && is_worth_watching(endpoint))
        has_more = watch(endpoint);
    kn_takeover_end(endpoint, gives_way);
    return has_more;
}

/* A rank of this node uses it. After a failure, the communicator may never come to exist here, and
 * that rank still needs answers. */
static enum outcome open_for_peer(int index)
{
    if (!kn_lock_try(&kn_endpoints->lock, LOCK_PATIENCE))
        return WAS_LOCKED;
    kn_endpoint_open(index);
    kn_leave();
    return HAS_MORE;
}

static enum outcome take_turn(struct kn_endpoint *endpoint, bool is_in_mpi)
{
    const int index = (int)(endpoint - kn_endpoints);
    if (!(kn_open_endpoints >> index & 1))
        return open_for_peer(index);
    if (!kn_lock_try(&endpoint->lock, LOCK_PATIENCE))
        return WAS_LOCKED;
    const bool has_more = runs && take_over(endpoint, is_in_mpi);
    kn_leave();
    return has_more ? HAS_MORE : DONE;
}

/* The endpoints that nobody has polled since the last tick. */
static uint64_t tick(bool *is_in_mpi)
{
    uint64_t neglected = 0;
    kn_progress_sleep_tick();
    KN_FOR_EACH_ENDPOINT (endpoint) {
        if (kn_takeover_was_polled(endpoint) || endpoint->control->has_waiter)
            *is_in_mpi = true;
        else
            neglected |= kn_endpoint_bit(endpoint);
    }
    return neglected | kn_monitor->is_due();
}

/* From Linux 6.12 on, a thread with a short time slice runs as soon as it wakes, even on a CPU on
 * which another computes. Older kernels ignore the request. */
static void ask_for_short_time_slice(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {.size = sizeof attributes};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
        attributes.policy != SCHED_OTHER)
        return;
    attributes.runtime = LONGEST_TURN;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

/* Linux lets a waking thread preempt one that computes only once that one has had as much of the
 * CPU. Woken sooner, it would wait for the scheduler's next tick, for up to 10 ms. The timer's
 * slack gives the margin. */
static void rest_after_turn(int64_t duration)
{
    const struct timespec rest = kn_timespec(KN_MIN(duration, LONGEST_REST));
    nanosleep(&rest, NULL);
}

static void *run(void *unused)
{
    kn_thread.is_progress_thread = true;
    kn_call = "in the background";
    /* Those with more to do, and those to try again after a pause that doubles. */
    uint64_t unfinished = 0, locked = 0;
    int64_t next_tick = kn_now() + KN_SECOND, pause = 0;
    for (bool is_prepared = false;; is_prepared = true) {
        const int64_t until_tick = KN_MAX(next_tick - kn_now(), 0);
        uint64_t due = kn_progress_sleep(unfinished ? 0
                                         : locked   ? KN_MIN(pause, until_tick)
                                                    : until_tick);
        if (!runs)
            return NULL;
        if (!is_prepared) {
            ask_for_short_time_slice();
            kn_lock_prepare_revocation();
        }
        const int64_t start = kn_now();
        const bool was_woken = due;
        bool is_in_mpi = false;
        if (start >= next_tick) {
            next_tick = start + KN_SECOND;
            due |= tick(&is_in_mpi);
        }
        due |= unfinished | locked;
        unfinished = locked = 0;
        KN_FOR_ENDPOINTS_IN (endpoint, due) {
            const enum outcome outcome = take_turn(endpoint, is_in_mpi);
            unfinished |= (uint64_t)(outcome == HAS_MORE) << (endpoint - kn_endpoints);
            locked |= (uint64_t)(outcome == WAS_LOCKED) << (endpoint - kn_endpoints);
        }
        /* A rest after a mere tick would double an idle job's wake-ups. */
        if (was_woken && !unfinished)
            rest_after_turn(kn_now() - start);
        pause = locked ? KN_MIN(2 * pause + KN_MILLISECOND, KN_SECOND) : 0;
    }
}

void kn_progress_thread_start(void)
{
    for (const struct kn_transport *const *at = kn_endpoints->transports; *at; at++)
        if ((*at)->listener)
            kn_progress_sleep_add_listener((*at)->listener());
    runs = true;
    runs = kn_thread_start(&thread, run);
}

void kn_progress_thread_stop(void)
{
    if (!runs)
        return;
    runs = false;
    kn_wake_progress_thread(kn_job.local_rank, 0);
    KN_UNLOCKED(pthread_join(thread, NULL));
    KN_FOR_EACH_ENDPOINT (endpoint) {
        KN_HOLD(endpoint);
        kn_takeover_cancel(endpoint);
    }
}

bool kn_progress_thread_runs(void)
{
    return runs;
}
