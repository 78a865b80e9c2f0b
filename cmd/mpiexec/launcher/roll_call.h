/* Asking all agents to answer. Ranks learn of a death sooner than mpiexec does, and may ask for a
 * replacement at once. After a roll call mpiexec knows which slots are free, and which hosts do not
 * answer. */
#pragma once

#include "control/loop.h"
#include "control/message.h"

struct kn_agent_record;
struct kn_launcher;

struct kn_roll_call {
    uint32_t number, awaited_agents;
    void (*then)(struct kn_launcher *);
    struct kn_timer timer;
};

/* Calls `then` from the event loop, once all have answered or a short time has passed. It replaces
 * a roll call that is under way. */
void kn_roll_call_start(struct kn_launcher *launcher, void (*then)(struct kn_launcher *));

void kn_roll_call_on_present(struct kn_launcher *launcher, const struct kn_control_message *report);

/* That agent is no longer waited for. */
void kn_roll_call_strike(struct kn_launcher *launcher, struct kn_agent_record *agent);
