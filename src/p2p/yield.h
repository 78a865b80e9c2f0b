/* Whether a thread that has nothing to do may spin, and giving up its CPU if not. */
#pragma once

#include "endpoint/endpoint.h"

/* Whether a brief spin that does nothing else keeps no other rank or thread from running. */
KN_INLINE bool kn_endpoint_may_spin(const struct kn_endpoint *endpoint)
{
    return !endpoint->yields_at_once && !kn_lock_is_wanted(&endpoint->lock);
}

KN_INLINE bool kn_may_spin(void)
{
    return kn_endpoint_may_spin(kn_held_endpoint());
}

/* Gives up the lock meanwhile, and learns from the time that it takes whether others want the CPU.
 */
void kn_yield(struct kn_endpoint *endpoint, int64_t now);

/* Whether yields have lately given whole time slices away. A thread that yields waits for its next
 * turn, while one that sleeps runs as soon as it is woken, so a waiter then sleeps instead. */
bool kn_yield_is_costly(struct kn_endpoint *endpoint, int64_t now);
