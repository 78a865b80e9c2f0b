/* From another thread's snapshot to its stack. elfutils reads the tables for that, and memory is
 * read through the kernel, so neither a wrong table nor a stack that changes can cause a fault. */
#pragma once

#include "debug/snapshot.h"

enum { KN_MOST_FRAMES = 256 };

struct kn_stack {
    /* As in debug/stack.h. */
    void *frames[KN_MOST_FRAMES];
    int depth;
    /* Whether it reaches the start of its thread. */
    bool is_whole;
};

/* For a thread other than the process's first. Without elfutils, a stack has only one frame. */
void kn_unwind(const struct kn_snapshot *snapshots, size_t count, struct kn_stack *stacks);
