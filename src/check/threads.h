/* Calls that the process's thread level forbids. */
#pragma once

#include "check/finding.h"

/* From MPI_Init, with a level below MPI_THREAD_MULTIPLE, after kn_thread_level_watch(). */
void kn_check_threads_start(int level);

void kn_check_thread(struct kn_side side);

/* At the end of MPI, by when the other threads' calls must have returned. */
void kn_check_threads_end(void);
