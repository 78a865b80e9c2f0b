/* The ranks of a step, joined in a tree: each to its node's first rank, and that to the first
 * node's. */
#pragma once

#include "base/error.h"

struct kn_gather_buffer {
    char *start;
    size_t length;
};

/* Makes it longer, and returns the new part. */
char *kn_gather_buffer_extend(struct kn_gather_buffer *bytes, size_t more);

/* `step` stands for the step's name. */
int kn_step_tree_join(uint64_t step);
/* Replaces this rank's bytes by those of all ranks, in no particular order. */
int kn_step_tree_gather(struct kn_gather_buffer *bytes);
void kn_step_tree_leave(void);
