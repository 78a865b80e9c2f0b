/* The tracer stands in for ThreadSanitizer's library under a Koine that was built for that. It
 * follows the main thread's accesses to the node's shared memory, and counts the cache lines that
 * would move on a machine where each rank has a core, and a cache that forgets nothing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "../interpose.h"

enum { TRACER_MOST_RANKS = 256 };

/* The narrowest domain that holds two cores. */
enum distance { SAME_CACHE, SAME_NUMA_NODE, SAME_SOCKET, OTHER_SOCKET, DISTANCES };

/* A rank's domain of each kind but the last. */
struct location {
    int domains[OTHER_SOCKET];
};

/* What one rank did in one call. */
struct tracer_counts {
    /* A read of a line that another rank has written since, by the distance to that rank; and a
     * write to one that others hold, by the distance to the farthest. */
    uint64_t transfers[DISTANCES];
    /* The lines that it fetched from another socket's rank, but for those that hold a flag. */
    uint64_t data_crossings;
    /* The transfers on the longest chain that ends here. A rank's follow each other, and so do a
     * line's. */
    uint64_t chain;
    /* The most ranks that had read one version of a line, this one included. */
    uint64_t most_readers;
};

/* One rank makes the file that holds the state of the lines, and all then join it. */
EXPORTED int tracer_create_file(void);
EXPORTED bool tracer_join(int file, int rank, int size, const struct location *locations);

/* Around each call. The first waits for all ranks, which costs no transfer. In between, the clock
 * stands still, so that no rank goes to sleep while it waits for its turn on a real CPU. */
EXPORTED void tracer_begin_call(void);
EXPORTED struct tracer_counts tracer_end_call(void);
