/* What the library and mpiexec share of the report on a rank that crashes or fails in an MPI call.
 *
 * Each such rank sends "cmd=failing stack=NUMBER" over PMI, and ranks that agree have one number.
 * It adds "signal=N", or "exitcode=N printed=TEXT" as for an abort, if that is how it is going to
 * end the job. One rank of each node then sends "cmd=stack stack=NUMBER text=TEXT". Neither is
 * answered. mpiexec prints each text once, after the list of its ranks. */
#pragma once

#include "base/compiler.h"

enum {
    KN_MOST_STACKS = 8,        /* that differ; further ones are not printed */
    KN_RESOLVING_SECONDS = 10, /* after which a stack is printed without its lines */
    KN_REPORTING_SECONDS = KN_RESOLVING_SECONDS + 3,
};
