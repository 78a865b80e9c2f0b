#include "p2p/sleepers.h"

#include <errno.h>
#include <poll.h>

#include "base/futex.h"
#include "base/log.h"
#include "p2p/packet.h"
#include "p2p/takeover.h"
#include "transport/contact.h"
#include "transport/peer.h"

/* A follower's wake_word. */
enum { WOKEN, SPINNING, SLEEPING };

static void note_sleepers(struct kn_endpoint *endpoint)
{
    const struct kn_waiting *waiting = kn_waiting_of(endpoint);
    endpoint->has_sleepers =
        endpoint->poller_sleeps || waiting->followers.first || waiting->outside_waiter_count;
}

/* Lets its requests find it, or with NULL no longer. */
static void set_waiter(const struct kn_wait_subject *subject, struct kn_waiter *waiter)
{
    if (subject->request)
        subject->request->waiter = waiter;
    else if (subject->requests)
        subject->requests->set_waiter(subject->requests, waiter);
}

void kn_poller_arm(struct kn_waiter *waiter)
{
    struct kn_endpoint *endpoint = waiter->endpoint;
    struct kn_waiting *waiting = kn_waiting_of(endpoint);
    if (endpoint->has_network && !waiting->doorbell &&
        (waiting->doorbell = kn_doorbell_open(&endpoint->control->sleep)) < 0)
        kn_fatal("cannot open a Unix socket: %s; see ulimit -n", strerror(errno));
    waiting->armed = waiter;
    waiter->expected =
        kn_transports_sleep_state(endpoint) | (endpoint->has_network ? KN_AT_DOORBELL : 0);
    kn_count_sleeping_waiter(1);
    /* Pairs with the exchange of a waker, and comes before the last look for news. */
    atomic_store_explicit(&endpoint->control->sleep.state, waiter->expected, memory_order_seq_cst);
}

static void sleep_at_doorbell(int doorbell, const int *fds, int count, int64_t timeout)
{
    struct pollfd watched[KN_MOST_TRANSPORTS + 1];
    for (int i = 0; i <= count; i++)
        watched[i] = (struct pollfd){.fd = i < count ? fds[i] : doorbell, .events = POLLIN};
    const struct timespec limit = kn_timespec(timeout);
    if (ppoll(watched, count + 1, &limit, NULL) > 0 && watched[count].revents)
        kn_doorbell_drain(doorbell);
}

void kn_poller_sleep(struct kn_waiter *waiter, int64_t timeout)
{
    struct kn_endpoint *endpoint = waiter->endpoint;
    const int doorbell = kn_waiting_of(endpoint)->doorbell;
    int fds[KN_MOST_TRANSPORTS];
    const int count = kn_transports_prepare_sleep(endpoint, fds, &timeout);
    set_waiter(&waiter->subject, waiter);
    endpoint->poller_sleeps = endpoint->has_sleepers = true;
    if (waiter->expected & KN_AT_DOORBELL)
        KN_UNLOCKED(sleep_at_doorbell(doorbell, fds, count, timeout));
    else
        KN_UNLOCKED(kn_futex_wait(&endpoint->control->sleep.state, waiter->expected, timeout));
    endpoint->poller_sleeps = false;
    note_sleepers(endpoint);
    set_waiter(&waiter->subject, NULL);
}

void kn_poller_disarm(struct kn_waiter *waiter)
{
    atomic_store_explicit(&waiter->endpoint->control->sleep.state, 0, memory_order_relaxed);
    kn_count_sleeping_waiter(-1);
    kn_waiting_of(waiter->endpoint)->armed = NULL;
}

void kn_follower_arm(struct kn_waiter *waiter)
{
    waiter->expected = atomic_fetch_or(&waiter->endpoint->control->store_count, 1) | 1;
    kn_await_stores();
}

static void sleep_on_wake_word(_Atomic uint32_t *word, int64_t spin, int64_t timeout)
{
    for (const int64_t start = kn_now(); *word != WOKEN && kn_now() - start < spin;)
        kn_relax();
    if (atomic_compare_exchange_strong(word, &(uint32_t){SPINNING}, SLEEPING))
        kn_futex_wait(word, SLEEPING, timeout);
}

static void count_follower(struct kn_waiter *waiter, int change)
{
    struct kn_waiting *waiting = kn_waiting_of(waiter->endpoint);
    (change > 0 ? kn_list_append : kn_list_remove)(&waiting->followers, &waiter->among_followers);
    waiting->probing_followers += waiter->subject.probe ? change : 0;
    waiting->condition_followers += kn_waits_for_condition(waiter) ? change : 0;
    kn_endpoint_add_work(waiter->endpoint, change);
    note_sleepers(waiter->endpoint);
    set_waiter(&waiter->subject, change > 0 ? waiter : NULL);
}

