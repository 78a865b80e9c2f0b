/* Keeps watch for a deadlock, and answers the questions that are left at the node's mailbox. */
#pragma once

/* After the job's exchange. See kn_deadlock_setup(). */
int kn_watch_start(int library_threads);
void kn_watch_stop(void);
