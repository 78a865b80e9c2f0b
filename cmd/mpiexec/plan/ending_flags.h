/* The flags that say how a job ends. */
#pragma once

#include "plan/flags.h"

extern const struct kn_flag kn_ending_flags[], kn_ending_parameters[], kn_ending_variables[];
