/* Processes of other jobs on this node. The sockets of one that dies close only when its memory has
 * been freed, so a thread also waits on its robust mutex (node/life.h). For that, the process hands
 * over its node's file on a local socket. Where that fails, the channel still tells. */
#pragma once

#include "transport/foreign.h"

/* Any thread may call this. Returns a listener, or -1. */
int kn_local_jobs_listen(void);
/* For that listener, when it is readable. */
void kn_local_jobs_serve(int listener);

/* Starts such a thread, which ends with that process or after kn_local_jobs_stop(). */
void kn_local_jobs_watch(struct kn_identity identity);
void kn_local_jobs_stop(void);

/* Adds notices of the deaths that those threads have seen. */
void kn_local_jobs_collect(void);
