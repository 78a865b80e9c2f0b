/* The launcher: it starts the agents, completes barriers, and decides when and how the job ends. */
#pragma once

#include "common/pool.h"
#include "control/message.h"
#include "plan/plan.h"

/* Whom to tell how a spawn went. */
struct kn_spawner {
    struct kn_control_message request;
    bool is_escaped;
};

/* A world that has been started. A report is handled in a pool that is freed afterwards, so what
 * must last as long as the world is put in the world's. */
struct kn_job_world {
    struct kn_job_world *older;
    struct kn_pool pool;
    uint32_t id;
    struct kn_world world;

    size_t agents_starting, agents_open;
    const char *start_problem;
    struct kn_spawner spawner;
    const char *token; /* while its parents wait for all its ranks to call MPI_Init */
    struct kn_spawn_request *unfinished_spawns; /* that its ranks are describing */
    uint32_t disconnected_ranks; /* of a spawned world: those that need no other job */
    bool has_failed_alone;

    bool is_in_barrier;
    uint32_t arrived;
    struct kn_bytes puts;
    const char *first_departure;            /* how the first rank to end did so */
    uint32_t most_inits, inits_of_departed; /* calls of MPI_Init by any rank, and by that one */
    /* The last of those calls after which each rank is inactive (NULL until one is), and after
     * which any has ended while inactive. */
    uint32_t *inactive_after, left_after;

    struct kn_rank_stream *streams; /* two for each rank: see output.c */
};

/* Runs the job and returns mpiexec's exit status. */
int kn_job_run(struct kn_launch_plan *plan);

/* Starts a world, and agents on those of its hosts that have none. */
struct kn_job_world *kn_job_start(const struct kn_world *world,
                                  const struct kn_login **host_of_rank);

/* The world that is awaited with that token, or NULL. */
struct kn_job_world *kn_job_find_awaited(const char *token);

/* Gives back a spawned world's record if it is closed, and has no failure left to tell. */
void kn_job_forget_if_over(struct kn_job_world *world);

size_t kn_job_running_ranks(void);

void kn_job_reply(const struct kn_control_message *request, const char *text);
