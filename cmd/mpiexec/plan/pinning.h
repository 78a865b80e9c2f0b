/* The variables by which Intel MPI and MVAPICH bind ranks. */
#pragma once

#include "plan/options.h"

/* Sets the CPUs of the binding as they say. Returns false if they say nothing. */
bool kn_pinning_choose(const struct kn_options *options, struct kn_binding *binding);
