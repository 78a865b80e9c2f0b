/* The PMI requests by which ranks spawn new worlds. */
#pragma once

#include "launcher/state.h"

/* Serves one "mcmd=spawn", which describes one program. The last starts the world. */
void kn_spawns_serve(struct kn_launcher *launcher, struct kn_job_world *parent,
                     const struct kn_control_message *message, struct kn_words fields);

/* Kills the world's ranks. The job goes on, and the parents are told the first reason. */
void kn_spawns_fail(struct kn_launcher *launcher, struct kn_job_world *spawned, const char *why);

/* Replies to the parent, once the world's ranks have started or failed to. */
void kn_spawns_answer(struct kn_launcher *launcher, struct kn_job_world *spawned);

void kn_spawns_serve_status(struct kn_launcher *launcher, const struct kn_control_message *message,
                            struct kn_words fields);
