/* What the ranks of one node share: a memory file, and news of each other's deaths. */
#pragma once

#include "wireup/wireup.h"

/* Sets kn_job.shared_fd. The node's first rank to call this waits for all the others. */
int kn_node_join(const char *job_name);

/* With fault tolerance: an eventfd that all the node's ranks have. Nobody reads it, so one write
 * wakes all that watch it edge-triggered. */
int kn_node_event(void);

/* After the exchange: whether the last thread of that rank has exited, or it has left. */
bool kn_node_rank_is_gone(int local_rank);

/* After the exchange: a rank of this node that ended before kn_node_leave(), or -1. */
int kn_node_find_dead_rank(void);

void kn_node_leave(void);
