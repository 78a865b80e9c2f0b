/* The end of ranks, and of the agent: on the launcher's order, or for want of one. */
#pragma once

#include "control/loop.h"
#include "control/message.h"

struct kn_agent;

struct kn_agent_ending {
    enum kn_end how;
    /* The time that ranks have to end by themselves. */
    enum { KN_GRACE_UNLIMITED, KN_GRACE_RUNNING, KN_GRACE_OVER } grace;
    bool is_by_slurm;
    struct kn_timer grace_timer, abort_timer, slurm_timer;
    /* The process groups of dead ranks that still have members. */
    pid_t *remains;
    size_t remain_count;
    struct kn_timer remains_timer;
};

/* Waits for the children that have ended, and reports those that were ranks. */
void kn_agent_reap(struct kn_agent *agent);

/* Kills what dead ranks have left running, in a job that has gone on without them. */
void kn_agent_kill_remains(struct kn_agent *agent);

/* Follows KN_ORDER_END. */
void kn_agent_begin_ending(struct kn_agent *agent, enum kn_end how, int signal_number,
                           uint32_t seconds);

/* A rank has aborted the job. If no order to end follows, the launcher is out of reach, and the
 * ranks are killed. */
void kn_agent_expect_end(struct kn_agent *agent);

/* The stream of orders has ended. */
void kn_agent_lose_launcher(struct kn_agent *agent);

/* Whether there is anything on this host left to wait for. */
bool kn_agent_has_work(struct kn_agent *agent);
