/* A segment's memory, and the limits on it. */
#pragma once

#include "coll/shm/segment.h"

/* What member 0 decides for all. */
struct kn_segment_parameters {
    /* Of the region, or 0 if there is none. */
    uint64_t name;
    uint64_t copy_buffer_bytes;
    uint32_t oversubscribed, cpus;
};

/* For member 0: allocates the region of a segment for `size` members, if it can. */
struct kn_segment_parameters kn_segment_allocate(int size, bool is_blocking);

/* Maps the region, or returns NULL if that fails or is beyond this process's limits. The caller
 * sets the segment's `number` and `number_mask`. `node` must outlive the segment. */
struct kn_segment *kn_segment_attach(const struct kn_segment_parameters *parameters,
                                     const struct kn_subgroup *node, bool is_blocking);

/* For a segment that not all members could attach. `segment` is NULL in those that could not. */
void kn_segment_abandon(struct kn_segment *segment, const struct kn_segment_parameters *parameters,
                        const struct kn_subgroup *node);

/* For one that all have attached. It waits for nobody, and accepts NULL. */
void kn_segment_destroy(struct kn_segment *segment);
