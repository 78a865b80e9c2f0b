/* What first contacts have shown of each fabric, so that later ones need not wait as long. A fabric
 * is named by its place among the transports. Endpoint 0's lock guards this. */
#pragma once

#include "base/compiler.h"

void kn_path_note_working(int place);
/* `problem` is the library's error, or NULL. The job's first also draws a warning. */
void kn_path_note_dead(int place, int proc, const char *problem);

/* Whether the path to another rank of that process's node was dead. */
bool kn_path_is_known_dead(int place, int proc);

/* A time limit for a greeting. It shrinks with each dead path for as long as none has worked. */
int64_t kn_path_time_limit(int place, int64_t full);

/* The layer above defines this. Of all the texts that the job's ranks give, one is printed. */
void kn_warn_once_for_job(const char *text);
