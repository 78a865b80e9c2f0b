/* Answering launcher/roll_call.h, once the ends of all ranks that are dying have been reported. */
#pragma once

#include "control/loop.h"

struct kn_agent;

struct kn_agent_roll_call {
    uint32_t number;
    int64_t deadline;
    struct kn_timer timer;
};

void kn_agent_answer_roll_call(struct kn_agent *agent, uint32_t number);
