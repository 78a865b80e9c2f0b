/* Planning a world that a rank asks for. Nothing that the rank can get wrong is fatal. */
#pragma once

#include "plan/plan.h"

enum kn_host_health { KN_HOST_USABLE, KN_HOST_SILENT, KN_HOST_LOST };

struct kn_spawn {
    struct kn_world world;
    const struct kn_login **host_of_rank;
    const struct kn_program *parent;
    size_t running_ranks;
    const char *problem;

    /* The caller sets these in a job with fault tolerance. */
    const struct kn_login **vacant; /* a host for each slot whose rank has ended */
    size_t vacant_count;
    enum kn_host_health (*health_of)(const void *context, const char *host);
    const void *context;
};

struct kn_spawn *kn_spawn_begin(const struct kn_world *parents, uint32_t parent_rank,
                                size_t running_ranks);

/* Adds the program of one "mcmd=spawn" request, and returns whether it was the last. */
bool kn_spawn_add(struct kn_spawn *spawn, struct kn_launch_plan *plan, struct kn_words fields);
