/* How collectives end after a failure or a revocation.
 *
 * A rank whose blocking call has failed may leave a constructor early, and is then out of step with
 * the others. So its communicator gets its fault at once, and no later call can take their data. */
#pragma once

#include "comm/comm.h"

/* Gives it that fault, if a member is known to have failed. */
void kn_coll_fail_from_now_on(struct kn_comm *comm);

/* Returns the error for the user. */
KN_COLD int kn_coll_end_failed_call(struct kn_comm *comm, int error);

/* A rank may hear of missing data (kn_coll_missing_data()) before it hears of the failure. This
 * waits for that, so that MPIX_Comm_get_failed() explains the error, which it returns. The wait has
 * a limit, since the cause may be a GPU. */
int kn_coll_await_cause(const struct kn_comm_base *comm, int error);

/* Its parts, for a task. */
int64_t kn_coll_cause_deadline(void);
bool kn_coll_awaits_cause(const struct kn_comm_base *comm, int error, int64_t deadline);
int kn_coll_with_cause(const struct kn_comm_base *comm, int error);
