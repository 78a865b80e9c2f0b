/* Making progress: polling an endpoint's transports, and running its tasks. */
#pragma once

#include "endpoint/task.h"

/* On the held endpoint. Says whether anything happened. */
bool kn_progress(void);

/* The same for a call that tests and found nothing. It also helps the thread's other endpoints, and
 * lets other ranks run on an oversubscribed node. */
void kn_progress_or_yield(void);
/* The same inlined. False if nothing has changed. */
bool kn_poll_or_yield(struct kn_endpoint *held);

/* kn_progress() on every endpoint. */
bool kn_progress_everywhere(void);

/* The part of kn_progress() that runs no task, and so keeps the lock. */
bool kn_poll_transports(struct kn_endpoint *endpoint);

/* The part that leaves it to the caller to call kn_takeover_review() before it returns to the user.
 */
bool kn_poll(struct kn_endpoint *endpoint);

/* Polls the next of the other endpoints that this thread was the last to use. A program with one
 * thread so advances all its communicators, while threads keep away from each other's. */
bool kn_poll_other_endpoints(struct kn_endpoint *own);

/* What a thread that has had nothing to do for a while sees to, a few times in a millisecond. */
void kn_idle_duties(struct kn_endpoint *own, int64_t now);

#define KN_IDLE_DUTY_INTERVAL (250 * KN_MICROSECOND)

/* Whether the endpoint is open, and this thread was the last of the application's to use it. */
KN_INLINE bool kn_endpoint_was_used_last(const struct kn_endpoint *endpoint)
{
    return atomic_load_explicit(&endpoint->lock.last_holder, memory_order_relaxed) == &kn_thread;
}

KN_INLINE uint64_t kn_other_endpoints_used(const struct kn_endpoint *own)
{
    return kn_thread.locks_used & ~kn_endpoint_bit(own) & kn_open_endpoints;
}
