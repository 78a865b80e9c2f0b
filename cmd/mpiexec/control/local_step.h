/*
 * An agent on the batch script's own node, in a Slurm step.
 *
 * When Slurm ends a job, the script's shell dies of SIGTERM, and Slurm at once kills all that the
 * script has started. Only steps get their time. So srun starts the agent, which then takes over
 * what a child of mpiexec would have inherited: descriptors, environment, directory, limits, CPUs.
 */
#pragma once

#include "control/launch_method.h"

/* Followed by the name of the socket at which mpiexec waits. */
#define KN_LOCAL_STEP_FLAG "--koine-step"

/* `srun` is the command up to its program. The pid is 0 if there is no step, or it differs from
 * this process in a way that ranks would notice. */
struct kn_running_agent kn_local_step_start(struct kn_words srun, char **environment,
                                            int64_t timeout);

/* The agent's side. Exits if it cannot take over. */
void kn_local_step_enter(const char *name, int *orders_fd, int *reports_fd);
