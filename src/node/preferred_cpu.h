/* The kernel spreads processes that keep yielding unevenly, and takes long to mend that. So where
 * ranks outnumber CPUs, each has a home CPU, to which it moves when it waits. It is not bound
 * there: while it computes, the kernel is free to move it. */
#pragma once

#include <stdint.h>

/* Gives this rank a home, if it may run on all of the node's CPUs and they are too few. */
void kn_preferred_cpu_choose(int node_cpus);

/* Moves the calling thread there, unless a move was made lately. Cheap if there is nothing to do.
 */
void kn_preferred_cpu_return(int64_t now);
