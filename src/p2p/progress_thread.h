/* The progress thread is a thread that moves packets while the application computes: when a rank of
 * the node has been kept waiting for them, and once a second besides. It runs no callback or
 * poller, so never any of the user's code. */
#pragma once

#include <stdbool.h>

/* A process that may have no more threads goes without. */
void kn_progress_thread_start(void);
void kn_progress_thread_stop(void);
bool kn_progress_thread_runs(void);
/* Whether the calling thread is the progress thread. */
bool kn_is_progress_thread(void);
