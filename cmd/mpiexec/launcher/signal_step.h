/* Slurm sends a job's signals to its steps and not to the batch script. So where the ranks run in
 * no step, mpiexec starts one that holds nothing but a listener. */
#pragma once

#include <sys/types.h>

#include "plan/plan.h"

/* Does nothing where no such step is needed. Call it once the first agents have been started. */
void kn_signal_step_start(const struct kn_launch_plan *plan, void (*heard)(int number));
void kn_signal_step_reaped(pid_t pid);
void kn_signal_step_stop(void);
