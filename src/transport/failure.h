/* Failed peers. A transport only reports what it has seen, and this file alone decides what
 * follows. Any endpoint's thread may call these. */
#pragma once

#include "base/compiler.h"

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

/* Whether the job goes on after such a failure: the process is of another job and not needed, or
 * has left after its sessions. It may ask the launcher. */
bool kn_failure_is_tolerated(int proc, enum kn_failure_kind kind);

/* Reports a failed peer, and says whether that is tolerated. `text` names the rank and the cause.
 * If it is not tolerated the job ends, as a rule after a delay in which the launcher may name the
 * true cause. */
KN_COLD bool kn_peer_failed(int proc, enum kn_failure_kind kind, const char *text);

/* Reports a failure that no peer can be blamed for. The job ends after the same delay. */
KN_COLD KN_PRINTF(1) void kn_transport_failed(const char *format, ...);

/* Ends the job if that delay is over. Otherwise returns when it will be, or KN_NEVER. A transport
 * that reports failures calls this from its timers. Times are those of kn_running_time(). */
int64_t kn_failure_check(int64_t now);
