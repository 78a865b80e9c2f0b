/* Memory that a program takes for private must be so to a forked child, though it lies in the
 * node's shared file. The kernel's copy-on-write would still show the child what the parent writes
 * later. So fork() copies the pages that are in use, and the child maps the copy over them. */
#pragma once

#include "node/region.h"

/* The region must stay mapped until kn_fork_copy_end(), which accepts NULL. */
struct kn_fork_copy *kn_fork_copy_begin(const struct kn_region *region);
void kn_fork_copy_end(struct kn_fork_copy *copy);
