/* The calling thread's stack, as return addresses, innermost first. A frame that a signal
 * interrupted counts as its instruction's address plus one, so every entry less one lies in the
 * instruction that its frame is at.
 *
 * The compiler's unwinder is linked in. So unlike backtrace(), these load and allocate nothing, and
 * serve in a signal handler. They may fault if the stack has been overwritten. */
#pragma once

#include "base/compiler.h"

/* Calls `visit` for each frame, until it returns false. */
void kn_stack_walk(bool (*visit)(void *return_address, void *argument), void *argument);

/* Whether that frame is the program's _start. */
bool kn_frame_is_entry(const void *return_address);

/* Returns how many it has stored. */
int kn_stack_capture(void **return_addresses, int most);
