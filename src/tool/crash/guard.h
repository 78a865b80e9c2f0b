/* One thread of a process reports. Its memory may be damaged, so it works in steps, and a step that
 * faults or hangs is given up. */
#pragma once

#include "base/compiler.h"

/* True for one thread, once. Any other waits until the report is over, which after a crash is for
 * ever. */
bool kn_guard_claim(void);
void kn_guard_release(void);

/* From now on, that signal comes to this thread when a step has taken too long. */
void kn_guard_use_timer(int signal_number);
/* Has it come after that many seconds; 0 stops the timer. */
void kn_guard_set_timer(int seconds);

void kn_guard_run(void (*step)(void), int seconds);
/* For a step that needs more stack than a signal handler can count on. */
void kn_guard_run_on_own_stack(void (*step)(void), int seconds);

/* For the signal handler: leaves the step that this thread is in, if any, and does not return. */
void kn_guard_give_up_step(void);
