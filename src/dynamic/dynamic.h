/* What starting and stopping the library mean for dynamic processes. */
#pragma once

/* Before the transports open: gives a job that was spawned its parents' kn_job.name. */
int kn_dynamic_prepare(void);

/* Connects a job that was spawned to its parents. Collective over the job. */
int kn_dynamic_start(void);

/* Other jobs do not wait for this one to finalize, so it finishes what it has begun with them. */
void kn_dynamic_finish_transfers(void);

/* Closes this process's ports and unpublishes its names, before the transports close. */
void kn_dynamic_stop(void);
