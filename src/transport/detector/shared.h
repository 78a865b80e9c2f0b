/* What the detectors of one node share. Any thread may use it. Each change is one atomic store, so
 * a rank may die at any point. */
#pragma once

#include <stdatomic.h>

#include "base/compiler.h"

enum kn_cause {
    KN_CAUSE_DIED,
    KN_CAUSE_SILENT,
    /* Its node has found itself on the side that must end. */
    KN_CAUSE_CUT_OFF,
    /* It lives, but a transport has no path to it. */
    KN_CAUSE_UNREACHABLE,
    /* It was declared outside the detector. */
    KN_CAUSE_UNKNOWN,
    /* The rest are no failures. The subject's job has finalized. */
    KN_CAUSE_FINISHED,
    /* The subject's job has aborted. Only its own ranks are told. */
    KN_CAUSE_ABORTED,
    /* The sender closes this channel on purpose. */
    KN_CAUSE_CLOSING,
};

extern struct kn_detector_shared {
    atomic_bool has_finished, has_aborted;
    /* Whether a handshake with another node has worked, so that no firewall rejects these ports. */
    atomic_bool has_met_other_node;
    /* Counts the looks at all of the node's ranks. */
    _Atomic uint32_t scans;
    /* Stands for the node of the first living process that was declared from here, or is 0. */
    _Atomic uint64_t accused;
    /* The ids of other jobs that have finalized lately, hashed. */
    _Atomic uint64_t finished_jobs[64];
    /* The job's failed ranks, each once, and then zeros. */
    _Atomic uint64_t failures[];
} * kn_detector_shared;

int kn_detector_shared_open(void);

/* Wakes the node's detectors. */
void kn_detector_shared_signal(void);

/* Adds the rank, which is known not to be among the first `from`, and wakes the detectors. */
void kn_shared_failure_add(int from, int rank, enum kn_cause cause);
/* False past the last. */
bool kn_shared_failure_at(int place, int *rank, enum kn_cause *cause);
