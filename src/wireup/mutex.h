/* The wire-up's mutex guards the connection to the launcher, from a request to its reply, and the
 * state of the launch protocol. A thread may take it while it holds an endpoint's lock, but takes
 * no other lock and makes no progress until it has released this one.
 *
 * Placement queries and the rest of kn_job need no lock, since they do not change after the
 * exchange. kn_wireup_abort() never takes it. */
#pragma once

#include <stdbool.h>

/* Holds the mutex until the end of the scope. In a forked child it does nothing, since a thread
 * that the child lacks may have held it. The connection is the parent's, so the child must not use
 * it: it would read the parent's replies. */
#define KN_HOLD_WIREUP()                                                                           \
    __attribute__((cleanup(kn_wireup_unlock), unused)) bool held = kn_wireup_lock()

/* Each says whether it has taken the mutex. */
bool kn_wireup_lock(void);
bool kn_wireup_try_lock(void);
void kn_wireup_unlock(const bool *is_held);
