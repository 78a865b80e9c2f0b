#pragma once

#include "transport/probe_result.h"

/* Raises the soft limit on locked memory to the hard one. False if that leaves too little for a
 * NIC, and the result says so. */
bool kn_can_lock_memory(struct kn_probe_result *result);
