/* Whether the source text of a call names a variable.
 *
 * Compilers let a variable share its place in the frame with temporaries, even without
 * optimisation, and debug information says neither where those are nor when the variable's life
 * begins. But one that a statement names is alive there. */
#pragma once

#include "check/memory/variables.h"

/* With `by_address`, only as &name. False if the source cannot be read. */
bool kn_statement_names(void *return_address, const struct kn_variable *variable, bool by_address);
