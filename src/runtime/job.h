/* This process's part in its job: the wire-up and the transports, which start and stop once. A
 * launcher hears only once that a process has finished, so one that uses sessions, and may begin
 * another at any time, stays in the job until it exits. */
#pragma once

#include <stdbool.h>

/* Joins, or becomes active again. A failure to join ends the job. */
int kn_job_join(void);

bool kn_job_has_started(void);

/* Waits until every packet has left this process. */
void kn_job_flush(void);

/* Waits until every rank has called it, since until then any may need this one's progress. If any
 * `stays`, all put off leaving until they exit. */
int kn_job_leave(bool stays);

/* From now on, an exit while it is inactive leaves the job, if its status is 0 or follows
 * MPI_Finalize. */
void kn_job_leave_at_exit(void);
/* Nothing uses MPI, for the time being. */
void kn_job_become_inactive(void);
