/* The stack that a rank prints when it crashes, or when an MPI call of its ends the job. */
#pragma once

#include "base/compiler.h"

/* Gives a handler to each crash signal that has its default action, unless KOINE_CRASH_REPORT is
 * off. After kn_node_open(), and before the library starts a thread. */
void kn_crash_start(void);

/* The `show_stack` of base/log.h. */
void kn_crash_report_error(int status, const char *message);
