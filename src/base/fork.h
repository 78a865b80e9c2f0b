/* A forked child has a copy of the library's state and maps the node's shared memory, but is no
 * rank. Its exit handlers may free objects and finalize, which must not touch the parent's job. */
#pragma once

#include <stdbool.h>

extern bool kn_is_forked_child;

/* From now on, a child of this process counts as forked. An earlier one may become the rank. */
void kn_detect_forks(void);
