/* What reports say of launchers, beside kn_wireup_probe_results(). */
#pragma once

#include "wireup/wireup.h"

/* What started this job, such as "srun". After kn_wireup_start(). */
const char *kn_wireup_launcher_title(void);
/* The candidate that was chosen, such as "pmix". */
const char *kn_wireup_protocol(void);

/* Whether this machine has what the candidate at that place needs, and what that is; false past the
 * last. It talks to no launcher. */
bool kn_wireup_inspect(int place, struct kn_wireup_probe_result *result);
