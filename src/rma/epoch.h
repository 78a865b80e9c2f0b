/* What the synchronisation modes share. */
#pragma once

#include "rma/window.h"

/* Fails with MPI_ERR_ASSERT if the argument has a bit that is no assertion about windows. */
int kn_check_assertion(int assertion);

/* Fails with MPI_ERR_RMA_SYNC, saying which epoch is open. Here and below a failed window gives its
 * own error instead, whatever state that has left the epochs in. */
KN_COLD int kn_fail_in_epoch(struct kn_win *win, const char *problem);

/* Each fails with MPI_ERR_RMA_SYNC: unless a new access epoch may begin; or if any epoch but a
 * fence's is open. */
int kn_epoch_allow_access(struct kn_win *win);
int kn_epoch_allow_collective(struct kn_win *win);

/* Makes the target part of the access epoch, and opens it once it has its lock. */
void kn_epoch_add_target(struct kn_target *target, enum kn_lock_state lock_state);
/* Takes the target out of the access epoch. */
void kn_epoch_remove_target(struct kn_target *target);

/* For an operation on a target that is not open: opens it, if the epoch takes in every rank. */
int kn_epoch_open_target(struct kn_win *win, int rank, struct kn_target **target);

/* The flag that releases the target's lock, if it has one. */
KN_INLINE unsigned kn_unlock_flag(const struct kn_target *target)
{
    return target->lock_state == KN_LOCKED_SHARED      ? KN_SYNC_UNLOCK_SHARED
           : target->lock_state == KN_LOCKED_EXCLUSIVE ? KN_SYNC_UNLOCK_EXCLUSIVE
                                                       : 0;
}

/* Fails, once, if an operation has been refused. */
int kn_epoch_report_refusal(struct kn_win *win);

/* Each completes operations at the origin, and with KN_SYNC_FLUSH at the target, and reports a
 * refusal or a failed target: those on one target, or those on all. */
int kn_epoch_flush(struct kn_target *target, unsigned flags);
int kn_epoch_flush_all(struct kn_win *win, unsigned flags);

/* Completes the access epoch's operations likewise, gives up its locks, and ends it. It reports a
 * failed target, but no refusal. */
int kn_epoch_end(struct kn_win *win, unsigned flags);
