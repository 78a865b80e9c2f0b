/* The launcher's list of agents: one for each host that has had ranks. */
#pragma once

#include "control/message.h"
#include "plan/plan.h"

struct kn_agent_record {
    uint32_t number;
    struct kn_login login;
    bool is_forked;
    bool is_in_local_step;  /* it counts as forked, but is no child: see control/local_step.h */
    struct kn_bytes frames; /* the part of a report that has come so far */
    uint32_t latest_world;  /* plus one */
};

/* Sets world->agent_of_rank, starts the agents that are new, and counts those with ranks. */
size_t kn_agents_assign(const struct kn_launch_plan *plan, struct kn_world *world,
                        uint32_t world_id, const struct kn_login **host_of_rank);

struct kn_agent_record *kn_agents_get(uint32_t number);
