/* What became of each transport, and why: all that a report needs, with no detection of its own.
 * fabric/hardware.h lists the NICs. docs/nics.md gives the rules. */
#pragma once

#include "base/error.h"

enum kn_outcome {
    KN_OUTCOME_OPEN,
    /* Better transports reach every rank. */
    KN_OUTCOME_NOT_NEEDED,
    /* By KOINE_TRANSPORTS. */
    KN_OUTCOME_LEFT_OUT,
    KN_OUTCOME_NO_HARDWARE,
    /* The rest are faults: the transport was called for, and cannot be had. */
    KN_OUTCOME_PORT_DOWN,
    KN_OUTCOME_NO_LIBRARY,
    KN_OUTCOME_LOCKED_MEMORY,
    /* UCX_TLS, UCX_NET_DEVICES or FI_PROVIDER rules the hardware out. */
    KN_OUTCOME_RULED_OUT,
    KN_OUTCOME_FAILED,
};

/* "port-down" */
const char *kn_outcome_name(enum kn_outcome outcome);

/* It has no pointers, and may be sent as bytes. A text that does not apply is empty. */
struct kn_probe_result {
    /* The transport's. */
    char name[8];
    enum kn_outcome outcome;
    /* Why it is not open, or not on the fastest NIC; and after a fault, what to do. */
    struct kn_reason why, remedy;
    /* Stale settings that it was opened without, such as "UCX_NET_DEVICES=mlx4_0:1". */
    struct kn_reason ignored;
    /* Once it is loaded: "UCX 1.13.1", "libfabric 1.17". */
    char library[32];
    /* Once it is open, what the library drives: "mlx5_0:1,mlx5_1:1", "efa on rdmap0s6-rdm". */
    char device[128];
};

KN_INLINE bool kn_probe_result_is_fault(const struct kn_probe_result *result)
{
    return result->outcome >= KN_OUTCOME_PORT_DOWN;
}

/* It is open, but a faster NIC's port is down. */
KN_INLINE bool kn_probe_result_has_idle_nic(const struct kn_probe_result *result)
{
    return result->outcome == KN_OUTCOME_OPEN && *result->why.text;
}

/* Sets the outcome and the remedy, and is false, like the kn_decline() that gave why. */
bool kn_probe_decline(struct kn_probe_result *result, enum kn_outcome outcome, const char *remedy);
#define KN_PROBE_DECLINE(result, outcome, remedy, ...)                                             \
    (kn_decline(&(result)->why, __VA_ARGS__), kn_probe_decline(result, outcome, remedy))

/* This process's result for the transport at that place of KN_TRANSPORTS, after
 * kn_transports_open(); NULL past the last. */
const struct kn_probe_result *kn_transport_probe_result(int place);

/* The name of the transport between any two ranks of the job, or NULL if there is none. Any rank
 * may ask, after the exchange; each rank that is new to it costs one look-up at the launcher. */
const char *kn_transport_between(int rank, int other);

/* For a process that is in no job: the probe result that a job of several nodes would get here, for
 * ucx (0) or ofi (1); false past the last. It loads the library even where there is no hardware for
 * it, so `library` is empty only if that fails. What it opens, it closes again. */
bool kn_fabric_inspect(int place, struct kn_probe_result *result);
