/* The tree of agents below this process. A branch is a child process: a forked agent, an ssh, or
 * a batch system's launcher. The agents of one branch have consecutive numbers. */
#pragma once

#include <sys/types.h>

#include "control/callback.h"
#include "control/launch_method.h"
#include "control/loop.h"
#include "control/message.h"

struct kn_tree;

struct kn_tree_owner {
    void (*line)(struct kn_tree *, uint32_t agent, struct kn_view line); /* part of a report */
    /* Of agents `first` to `first + count - 1`, which may have been lost before. */
    void (*lost)(struct kn_tree *, uint32_t first, size_t count, const char *why);
    void (*note)(struct kn_tree *, const char *line);
    void (*forked)(int orders_fd, int reports_fd); /* runs an agent and never returns */
};

/* With only its owner set, it is empty. */
struct kn_tree {
    const struct kn_tree_owner *owner;
    struct kn_branch *branches;
    bool ending, has_warned_of_fallback;
    struct kn_timer login_timer, heartbeat_timer;
    struct kn_callback_listener listener;
};

/* Starts agents `first` to `first + count - 1`. */
void kn_tree_grow(struct kn_tree *tree, const struct kn_launch_method *method, uint32_t first,
                  const struct kn_login *logins, size_t count);

struct kn_agent_identity {
    uint32_t agent;
    const char *host;
    bool is_forked, is_simulated, is_in_batch_job, is_slurm_task, ends_step;
    bool is_started_by_flux, has_called_back, tolerates_failures;
    int64_t heartbeat_interval; /* 0 unless control/heartbeats.h watches it */
};

/* Follows KN_ORDER_SETUP: finds out who this agent is, and starts the agents below it. */
void kn_tree_join(struct kn_tree *tree, struct kn_view body, struct kn_agent_identity *identity);

/* Passes an order to the branches that it concerns. After KN_ORDER_END, branches may close. */
void kn_tree_send(struct kn_tree *tree, const struct kn_control_message *order);

void kn_tree_reaped(struct kn_tree *tree, pid_t pid, int wait_status);

/* Closes every branch, which makes the agents kill their ranks. */
void kn_tree_cut(struct kn_tree *tree);

/* Kills the commands of the branches, which may wait long for a host that does not answer. */
void kn_tree_kill(struct kn_tree *tree);

/* Treats that agent as lost, in a job with fault tolerance. */
void kn_tree_give_up(struct kn_tree *tree, uint32_t agent, const char *why);

bool kn_tree_is_empty(const struct kn_tree *tree);

/* Whether that child is an agent, or the command that reaches one. */
bool kn_tree_has_process(const struct kn_tree *tree, pid_t pid);
