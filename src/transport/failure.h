/* Failed peers. A transport only reports what it has seen, and this file alone decides what
 * follows. Any endpoint's thread may call these. */
#pragma once

#include "transport/transport.h"

/* What the transport knows of the peer's process. */
enum kn_failure_kind {
    /* Its kernel has closed an open connection, so the launcher sees the end too. */
    KN_FAILURE_EXITED,
    /* A connection was refused, or a library has returned an error. */
    KN_FAILURE_MAY_HAVE_EXITED,
    /* It is silent, or no path leads to it. */
    KN_FAILURE_UNREACHABLE,
    /* Likewise, and the launcher is not going to name a better cause. */
    KN_FAILURE_CONFIRMED,
};

/* Whether the job goes on after such a failure: it tolerates failures, or the process is of another
 * job and not needed, or has left after its sessions. It may ask the launcher. */
bool kn_failure_is_tolerated(int proc, enum kn_failure_kind kind);

struct kn_failure {
    int proc;
    enum kn_failure_kind kind;
    /* Names the rank and the cause. */
    const char *text;
    /* The held endpoint's; NULL if the connection that failed carries no packets. */
    struct kn_peer *peer;
    /* The destination that the transport was filling, or NULL. */
    struct kn_destination *unfinished;
};

/* Reports a failed peer, once all that it sent has been delivered, and says whether the job goes
 * on. If it does, the operations with that peer have failed. The transport must then touch none of
 * their buffers again, and must take and drop every packet for the peer, those of the backlog
 * included. Otherwise the job ends, as a rule after a delay in which the launcher may name the true
 * cause. */
KN_COLD bool kn_peer_failed(const struct kn_failure *failure);

/* In a job that tolerates failures: the process is dead, or counts as dead from now on. The
 * detector tells the others, and each endpoint catches up in a task. Any thread may call this, with
 * any lock or none. `text` names the rank and the cause; the first for a process is kept. */
void kn_proc_declare_failed(int proc, const char *text);

/* A failure is old once the collectives in which the process had done its part have had time to
 * end. The detector calls this whenever it wakes, and at the time that it returns, or KN_NEVER.
 * Times are those of kn_now(). */
int64_t kn_failures_tick(int64_t now);
/* How many of the list of failed processes are old. */
int kn_old_failure_count(void);

/* Has the endpoint catch up with that list. Any thread may call this, with any lock or none. */
void kn_failures_notify(struct kn_endpoint *endpoint);

/* The layer above defines this. It brings the endpoint's communicators up to date with the list. */
void kn_comms_note_failures(struct kn_endpoint *endpoint);

/* For a peer that was never reached, and may be with another address. */
void kn_peer_forget_failure(struct kn_peer *peer);

/* The layer above defines this, and kn_peer_failed() calls it. */
void kn_fail_operations(struct kn_peer *peer, struct kn_destination *unfinished);

/* Reports a failure that no peer can be blamed for. The job ends after the same delay. */
KN_COLD KN_PRINTF(1) void kn_transport_failed(const char *format, ...);

/* Ends the job if that delay is over. Otherwise returns when it will be, or KN_NEVER. A transport
 * that reports failures calls this from its timers. Times are those of kn_running_time(). */
int64_t kn_failure_check(int64_t now);
