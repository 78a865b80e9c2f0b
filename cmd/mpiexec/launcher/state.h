/* The state of the launcher. Each part belongs to the file of its name. */
#pragma once

#include "base/list.h"
#include "common/pool.h"
#include "control/tree.h"
#include "launcher/agents.h"
#include "launcher/console.h"
#include "launcher/deaths.h"
#include "launcher/debugger.h"
#include "launcher/ending.h"
#include "launcher/input.h"
#include "launcher/output.h"
#include "launcher/queries.h"
#include "launcher/roll_call.h"
#include "launcher/signal_step.h"
#include "launcher/stacks.h"
#include "plan/plan.h"

/* Whom to tell how a spawn went. */
struct kn_spawner {
    struct kn_control_message request;
    bool is_escaped;
};

/* A spawn that a rank is describing, one program in each request. */
struct kn_spawn_request {
    struct kn_spawn_request *next;
    struct kn_pool pool;
    struct kn_spawner spawner;
    struct kn_spawn *spawn;
    struct kn_view held; /* its first request, while that waits for a roll call */
};

/* One agent's share of a world. */
struct kn_world_share {
    uint32_t ranks, running;
    bool has_started, is_closed; /* as it has reported */
    bool has_arrived;            /* in the barrier */
};

/* A world that has been started. A report is handled in a pool that is freed afterwards, so what
 * must last as long as the world is put in the world's. */
struct kn_job_world {
    struct kn_job_world *older;
    struct kn_pool pool;
    uint32_t id;
    struct kn_world world;

    struct kn_world_share *shares; /* by agent, for those that there were at its start */
    uint32_t share_count;
    bool *has_ended; /* by rank */

    size_t agents_starting, agents_open;
    const char *start_problem;
    struct kn_spawner spawner;
    const char *token; /* while its parents wait for all its ranks to call MPI_Init */
    struct kn_spawn_request *unfinished_spawns; /* that its ranks are describing */
    uint32_t disconnected_ranks; /* of a spawned world: those that need no other job */
    bool has_failed_alone;

    bool is_in_barrier;
    uint32_t arrived, excused; /* ranks; the second are of agents that have none left */
    uint32_t barriers;         /* that all have passed since the latest call of MPI_Init */
    struct kn_bytes puts;
    const char *first_departure;            /* how the first rank to end did so */
    uint32_t most_inits, inits_of_departed; /* calls of MPI_Init by any rank, and by that one */
    /* The same for deaths that fault tolerance covers, which are no departures. */
    const char *first_death;
    uint32_t inits_of_dead;
    /* The last of those calls after which each rank is inactive (NULL until one is), and after
     * which any has ended while inactive. */
    uint32_t *inactive_after, left_after;

    struct kn_rank_stream *streams; /* two for each rank: see output.c */
};

struct kn_launcher {
    struct kn_launch_plan *plan;
    uint64_t id; /* random: see common/launch.h */
    struct kn_tree tree;

    struct kn_job_world *newest_world;
    uint32_t next_world_id;
    size_t running_ranks, blocked_ranks;
    bool lost_an_agent;
    int status_of_disconnected; /* of the first spawned world that has failed alone */
    pid_t adopted;              /* while that process is part of the job */

    struct kn_agents agents;
    struct kn_console console;
    struct kn_deaths deaths;
    struct kn_debugger debugger;
    struct kn_ending ending;
    struct kn_input input;
    void *names;                 /* a tree of tsearch() */
    struct kn_list publications; /* the same, as a list */
    struct kn_output output;
    struct kn_queries queries;
    struct kn_roll_call roll_call;
    struct kn_signal_step signal_step;
    struct kn_stacks stacks;
};

static inline bool kn_launcher_is_tolerant(const struct kn_launcher *launcher)
{
    return launcher->plan->method.tolerates_failures;
}
