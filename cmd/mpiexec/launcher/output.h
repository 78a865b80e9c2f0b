/* Labelling the ranks' output, and sending it to the console or to files. */
#pragma once

#include "launcher/job.h"

void kn_output_deliver(const struct kn_output_options *options, struct kn_job_world *world,
                       const struct kn_control_message *report);

/* Closes the files that only this world writes to. */
void kn_output_forget(const struct kn_job_world *world);