void kn_follower_sleep(struct kn_waiter *waiter, int64_t spin, int64_t timeout)
{
    struct kn_endpoint *endpoint = waiter->endpoint;
    atomic_store_explicit(&waiter->wake_word, SPINNING, memory_order_relaxed);
    count_follower(waiter, 1);
    kn_expect_progress(endpoint);
    if (kn_waits_for_condition(waiter))
        KN_UNLOCKED(kn_futex_wait(&endpoint->control->store_count, waiter->expected, timeout));
    else
        KN_UNLOCKED(sleep_on_wake_word(&waiter->wake_word, spin, timeout));
    count_follower(waiter, -1);
    atomic_store_explicit(&waiter->wake_word, WOKEN, memory_order_relaxed);
}

static struct kn_waiter *follower_of(const struct kn_link *link)
{
    return link ? KN_CONTAINER(link, struct kn_waiter, among_followers) : NULL;
}

struct kn_waiter *kn_newest_follower(struct kn_endpoint *endpoint)
{
    return follower_of(kn_waiting_of(endpoint)->followers.last);
}

/* The lock keeps it from leaving its wait meanwhile. */
void kn_waiter_wake(struct kn_waiter *waiter)
{
    struct kn_endpoint *endpoint = waiter->endpoint;
    if (waiter == kn_waiting_of(endpoint)->armed)
        kn_endpoint_wake_poller(endpoint);
    else if (kn_waits_for_condition(waiter))
        kn_control_block_note_store(endpoint->control);
    else if (waiter->wake_word != WOKEN && atomic_exchange(&waiter->wake_word, WOKEN) == SLEEPING)
        kn_futex_wake_all(&waiter->wake_word);
}

void kn_add_outside_waiter(struct kn_endpoint *endpoint, const struct kn_endpoint *home, int change)
{
    struct kn_waiting *waiting = kn_waiting_of(endpoint);
    waiting->outside_waiters[kn_endpoint_index(home)] += change;
    waiting->outside_waiter_count += change;
    note_sleepers(endpoint);
    kn_endpoint_add_work(endpoint, change);
    kn_takeover_review(endpoint);
}

void kn_wake_condition_waiters(struct kn_endpoint *endpoint)
{
    const struct kn_waiting *waiting = kn_waiting_of(endpoint);
    if (endpoint->poller_sleeps && kn_waits_for_condition(waiting->armed))
        kn_endpoint_wake_poller(endpoint);
    if (waiting->condition_followers)
        kn_control_block_note_store(endpoint->control);
}

void kn_wake_after_poll(struct kn_endpoint *endpoint)
{
    /* The transports may need other descriptors watched now. */
    if (endpoint->poller_sleeps)
        kn_endpoint_wake_poller(endpoint);
    kn_wake_condition_waiters(endpoint);
}

static void wake_outside_waiters(const struct kn_waiting *waiting)
{
    KN_FOR_ENDPOINTS_IN (home, waiting->outside_waiter_count ? kn_open_endpoints : 0) {
        if (waiting->outside_waiters[kn_endpoint_index(home)]) {
            kn_endpoint_wake_poller(home);
            kn_control_block_note_store(home->control);
        }
    }
}

void kn_wake_for_request(struct kn_endpoint *endpoint, const struct kn_request *request)
{
    const struct kn_waiting *waiting = kn_waiting_of(endpoint);
    if (request->waiter)
        kn_waiter_wake(request->waiter);
    if (request->callback && endpoint->poller_sleeps)
        kn_endpoint_wake_poller(endpoint);
    kn_wake_condition_waiters(endpoint);
    wake_outside_waiters(waiting);
}

void kn_wake_all_waiters(void)
{
    struct kn_endpoint *endpoint = kn_held_endpoint();
    const struct kn_waiting *waiting = kn_waiting_of(endpoint);
    /* Also one that is only preparing to sleep. */
    kn_endpoint_wake_poller(endpoint);
    KN_LIST_FOR_EACH (link, &waiting->followers)
        kn_waiter_wake(follower_of(link));
    wake_outside_waiters(waiting);
}

static void wake_if_probed(struct kn_waiter *waiter, uint64_t context, int source, int tag)
{
    const struct kn_envelope *probe = waiter->subject.probe;
    if (probe && kn_envelope_context(probe) == context &&
        kn_matches(probe->rank, probe->tag, source, tag))
        kn_waiter_wake(waiter);
}

void kn_wake_for_message(struct kn_endpoint *endpoint, uint64_t context, int source, int tag)
{
    const struct kn_waiting *waiting = kn_waiting_of(endpoint);
    if (endpoint->poller_sleeps)
        wake_if_probed(waiting->armed, context, source, tag);
    if (waiting->probing_followers)
        KN_LIST_FOR_EACH (link, &waiting->followers)
            wake_if_probed(follower_of(link), context, source, tag);
    kn_wake_condition_waiters(endpoint);
}

void kn_peer_has_settled(struct kn_peer *peer)
{
    kn_wake_threads();
    kn_endpoint_wake_poller(peer->endpoint);
}
