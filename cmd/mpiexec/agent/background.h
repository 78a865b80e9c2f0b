/*
 * The work that ranks have left running in the background, such as a compressor.
 *
 * It is waited for while it holds a rank's output, or where the agent's exit would kill it, as by
 * ending a step. A monitor or a server would never end, so the wait for idle work has a limit.
 */
#pragma once

#include "common/procfs.h"
#include "control/loop.h"

struct kn_agent;

struct kn_background {
    /* One process of that work. */
    struct {
        pid_t pid; /* 0 if there are only daemons, or nothing */
        struct kn_procfs_state state;
        bool is_current;
    } example;
    bool has_given_up, awaits_only_output;
    struct kn_timer timer;
    unsigned seconds;             /* of the wait so far */
    long cpu_before, time_before; /* at the last check for idleness, in clock ticks */
};

/* Called in each turn of the event loop, once no rank runs. */
bool kn_background_is_awaited(struct kn_agent *agent, bool only_output);

/* Ends the wait, and says so with that reason if there was something to wait for. */
void kn_background_give_up(struct kn_agent *agent, const char *reason);

void kn_background_reaped(struct kn_agent *agent);

/* Before the agent exits: lets work that still holds a rank's output go on writing to it. */
void kn_background_leave(struct kn_agent *agent);
