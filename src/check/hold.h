/* MPI may keep a standard send waiting for its receive, and a collective for all members. The
 * checker does, so that a program which counts on neither comes to a deadlock that can be proved.
 *
 * There is no proof while a rank polls or has other threads, so such a wait also ends by itself. */
#pragma once

#include "check/check.h"

/* With the endpoint whose packets set `*is_over`. `to` is a send's envelope, or NULL for a
 * collective on `comm`. Says whether a proved deadlock ended it. The caller then confirms that, if
 * the operation ever comes about. */
bool kn_check_hold(const bool *is_over, struct kn_side side, const struct kn_comm_base *comm,
                   const struct kn_envelope *to);
void kn_check_confirm_release(void);

/* With its lock. The members may then make different collective calls, and some make none. */
KN_INLINE bool kn_check_is_broken(const struct kn_comm_base *comm)
{
    return comm->has_failed_member || kn_comm_base_is_revoked(comm);
}

/* Lets that rank go on, and the sites where it is held are held no more. */
void kn_check_end_holds(int rank);
