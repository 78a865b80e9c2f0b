/* What this process can learn from those that started it. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/compiler.h"

/* A rank's descendants inherit the launcher's variables, but are no ranks. A launcher that they
 * run in turn sets other values. `names` are such variables, ending in NULL. */
bool kn_is_inherited_from_rank(const char *const *names);
/* Notes their values for this process's descendants. */
void kn_export_to_descendants(const char *const *names);

/* The nearest ancestor of that name; 0 if there is none, or an MPI process comes first. */
pid_t kn_find_ancestor_below_ranks(const char *name);

/* Finds the file that the nearest ancestor has mapped whose path contains that text. */
bool kn_find_ancestors_file(const char *text, char path[PATH_MAX]);
