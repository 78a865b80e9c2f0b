/* The users of a rank's part of a window are the origins that can touch it without that rank's
 * processor: those that have mapped its locks, and those that have its keys. In a window that may
 * fail they register, so that the owner of a failed one knows when it has the memory to itself,
 * although there is no barrier. */
#pragma once

#include "rma/window.h"

/* The size of a struct kn_win_locks. */
size_t kn_win_locks_bytes(const struct kn_win *win);

/* For an origin that has just mapped the target's locks. False if the target's window has failed,
 * so that its memory may be gone. */
bool kn_win_locks_add_user(struct kn_win_locks *locks);

/* Tells the targets that this rank will not touch them again. Only the first call does anything. */
void kn_win_release_targets(struct kn_win *win);

/* The owner's side. The second counts no process that has failed, and so can be waited on. */
void kn_win_refuse_users(struct kn_win *win);
bool kn_win_has_users(const struct kn_win *win);
