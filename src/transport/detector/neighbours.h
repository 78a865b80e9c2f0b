/* Whom this process watches.
 *
 * Node n watches nodes n + 1, n + 2, n + 4 and so on, so a notice reaches all in a logarithmic
 * number of steps. A node's ranks share those distances, and each has at least one. A watch passes
 * from a failed process to the next of that node, and then to the next node; so whatever fails, the
 * survivors stay connected and every node is watched. Beside a watch that gets no answer, as from a
 * stopped process, the next is opened too.
 *
 * A process also watches two processes of each other job that it needs, and hears from them of the
 * rest. */
#pragma once

#include <stdint.h>

/* Calls kn_watch_want() for each. */
void kn_neighbours_choose(int64_t now);
