/* The signals that mpiexec passes on to ranks, and a process that tells when it gets one. */
#pragma once

#include <signal.h>

#include "control/stream.h"

#define KN_LISTENER_FLAG "--koine-listener"

/* Those that a user or a batch system may send to a job. Job control is not among them. */
sigset_t kn_signals_passed_on(void);

/* INT, TERM, HUP and QUIT. The others are warnings. */
bool kn_signal_ends_job(int number);

/* A child that reports each signal that it gets to its parent. */
struct kn_listener {
    void (*heard)(struct kn_listener *, int number);

    pid_t pid; /* 0 when it is not running */
    bool is_ready;
    struct kn_reader lines;
};

/* Runs a command that ends in mpiexec with KN_LISTENER_FLAG. If that fails, nothing is heard. */
void kn_listener_start(struct kn_listener *listener, const char *file, char **arguments,
                       char **environment);

/* Has the listener kill that process group if this process dies first. */
void kn_listener_add_group(struct kn_listener *listener, pid_t group);

/* The child's side: prints 0, then each signal's number, until standard input ends. */
_Noreturn void kn_listener_run(void);
