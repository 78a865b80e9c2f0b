/* The launcher's list of agents: one for each host that has had ranks. */
#pragma once

#include "common/table.h"
#include "control/loop.h"
#include "control/message.h"
#include "plan/plan.h"

struct kn_agent_record {
    uint32_t number;
    struct kn_login login;
    bool is_forked;
    bool is_in_local_step;  /* it counts as forked, but is no child: see control/local_step.h */
    struct kn_bytes frames; /* the part of a report that has come so far */
    uint32_t latest_world;  /* plus one */
    uint32_t running_ranks, most_running_ranks, blocked_ranks;

    /* With fault tolerance. */
    const char *why_lost;
    bool is_lost; /* follows that at the end of the event loop's turn */
    bool has_left;
    bool is_signalled; /* to end its ranks, from outside the job */
    bool is_awaited;   /* it has not answered the latest roll call */
};

struct kn_launcher;

struct kn_agents {
    struct kn_agent_record **items;
    uint32_t count;
    struct kn_table by_name;
    uint32_t lost, left; /* no agent counts as both */
    struct kn_timer loss_timer, command_timer;
};

/* Sets world->agent_of_rank, starts the agents that are new, and counts those with ranks. */
size_t kn_agents_assign(struct kn_launcher *launcher, struct kn_world *world, uint32_t world_id,
                        const struct kn_login **host_of_rank);

struct kn_agent_record *kn_agents_get(const struct kn_launcher *launcher, uint32_t number);

/* NULL if that host has none. */
struct kn_agent_record *kn_agents_find(const struct kn_launcher *launcher, const char *host);

/* Sends an order to every agent. */
void kn_agents_order(struct kn_launcher *launcher, enum kn_control_message_type type,
                     uint32_t world, uint32_t value, struct kn_view body);

/* Answers a KN_REPORT_REQUEST. */
void kn_agents_reply(struct kn_launcher *launcher, const struct kn_control_message *request,
                     const char *text);
