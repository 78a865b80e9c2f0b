/* The failure detector of a job that tolerates failures. Every survivor learns of every failure,
 * and a process that is slow or stopped has not failed.
 *
 * It has two threads, which sleep and take no endpoint's lock. One waits for the death of the
 * node's next rank (node_watch.h). The other does the rest: it passes on what is known (notices.h),
 * watches a few processes elsewhere (neighbours.h, watch.h), and calls kn_proc_declare_failed().
 * Only that thread uses the other headers of this folder, unless they say otherwise. */
#pragma once

#include "transport/foreign.h"

/* Before the job's exchange, and after it. */
int kn_detector_prepare(void);
int kn_detector_start(void);

/* The list of failed processes has grown. Any thread may call this, with any lock or none. */
void kn_detector_wake(void);

/* Likewise: a transport has lost the process, and cannot tell which of the two is at fault. In the
 * end that one is declared, or this one ends. False if the detector does not run. */
bool kn_detector_suspect(int proc, const char *text);

/* With endpoint 0's lock. Gives the port at which other jobs may watch this process, or 0. */
int kn_detector_listen(uint16_t *port);
/* Likewise: from now on that process of another job is needed, or no longer. */
void kn_detector_note_need(int proc, const struct kn_proc_address *address, bool is_needed);

/* After the last agreement of MPI_Finalize. The others do not take this exit for a failure. */
void kn_detector_stop(void);
/* Whether a rank of this job has called that. Waiters are woken when it changes. */
bool kn_detector_job_has_finished(void);
/* The same of a job that is or was needed. Endpoint 0 is notified as of a failure. */
bool kn_detector_other_job_has_finished(uint64_t job);
