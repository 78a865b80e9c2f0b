/* Bootstrap under plain srun: each node connects to a server on the step's first node, at a port
 * that follows from the step's name. Each end proves that it runs as the same user before anything
 * else is read. */
#pragma once

#include "base/error.h"

/* Fills `clients` with a connection from each of the other nodes. */
int kn_bootstrap_serve(uint64_t step, int *clients, int count);

/* `node` is Slurm's name for the first node. */
int kn_bootstrap_connect(uint64_t step, const char *node, int *fd);
/* Whether that failed although the first node was there, and so waits in vain. */
extern bool kn_bootstrap_was_refused;
