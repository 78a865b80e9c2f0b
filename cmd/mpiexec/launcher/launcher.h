/* The launcher is the mpiexec process that the user started. It starts the agents, completes the
 * PMI barriers, prints the ranks' output, and decides when and how the job ends. */
#pragma once

#include "plan/plan.h"

/* Runs the job and returns mpiexec's exit status. */
int kn_launcher_run(struct kn_launch_plan *plan);
