/* How `koine why` knows what belongs to one run of mpiexec. */
#pragma once

#include <inttypes.h>

/* The ranks of all its worlds have this variable, which begins with the run's random number. */
#define KN_LAUNCH_VARIABLE "PMI_JOBID"
#define KN_LAUNCH_FORMAT "koine_%016" PRIx64

/* With no rank below it, mpiexec keeps a mailbox (see base/query_mailbox.h) in a memfd of this
 * name. The mailbox's job is the run's number, and an empty answer means that no rank gave one. */
#define KN_LAUNCH_MAILBOX "koine-launcher"
