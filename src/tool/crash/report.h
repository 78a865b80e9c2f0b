/* Printing a stack once for the ranks that agree. Nothing here allocates, or takes a lock of
 * Koine's. */
#pragma once

#include "tool/crash/trace.h"

struct kn_crash {
    char title[96];   /* what the ranks did, such as "called MPI_Abort" */
    char detail[128]; /* what is particular to this rank, or "" */
    /* How the rank goes on to end the job, if it does: by a signal, or else by an abort. */
    int signal_number, status;
    const char *message;
    struct kn_trace trace;
};

/* Returns once the node's stacks are printed, so that the rank's end cannot cut them short. */
void kn_crash_print(const struct kn_crash *crash);
