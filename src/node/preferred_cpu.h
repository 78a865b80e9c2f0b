/* The kernel spreads processes that keep yielding unevenly, and takes long to correct that. So on
 * an oversubscribed node each rank has a preferred CPU, to which it moves when it waits. It is not
 * bound there: while it computes, the kernel is free to move it. */
#pragma once

#include <stdint.h>

/* Gives this rank one, if it may run on all of the node's CPUs and they are too few. */
void kn_preferred_cpu_choose(int node_cpus);

/* Moves the calling thread there, unless it moved lately. Cheap if there is nothing to do. */
void kn_preferred_cpu_return(int64_t now);
