/* The PMI barrier of a world. Each agent reports once all its ranks have arrived, and gets the keys
 * and values of all agents with the release. */
#pragma once

#include "launcher/state.h"

void kn_barrier_on_arrived(struct kn_launcher *launcher, struct kn_job_world *world,
                           const struct kn_control_message *report);

/* Ends the job if ranks wait, in the barrier or in MPI_Init, for one that has ended. */
void kn_barrier_check(struct kn_launcher *launcher, const struct kn_job_world *world);
