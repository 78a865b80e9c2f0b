/* The branches from this process to the agents below it. Agents of one branch have numbers in a
 * row. */
#pragma once

#include <sys/types.h>

#include "control/launch_method.h"
#include "control/message.h"

struct kn_tree_owner {
    void (*line)(uint32_t agent, struct kn_view line); /* part of a report */
    void (*lost)(const char *why);
    void (*note)(const char *line);
    void (*forked)(int orders_fd, int reports_fd); /* runs an agent and never returns */
};

void kn_tree_init(const struct kn_tree_owner *owner);

/* Starts agents `first` to `first + count - 1`. */
void kn_tree_grow(const struct kn_launch_method *method, uint32_t first,
                  const struct kn_login *logins, size_t count);

struct kn_agent_identity {
    uint32_t agent;
    const char *host;
    bool is_forked, is_simulated, is_in_batch_job, is_slurm_task, ends_step;
};

/* Follows KN_ORDER_SETUP: finds out who this agent is, and starts the agents below it. */
void kn_tree_join(struct kn_view setup, struct kn_agent_identity *identity);

/* Passes an order to the branches that it concerns. After KN_ORDER_END, branches may close. */
void kn_tree_send(const struct kn_control_message *order);

void kn_tree_reaped(pid_t pid, int wait_status);

/* Closes every branch, which makes the agents kill their ranks. */
void kn_tree_cut(void);

bool kn_tree_is_empty(void);

/* Whether that child is an agent, or the command that reaches one. */
bool kn_tree_has_process(pid_t pid);
