/* Joining two groups into an intercommunicator, once their leaders have a way to talk. */
#pragma once

#include "comm/comm.h"

/* Collective over `local`. `pair` is a communicator of just the two leaders, which this releases.
 * Only the leader's `leader_rc` and `pair` count. If that is an error, which kn_fail() has
 * described, the whole group fails with it. */
int kn_intercomm_build_over_pair(struct kn_comm *local, int leader, int leader_rc,
                                 struct kn_comm *pair, struct kn_comm **intercomm);

/* For a leader whose group cannot make that call: has the other group fail with the class of `rc`.
 * It releases `pair`. */
void kn_intercomm_fail_over_pair(int rc, struct kn_comm *pair);
