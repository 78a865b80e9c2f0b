/* A process that outlives the agent and discards what background work writes to the ranks' outputs.
 * Without a reader, that work would get SIGPIPE or EIO. */
#pragma once

#include <stddef.h>

/* It reads these descriptors until their writers have closed them, and holds no other. */
void kn_drainer_start(const int *fds, size_t count);
