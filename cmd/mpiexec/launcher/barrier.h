/* The PMI barrier of a world. Each agent reports once all its ranks have arrived, and gets the keys
 * and values of all agents with the release. With fault tolerance it does not wait for the dead. */
#pragma once

#include "launcher/state.h"

/* A rank has called MPI_Init that many times. */
void kn_barrier_on_initialized(struct kn_launcher *launcher, struct kn_job_world *world,
                               uint32_t inits);
void kn_barrier_on_arrived(struct kn_launcher *launcher, struct kn_job_world *world,
                           const struct kn_control_message *report);

/* Releases the barrier if it is complete. Ends the job if ranks wait, in the barrier or in
 * MPI_Init, for one that has ended. */
void kn_barrier_check(struct kn_launcher *launcher, struct kn_job_world *world);

/* Call it once for each rank of that agent that ends. */
void kn_barrier_excuse_if_empty(struct kn_job_world *world, uint32_t agent);

/* Whether all of that agent's ranks have entered the barriers of MPI_Init. */
bool kn_barrier_share_has_joined(const struct kn_job_world *world, uint32_t agent);
