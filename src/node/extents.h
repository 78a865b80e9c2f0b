/* Which offsets of the node's file are free. It lies in shared memory, any rank may give back what
 * another took, and all zeros is its first state. */
#pragma once

#include <stdatomic.h>

#include "base/compiler.h"

enum { KN_MOST_FREE_EXTENTS = 1024 };

struct kn_extents {
    /* Everything from here on is free. */
    _Atomic uint64_t end;
    /* One more than the local rank that holds the lock, or 0. */
    _Atomic uint32_t holder;
    _Atomic uint32_t count;
    /* The gaps before `end`, in order; no two touch. */
    struct kn_free_extent {
        uint64_t start, bytes;
    } gaps[KN_MOST_FREE_EXTENTS];
};

/* The lowest offset with that much room, so that the file stays short. */
uint64_t kn_extents_take(struct kn_extents *extents, uint64_t bytes);
void kn_extents_give(struct kn_extents *extents, uint64_t start, uint64_t bytes);
