/* Findings: what the checker reports. Each fails the job. */
#pragma once

#include "base/error.h"

/* docs/checking.md says what each covers. */
enum kn_finding_kind {
    KN_FINDING_TYPE,
    KN_FINDING_COLLECTIVE,
    KN_FINDING_SIZE,
    KN_FINDING_IN_USE,
    KN_FINDING_CONFLICT,
    KN_FINDING_EPOCH,
    KN_FINDING_READY,
    KN_FINDING_LEAK,
    KN_FINDING_STALE,
    KN_FINDING_BUFFERING,
    KN_FINDING_DEADLOCK,
    KN_FINDING_THREAD,
    KN_FINDING_KINDS
};

/* A call that has a part in a fault. Its strings last for ever. One with no `call` is left out. */
struct kn_side {
    /* In MPI_COMM_WORLD. */
    int rank;
    const char *call, *site;
};

#define KN_NO_SIDE ((struct kn_side){0})

/* A bit for each kind that is looked for; 0 unless the job is checked. */
extern unsigned kn_checked_kinds;

KN_INLINE bool kn_checks(enum kn_finding_kind kind)
{
    return kn_checked_kinds >> kind & 1;
}

/* Reads the settings, and gives the kinds that they ask for. */
int kn_findings_configure(unsigned *kinds);

/* These do nothing for a kind that is not looked for. A fault at the same sites is printed once on
 * a node. They take no lock of an endpoint, and may be called with one held. */
KN_COLD KN_PRINTF(4) void kn_finding(enum kn_finding_kind kind, struct kn_side first,
                                     struct kn_side second, const char *format, ...);
/* Ends the job, for a fault after which the call would damage memory or hang. */
KN_COLD KN_PRINTF(4) void kn_fatal_finding(enum kn_finding_kind kind, struct kn_side first,
                                           struct kn_side second, const char *format, ...);

/* For one with many sides: `lines`, each after a newline, are printed in their place. */
void kn_long_finding(enum kn_finding_kind kind, const struct kn_side *sides, size_t count,
                     const char *text, const char *lines);

/* Counts it and writes it as JSON, for a caller that prints a report of its own. */
void kn_finding_record(enum kn_finding_kind kind, const struct kn_side *sides, size_t count,
                       const char *text);

/* The calling thread's present MPI call. It unwinds the stack, so it is for findings. */
struct kn_side kn_side_here(void);

/* From the library's destructor: a process with findings is not to exit with status 0. */
void kn_findings_note_exit(void);
