/* The PMI-1 requests that concern the whole job, which agents pass on to the launcher. */
#pragma once

#include "launcher/state.h"

/* Every request gets a reply, a spawn once its ranks have started or failed to. */
void kn_requests_serve(struct kn_launcher *launcher, struct kn_job_world *world,
                       const struct kn_control_message *request);
