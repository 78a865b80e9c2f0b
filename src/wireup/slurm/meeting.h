/* The nodes of a step meet at its first node, on a port that follows from the step's name. Each
 * end proves that it runs as the same user before anything else is read. */
#pragma once

#include "base/error.h"

/* Fills `guests` with a connection from each of the other nodes. */
int kn_meeting_host(uint64_t step, int *guests, int count);

/* `node` is Slurm's name for the first node. */
int kn_meeting_attend(uint64_t step, const char *node, int *fd);
/* Whether that failed although the first node was there, and so waits in vain. */
extern bool kn_meeting_has_refused;
