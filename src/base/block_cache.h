/* A few freed blocks, kept for reuse. Large blocks otherwise go back to the kernel, and faulting
 * their pages in again costs more than most operations that use them.
 *
 * The cache never looks into a block, so it may hold anything that has a size. It has no lock: its
 * owner guards it. A zeroed cache is empty. */
#pragma once

#include <stddef.h>

enum { KN_BLOCK_CACHE_SLOTS = 4 };

struct kn_block_cache {
    struct {
        void *block;
        size_t bytes;
    } slots[KN_BLOCK_CACHE_SLOTS];
    unsigned evictions;
};

/* Removes and returns a block of `least` to `most` bytes, or NULL. `bytes`, unless it is NULL,
 * receives the block's size. */
void *kn_block_cache_take(struct kn_block_cache *cache, size_t least, size_t most, size_t *bytes);

/* Keeps the block. Returns the block that made way for it, which the caller frees, or NULL. */
void *kn_block_cache_put(struct kn_block_cache *cache, void *block, size_t bytes);
