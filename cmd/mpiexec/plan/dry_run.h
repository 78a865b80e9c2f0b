#pragma once

#include "plan/plan.h"

/* Prints each rank's host, CPUs and command, taking every host to be like this machine. */
void kn_dry_run(const struct kn_launch_plan *plan);
