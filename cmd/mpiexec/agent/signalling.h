/*
 * Giving each rank a signal exactly once.
 *
 * A batch system may send one signal to mpiexec, to the agents, to every process, or to several of
 * these, as its way of tracking processes has it. So in a batch job the agent has a listener, a
 * child that gets whatever signals the ranks get. The agent counts a signal for each way by which
 * it came, waits a moment, and sends only as many as the listener has not had.
 */
#pragma once

#include "control/signals.h"
#include <stdint.h>
#include <sys/types.h>

enum kn_signal_source {
    KN_SIGNAL_FROM_LAUNCHER,
    KN_SIGNAL_FROM_STEP,
    KN_SIGNAL_FROM_OUTSIDE,
    KN_SIGNAL_SOURCES,
};

struct kn_agent;

struct kn_signal_counts {
    /* How often the signal was asked for by each source, and how often the ranks have had it. */
    uint32_t asked[KN_SIGNAL_SOURCES], received;
    int64_t latest, send_at;
};

struct kn_signalling {
    struct kn_listener listener; /* its pid is 0 if there is none */
    struct kn_signal_counts counts[NSIG];
    struct kn_timer delay;
};

/* Starts and ends the listener. */
void kn_signalling_start(struct kn_agent *agent);
void kn_signalling_stop(struct kn_agent *agent);
void kn_signalling_reaped(struct kn_agent *agent, pid_t pid);

/* Slurm's last signal, SIGKILL, may reach only the agent, and a job with fault tolerance outlives
 * an agent. The listener then ends what is left of this rank's process group. */
void kn_signalling_add_rank(struct kn_agent *agent, pid_t pid);

/* For the process groups of the ranks of one world, or of KN_EVERY one. */
void kn_signal_ranks_now(struct kn_agent *agent, uint32_t world, int number);

/* For all ranks, unless they get it by another way. One that ends the job is sent only once. */
void kn_signal_ranks_once(struct kn_agent *agent, int number, enum kn_signal_source source);

/* Sends that signal now, if kn_signal_ranks_once() has put it off. */
void kn_signalling_send_now(struct kn_agent *agent, int number);
