/* The memory of a sequence's segments, and the limits on it. */
#pragma once

#include "coll/shm/tiers.h"

/* What member 0 decides for all. */
struct kn_segment_parameters {
    /* Of the region, or 0 if there is none. */
    uint64_t name, region_bytes;
    uint32_t largest_copy_buffer, round_bytes, pool_buffers;
    uint32_t oversubscribed, cpus;
};

/* For member 0: allocates the region, if it can. */
struct kn_segment_parameters kn_segment_allocate(const struct kn_subgroup *node, bool is_blocking);

/* Maps this member's segments and returns the lowest, or NULL if that fails or is beyond this
 * process's limits. The caller sets its `number` and `number_mask`. `node` must outlive it. */
struct kn_segment *kn_segment_attach(const struct kn_segment_parameters *parameters,
                                     const struct kn_subgroup *node, bool is_blocking);

/* Only a few of a process's segments have pair and bounce buffers. This is for one that has them,
 * where another member's has not. */
void kn_segment_drop_pair_buffers(struct kn_segment *segment);

/* For segments that not all members could attach. `segment` is NULL in those that could not. */
void kn_segment_abandon(struct kn_segment *segment, const struct kn_segment_parameters *parameters,
                        const struct kn_subgroup *node);

/* For those that all have attached. It waits for nobody, and accepts NULL. */
void kn_segment_destroy(struct kn_segment *segment);
