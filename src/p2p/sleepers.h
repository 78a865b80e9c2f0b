/* Putting waiters to sleep, and waking those that have news. See waiter.h. */
#pragma once

#include "p2p/waiter.h"

/* The poller: announces a sleep, takes it with no lock, and takes the announcement back. */
void kn_poller_arm(struct kn_waiter *waiter);
void kn_poller_sleep(struct kn_waiter *waiter, int64_t timeout);
void kn_poller_disarm(struct kn_waiter *waiter);

/* A follower. Only one that waits for a condition needs the first, since other ranks must be able
 * to wake it. It spins for `spin` before it sleeps. */
void kn_follower_arm(struct kn_waiter *waiter);
void kn_follower_sleep(struct kn_waiter *waiter, int64_t spin, int64_t timeout);

/* The one that is to poll next, or NULL. */
struct kn_waiter *kn_newest_follower(struct kn_endpoint *endpoint);

/* No effect on one that is awake. */
void kn_waiter_wake(struct kn_waiter *waiter);

/* Counts, or with -1 takes back, a waiter of `home` that requests of `endpoint` must wake too. */
void kn_add_outside_waiter(struct kn_endpoint *endpoint, const struct kn_endpoint *home,
                           int change);

/* Each of these is only for an endpoint that has sleepers. */
void kn_wake_condition_waiters(struct kn_endpoint *endpoint);
void kn_wake_after_poll(struct kn_endpoint *endpoint);
void kn_wake_for_request(struct kn_endpoint *endpoint, const struct kn_request *request);
void kn_wake_for_message(struct kn_endpoint *endpoint, uint64_t context, int source, int tag);

/* Of the held endpoint, whatever they wait for. */
void kn_wake_all_waiters(void);

/* Call this after a change that may make the condition of a KN_WAIT_UNTIL on the held endpoint
 * true. Completing a request, and a poll in which anything happens, do so. */
KN_INLINE void kn_wake_threads(void)
{
    struct kn_endpoint *endpoint = kn_held_endpoint();
    if (kn_unlikely(endpoint->has_sleepers))
        kn_wake_condition_waiters(endpoint);
}
