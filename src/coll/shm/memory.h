/* The memory of a sequence's segments, and the limits on it. */
#pragma once

#include "coll/shm/tiers.h"

/* What member 0 decides for all. */
struct kn_segment_parameters {
    struct kn_region_ticket ticket;
    uint32_t largest_copy_buffer, round_bytes, pool_buffers;
    uint32_t oversubscribed, cpus;
};

/* For member 0: allocates the region, if it can, and holds it. */
struct kn_segment_parameters kn_segment_allocate(const struct kn_subgroup *node, bool is_blocking);

/* Maps this member's segments and returns the lowest, or NULL if that fails or is beyond this
 * process's limits. The caller sets its `number` and `number_mask`. `node` must outlive it. */
struct kn_segment *kn_segment_attach(const struct kn_segment_parameters *parameters,
                                     const struct kn_subgroup *node, bool is_blocking);

/* Only a few of a process's segments have pair and bounce buffers. This is for one that has them,
 * where another member's has not. */
void kn_segment_drop_pair_buffers(struct kn_segment *segment);

/* Gives up the shared memory and the loans, of all tiers and for good. It waits for nobody, and
 * accepts NULL or one that has left. A call that was under way must not go on. */
void kn_segment_leave(struct kn_segment *segment);

/* The same, and frees it. */
void kn_segment_destroy(struct kn_segment *segment);
