/* Asking the kernels of other nodes whether they are there. Any thread may call these. */
#pragma once

#include "transport/detector/directory.h"

struct kn_probed {
    struct kn_detector_address address;
    bool has_answered;
};

/* Connects to each at least once, and goes on for that long or until `enough` have accepted or
 * refused. Returns how many have. */
int kn_probe_nodes(struct kn_probed *nodes, int count, int enough, int64_t duration);

bool kn_probe_host_name(const char *name, uint16_t port);
