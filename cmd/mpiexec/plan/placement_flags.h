/* The flags, Open MPI's parameters and the variables that choose hosts, placement and binding. */
#pragma once

#include "plan/flags.h"

extern const struct kn_flag kn_placement_flags[];
extern const struct kn_flag kn_placement_parameters[];
extern const struct kn_flag kn_placement_variables[];
