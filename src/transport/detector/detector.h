/* The failure detector of a job that tolerates failures. */
#pragma once

#include <stdbool.h>

/* Before the job's exchange, and after it. */
int kn_detector_prepare(void);
int kn_detector_start(void);

/* The list of failed processes has grown. */
void kn_detector_wake(void);

/* After the last agreement of MPI_Finalize. The others do not take this exit for a failure. */
void kn_detector_stop(void);
/* Whether a rank of this job has called that. kn_wake_threads() follows the change. */
bool kn_detector_job_has_finished(void);
