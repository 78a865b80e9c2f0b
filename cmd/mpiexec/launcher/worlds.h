/* The records of the job's worlds: the first, and those that were spawned. */
#pragma once

#include "launcher/state.h"

/* Starts a world, and agents on those of its hosts that have none. */
struct kn_job_world *kn_worlds_start(struct kn_launcher *launcher,
                                     const struct kn_world *description,
                                     const struct kn_login **host_of_rank);

/* These two give NULL if there is no such world. */
struct kn_job_world *kn_worlds_find(struct kn_launcher *launcher, uint32_t id);
struct kn_job_world *kn_worlds_find_awaited(struct kn_launcher *launcher, const char *token);

/* A spawned world's ranks and their output have ended on that agent. It may free the record. */
void kn_worlds_close_share(struct kn_launcher *launcher, struct kn_job_world *world,
                           uint32_t agent);

/* Frees a spawned world's record if it is closed, and has no failure left to tell. */
void kn_worlds_forget_if_over(struct kn_launcher *launcher, struct kn_job_world *world);

/* Takes it out of a world's list of unfinished spawns, and frees it. */
void kn_worlds_drop_spawn_request(struct kn_spawn_request **place);
