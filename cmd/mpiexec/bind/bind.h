/* Choosing the CPUs of each rank on this machine. */
#pragma once

#include "bind/cpus.h"
#include "control/world.h"

struct kn_affinities {
    struct kn_cpus *cpus; /* one set for each rank, or NULL if they stay unbound */
    const char *why_unbound;
    const char *problem; /* why the binding that the user asked for is impossible */
    const char *warning;
};

/* For the `count` ranks, in rising order, that the world has on that host. */
struct kn_affinities *kn_bind(const struct kn_world *world, const char *host, const uint32_t *ranks,
                              uint32_t count);

const char *kn_affinities_describe(const struct kn_affinities *affinities, size_t index);

/* Gives this process, and so the ranks that it starts, their memory policy. Returns a problem. */
const char *kn_bind_memory(const struct kn_binding *binding);
