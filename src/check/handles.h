/* Where the program made and freed its handles: for leaks, and for stale handles. */
#pragma once

#include "check/check.h"

/* The call has given the program that object to free. It may be NULL or predefined. */
void kn_check_made(const struct kn_checked_call *call, void *any_object);

/* The program has given up the handle, which is an object's `exported`. */
void kn_check_freed(struct kn_side side, uint32_t handle);

/* Whether a request has been started, and the program has not yet seen it complete. */
void kn_check_note_activity(const struct kn_object *request, bool is_active);

/* For an argument that may be NULL: an object that others refer to outlives its last handle. */
void kn_check_live(const struct kn_checked_call *call, const char *name, const void *any_object);

/* For an argument that stands for no object. */
void kn_check_stale(const char *name, uint32_t handle, enum kn_kind kind);

/* Info objects and error handlers may be freed after MPI has ended, and so count only at exit. */
void kn_check_leaks(bool is_exiting);
