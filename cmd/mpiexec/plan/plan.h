/* From the options to a world: its programs, their environments, and the host of each rank. */
#pragma once

#include "plan/allocation.h"
#include "plan/options.h"

struct kn_launch_plan {
    struct kn_options options;
    struct kn_allocation allocation;
    struct kn_hosts hosts;          /* where programs that name no hosts run, spawned ones too */
    size_t slots_taken;             /* of `hosts` */
    struct kn_launch_method method; /* for hosts other than this one */
    struct kn_words inherited;      /* the environment that mpiexec was started with */

    struct kn_world world; /* but for its name and its agents */
    const struct kn_login **host_of_rank;
};

/* Fills in all but plan->options, which it reads. */
void kn_plan_make(struct kn_launch_plan *plan);

/* Whether a host is this machine itself, and not one that it simulates. */
bool kn_plan_is_here(const struct kn_launch_plan *plan, const char *host);
