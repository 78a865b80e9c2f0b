/* Asking the kernels of other nodes whether they are there. Any thread may do that. */
#pragma once

#include "base/clock.h"
#include "transport/detector/directory.h"

/* How long one connection is waited for. */
#define KN_PROBE_TIME (200 * KN_MILLISECOND)

struct kn_probed {
    struct kn_detector_address address;
    bool has_answered;
};

/* Connects to each at least once, and goes on for that long or until `enough` have accepted or
 * refused. Returns how many have. */
int kn_probe_nodes(struct kn_probed *nodes, int count, int enough, int64_t duration);
