/*
 * Making an intercommunicator of two groups whose leaders have met, while any process may die.
 *
 * Once both groups have built it, the clients agree on whether all of them have, and their leader
 * tells the servers'. The servers then agree on the outcome, and that goes back the same way. So
 * each group has one outcome, and the clients succeed only if the servers have. The servers may
 * succeed alone if a client or their own leader dies, and the clients then revoke what they have.
 *
 * The steps do not depend on fault tolerance, which only one of two jobs may have.
 */
#pragma once

#include "comm/comm.h"

enum kn_side { KN_SIDE_CLIENT, KN_SIDE_SERVER };

/* Collective over `local`, whatever has failed. `rc` is this process's outcome so far: a failure
 * is the leader's, or else a fault of `local`. `pair`, which this releases, is NULL but at a leader
 * that has succeeded. */
int kn_groups_connect(struct kn_comm *local, int leader, enum kn_side side, int rc,
                      struct kn_comm *pair, struct kn_comm **intercomm);

/* Whether it says that a process has failed, or that a communicator is revoked. */
bool kn_is_ulfm_error(int class_or_code);
