#pragma once

#include "tool/stuck/lines.h"

/* `library_threads` is how many threads other libraries started while MPI did. */
int kn_deadlock_setup(int library_threads);

/* The first survivor calls it with the resolved lines and their text. It returns true if it has
 * reported them itself, and let the job go on. */
typedef bool kn_deadlock_handler(const struct kn_lines *lines, const char *text);

/* For the checker, in every rank, before the progress thread starts: a proof then takes about a
 * second, at the cost of more waves and wake-ups. */
void kn_deadlock_hurry(kn_deadlock_handler *proved);

/* Takes the search for a deadlock one step further, if that is due. */
void kn_deadlock_look(void);
