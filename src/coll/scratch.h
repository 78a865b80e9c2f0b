/* Working memory, given back all at once. The caller holds an endpoint's lock. */
#pragma once

#include "base/compiler.h"

/* A chain of blocks; NULL is the empty one. */
struct kn_scratch;

/* Adds a block that is aligned to a cache line, or returns NULL. */
void *kn_scratch_add(struct kn_scratch **chain, size_t bytes);
void kn_scratch_release(struct kn_scratch *chain);
