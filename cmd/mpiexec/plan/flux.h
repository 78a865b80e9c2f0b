/* The hosts of the Flux instance that FLUX_URI names, as that of `flux batch` or `flux alloc`. */
#pragma once

#include "plan/allocation.h"

/* A slot for each core of a node that is up, and the rank of each host's broker. If the instance is
 * not this job's to use, it leaves the hosts empty and sets allocation->passed_over. */
void kn_flux_read(struct kn_allocation *allocation, const char *variable);
