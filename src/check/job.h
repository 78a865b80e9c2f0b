/* The checker's part in the life of a process. Each function does nothing in a job that is not
 * checked. */
#pragma once

#include "check/finding.h"

/* Once the ranks have agreed on kn_job.checked_kinds, and before any packet is taken. */
void kn_check_start(void);

/* In MPI_Finalize, after the callbacks that may still use MPI. */
void kn_check_finalize(bool has_sessions);

/* After the job's last barrier. */
void kn_check_leave(void);

/* From the library's destructor. A program that exits with MPI running has had no time to tidy. */
void kn_check_exit(bool has_ended_mpi);
