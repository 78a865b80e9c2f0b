/* Calling into a network library as it loads and opens, so that the process is left as it was
 * found: its environment, its signal actions and its binding. Other threads may run meanwhile. */
#pragma once

#include "base/compiler.h"

struct kn_process_state;

/* Also blocks all signals, so that threads which the library starts never take any. */
struct kn_process_state *kn_process_state_save(void);
/* Frees the state. Beside the program's threads, a signal's action is put back only if its handler
 * is in `library`, a handle or NULL, or in an object that has been loaded since the save. */
void kn_process_state_restore(struct kn_process_state *state, bool has_threads, void *library);

/* Sets a group of variables until the restore, unless the user has set any of them. They are
 * NAME=value, separated by spaces; a bare NAME is not set, but belongs to the group. */
KN_PRINTF(2) void kn_set_defaults(struct kn_process_state *state, const char *format, ...);
/* Sets one NAME=value until the restore, over any value that the user has given. */
void kn_override_variable(struct kn_process_state *state, const char *entry);
