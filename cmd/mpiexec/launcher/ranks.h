/* What it means for the job that ranks have started, failed to start, aborted or exited. */
#pragma once

#include "launcher/state.h"

void kn_ranks_on_started(struct kn_launcher *launcher, struct kn_job_world *world,
                         const struct kn_control_message *report);
void kn_ranks_on_failing(struct kn_launcher *launcher, const struct kn_control_message *report);
void kn_ranks_on_abort(struct kn_launcher *launcher, struct kn_job_world *world,
                       const struct kn_control_message *report);
void kn_ranks_on_exited(struct kn_launcher *launcher, struct kn_job_world *world,
                        const struct kn_control_message *report);

/* That agent is lost, in a job with fault tolerance. The world's record may be freed. */
void kn_ranks_on_lost(struct kn_launcher *launcher, struct kn_job_world *world, uint32_t agent,
                      const char *why);

/* Call it when the number of running or of blocked ranks has changed. */
void kn_ranks_check_blocked(struct kn_launcher *launcher);
