/* The flags that say how other hosts are reached. */
#pragma once

#include "plan/flags.h"

extern const struct kn_flag kn_launch_flags[], kn_launch_parameters[], kn_launch_variables[];
