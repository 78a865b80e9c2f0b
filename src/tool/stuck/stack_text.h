/* A stack as text: a site on each line, outermost first. Python's frames stand for the
 * interpreter's, and an MPI function's name for Koine's. */
#pragma once

#include <stdio.h>

#include "debug/unwind.h"

/* The first line of a stack whose outer frames are not known. */
#define KN_UNKNOWN_FRAMES "(unknown frames)"

/* `call` is the MPI function that the thread is known to be in, or NULL. */
void kn_stack_print_sites(FILE *out, const struct kn_stack *stack,
                          const struct kn_script_stack *script, const char *call);
