/* The progress thread gives asynchronous progress: it polls the endpoints that have work while the
 * application computes. It sleeps until a timer (takeover.h), a packet or another rank of the node
 * wakes it, and once a second looks at the endpoints that nobody polls. It runs none of the user's
 * code. */
#pragma once

#include <stdbool.h>

/* A process that may have no more threads goes without. */
void kn_progress_thread_start(void);
void kn_progress_thread_stop(void);
bool kn_progress_thread_runs(void);
