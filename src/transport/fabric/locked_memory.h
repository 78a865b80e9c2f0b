#pragma once

#include "transport/probe_result.h"

/* Whether the limit on locked memory does not bind this process. */
bool kn_may_lock_any_amount(void);

/* Raises the soft limit on locked memory to the hard one. False if that leaves too little for a
 * NIC, and the result says so. */
bool kn_can_lock_memory(struct kn_probe_result *result);
