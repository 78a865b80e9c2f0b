#pragma once

#include "plan/plan.h"

/* How to reach the hosts of a plan whose ranks are placed. */
struct kn_launch_method kn_launch_method_choose(const struct kn_launch_plan *plan);
