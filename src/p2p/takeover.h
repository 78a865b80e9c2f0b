/* When the progress thread takes an endpoint over from the application.
 *
 * A call that leaves work behind sets a timer. Threads that go on polling put it off, so it fires
 * only once they have stopped: waking a thread to look would cost them more. The
 * progress thread then polls, and watches the endpoint: it sleeps until a packet comes. The
 * application's next poll ends that. */
#pragma once

#include "endpoint/endpoint.h"

void kn_takeover_open(struct kn_endpoint *endpoint);

/* Whether anything depends on the endpoint's being polled, and cannot ask for that by itself. */
bool kn_endpoint_has_work(struct kn_endpoint *endpoint);

/* A poll calls this when `polls_until_check` runs out. */
void kn_takeover_check(struct kn_endpoint *endpoint);

void kn_takeover_review_slowly(struct kn_endpoint *endpoint);

/* After polling: sets the timer if there is work, or may clear it if there is none. */
KN_INLINE void kn_takeover_review(struct kn_endpoint *endpoint)
{
    if (kn_unlikely(endpoint->work | endpoint->is_timer_set | endpoint->has_network))
        kn_takeover_review_slowly(endpoint);
}

/* For a waiter that is about to sleep, and so to watch the endpoint itself. */
void kn_takeover_cancel(struct kn_endpoint *endpoint);

bool kn_takeover_is_watching(struct kn_endpoint *endpoint);

/* The rest is for the progress thread. */

/* With no lock: whether the application has polled much since the last call. */
bool kn_takeover_was_polled(struct kn_endpoint *endpoint);

/* Clears the timer, and ends the watch. Says whether the application has received packets during
 * that watch, as it does without polling where they are next in a ring. */
bool kn_takeover_begin(struct kn_endpoint *endpoint);

/* Announces a watch. The caller polls once more after KN_STORE_DELAY, and if nothing happens and
 * the watch still holds, adds the transports' descriptors to it. */
void kn_takeover_watch(struct kn_endpoint *endpoint);
void kn_takeover_watch_descriptors(struct kn_endpoint *endpoint);

/* With `sets_timer`, it will come back in a while if there is work. */
void kn_takeover_end(struct kn_endpoint *endpoint, bool sets_timer);
