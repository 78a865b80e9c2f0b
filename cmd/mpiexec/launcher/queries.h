/* Asking the ranks what they wait for: at the time limit, and on behalf of `koine why`. */
#pragma once

#include "launcher/job.h"

/* Queries go to the agent of the world's first rank. `launch` is as in common/launch.h. */
void kn_queries_init(const struct kn_job_world *world, uint64_t launch);

/* Prints the report, if one comes soon, and calls `then`. */
void kn_queries_ask_last(void (*then)(void));

void kn_queries_take_answer(const struct kn_control_message *answer);
