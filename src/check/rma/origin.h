/* What an origin keeps of its operations on each target. */
#pragma once

#include "check/rma/window.h"

struct kn_target_log {
    struct kn_checked_win *checked;
    int rank;
    struct kn_link link, used;
    bool is_used;
    /* Accesses that are not complete. */
    struct kn_access_set open;
    /* Operations whose buffers are in use. */
    struct kn_list pending;
    /* That of MPI_Win_lock. */
    struct kn_access lock;
    /* Since the last fence: what is over, and whether the target has been updated by an operation
     * that no active epoch lists. */
    struct kn_accesses passive;
    bool has_unlisted_updates;
};

struct kn_target_log *kn_log_of(struct kn_checked_win *checked, int rank);
/* The same, and it is among the window's `used_logs` until kn_log_leave_epoch(). */
struct kn_target_log *kn_log_use(struct kn_checked_win *checked, int rank);
/* NULL if it is not among them. */
struct kn_target_log *kn_used_log(const struct kn_checked_win *checked, int rank);

/* Checks an access against the open ones, and adds it. False if there is no room for more. */
bool kn_log_add(struct kn_target_log *log, const struct kn_access *access);

/* Keeps a passive access or an epoch that ends at that moment, while there is room. */
void kn_log_keep(struct kn_target_log *log, struct kn_access access, struct kn_moment moment);

/* The call's buffers stay in use until the operation is complete at the origin. Until then
 * kn_log_is_repeat() knows its key, unless that is 0. */
void kn_log_hold_buffers(struct kn_target_log *log, struct kn_checked_call *call, uint64_t key,
                         bool has_request);
bool kn_log_is_repeat(const struct kn_checked_win *checked, uint64_t key);

/* These come before the core completes the operations, since other ranks may then touch the same
 * bytes. The first ends their use of their buffers. The second also ends a lock epoch's accesses:
 * those that fetch, or with `at_target` all. */
void kn_log_end_buffers(struct kn_target_log *log);
void kn_log_flush(struct kn_target_log *log, bool at_target);

/* Appends an active epoch's accesses to the array, and forgets them. */
void kn_log_take_active(struct kn_target_log *log, struct kn_accesses *accesses);

/* Forgets the accesses that are still open. */
void kn_log_leave_epoch(struct kn_target_log *log);

/* Forgets the buffers of unfinished operations, with no check. */
void kn_logs_abandon_buffers(struct kn_checked_win *checked);
/* Once the targets have been told of all, outside any epoch. */
void kn_logs_clear(struct kn_checked_win *checked);
