/* One branch of the tree: the command that starts an agent, and the streams to and from that. */
#pragma once

#include "control/setup.h"
#include "control/stream.h"
#include "control/tree.h"

#define KN_SILENT_AGENT                                                                            \
    "it has answered nothing within KOINE_SILENCE_TIME: the node is down, or the network is cut"

struct kn_branch {
    struct kn_branch *next;
    struct kn_tree *tree;
    struct kn_setup setup;
    const char *hosts, *command; /* for messages */
    const char *earlier_failure; /* of the method whose fallback this is */
    pid_t pid;                   /* 0 once it has ended */
    bool has_answered, is_abandoned;
    struct kn_writer orders;
    struct kn_bytes held_orders;
    struct kn_reader reports, errors;
    const char *last_errors;

    /* An agent that has connected outlasts its command, which any signal to the job may kill. */
    struct kn_callback callback;
    struct kn_silence_watch silence;
    bool has_connected, has_said_goodbye;

    /* The agents that the command itself starts and that have not reported; NULL for the others. */
    const char **silent_hosts;
    size_t login_count, silent_count;
    /* Counted in checks, so that the time for which the job is suspended is left out. */
    int64_t waited, warn_at, give_up_at;

    /* For the same agents. With fault tolerance, srun may lose one task and go on. */
    struct kn_branch_agent {
        unsigned missed_heartbeats;
        bool is_lost;
    } * agents;
    bool has_lost_agent;
};

/* Adds a branch to the tree, and starts its command. */
void kn_branch_open(struct kn_tree *tree, const struct kn_launch_method *method, uint32_t first,
                    const struct kn_login *logins, size_t count);

/* Sends the held orders, unless they must wait. */
void kn_branch_flush(struct kn_branch *branch);

void kn_branch_reaped(struct kn_branch *branch, int wait_status);

/* Closes it, which makes its agents kill their ranks. */
void kn_branch_abandon(struct kn_branch *branch);

/* Reports the loss of one of the agents that the command itself has started. */
void kn_branch_lose_agent(struct kn_branch *branch, size_t index, const char *why);

/* What its command has printed so far, after ": "; or "". */
const char *kn_branch_errors(const struct kn_branch *branch);
