#include "base/block_cache.h"

void *kn_block_cache_take(struct kn_block_cache *cache, size_t least, size_t most, size_t *bytes)
{
    for (unsigned i = 0; i < KN_BLOCK_CACHE_SLOTS; i++) {
        void *block = cache->slots[i].block;
        if (!block || cache->slots[i].bytes < least || cache->slots[i].bytes > most)
            continue;
        cache->slots[i].block = NULL;
        if (bytes)
            *bytes = cache->slots[i].bytes;
        return block;
    }
    return NULL;
}

void *kn_block_cache_put(struct kn_block_cache *cache, void *block, size_t bytes)
{
    unsigned i = 0;
    while (i < KN_BLOCK_CACHE_SLOTS && cache->slots[i].block)
        i++;
    if (i == KN_BLOCK_CACHE_SLOTS)
        i = cache->evictions++ % KN_BLOCK_CACHE_SLOTS;
    void *evicted = cache->slots[i].block;
    cache->slots[i].block = block;
    cache->slots[i].bytes = bytes;
    return evicted;
}
