/* Where a job's time goes. docs/profiling.md describes it. */
#pragma once

#include "base/compiler.h"

/* If the settings ask for it. `start` is when the running call began. */
int kn_profile_start(int64_t start);

/* By all ranks, if any has a profile. The first survivor prints it, and writes the timeline. */
void kn_profile_finish(void);
