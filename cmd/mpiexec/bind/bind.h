/* Choosing the CPUs of each rank on this machine. */
#pragma once

#include "bind/cpus.h"
#include "control/world.h"

struct kn_affinities {
    struct kn_cpus *cpus; /* one set for each rank, or NULL if they stay unbound */
    const char *why_unbound;
    const char *problem; /* why the binding that the user asked for is impossible */
};

struct kn_affinities *kn_bind(const struct kn_binding *binding, const uint32_t *ranks,
                              uint32_t count);

const char *kn_affinities_describe(const struct kn_affinities *affinities, size_t index);

/* How many objects of a level the job may use on this machine. */
uint32_t kn_bind_count(const struct kn_binding *binding, enum kn_level level);
