/* The PMI-1 requests that concern the whole job: spawning, and publishing names. */
#pragma once

#include "launcher/job.h"

/* Every request gets a reply, a spawn once its ranks have started or failed to. */
void kn_requests_serve(struct kn_launch_plan *plan, struct kn_job_world *world,
                       const struct kn_control_message *request);

void kn_requests_answer_spawn(struct kn_job_world *spawned);

/* Drops the spawns that the world's ranks had begun to describe. */
void kn_requests_forget(struct kn_job_world *world);
