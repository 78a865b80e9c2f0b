/* Looks for a deadlock, and answers the queries in the node's query mailbox. */
#pragma once

/* After the job's exchange. See kn_deadlock_setup(). */
int kn_monitor_start(int library_threads);
void kn_monitor_stop(void);
