/* Finding silent hosts in a job with fault tolerance. ssh and a TCP connection find them by
 * themselves. srun and other remote shells do not, so their agents send heartbeats. */
#pragma once

#include "control/tree.h"

/* 0 if that method's agents need send none. */
int64_t kn_heartbeat_interval(const struct kn_launch_method *method);

/* From now on, such an agent is lost once it has been silent for KOINE_SILENCE_TIME. */
void kn_heartbeats_watch(struct kn_tree *tree, const struct kn_launch_method *method);
