/* The thread that finds deaths on this node. It sleeps until the next rank that lives has ended
 * (node/life.h), and adds that to the node's list. A rank whose watcher is stopped is found by a
 * scan, which one rank or another makes every quarter of a second. */
#pragma once

/* Before the job's exchange. When this returns, the others can tell this rank's death. */
int kn_node_watch_prepare(void);
void kn_node_watch_start(void);
void kn_node_watch_stop(void);
