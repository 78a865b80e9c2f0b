#include "coll/scratch.h"

#include <stdlib.h>

#include "base/block_cache.h"
#include "endpoint/endpoint.h"

struct kn_scratch {
    struct kn_scratch *next;
    size_t bytes;
    /* `bytes` from the first cache line in it. malloc() is far faster than aligned_alloc(). */
    char memory[];
};

/* Blocks of these sizes are kept for reuse. */
enum { SMALLEST_SPARE = 16 << 10, LARGEST_SPARE = 16 << 20 };

static struct kn_block_cache *spares(void)
{
    return kn_endpoint_state(kn_held_endpoint(), KN_STATE_COLL, sizeof(struct kn_block_cache));
}

void *kn_scratch_add(struct kn_scratch **chain, size_t bytes)
{
    struct kn_scratch *block = NULL;
    if (bytes > SMALLEST_SPARE / 2 && bytes <= LARGEST_SPARE)
        block = kn_block_cache_take(spares(), bytes, 2 * bytes - 1, NULL);
    if (!block) {
        if (bytes > PTRDIFF_MAX / 2)
            return NULL;
        block = malloc(sizeof *block + KN_CACHE_LINE + bytes);
        if (!block)
            return NULL;
        block->bytes = bytes;
    }
    block->next = *chain;
    *chain = block;
    return block->memory + -(uintptr_t)block->memory % KN_CACHE_LINE;
}

void kn_scratch_release(struct kn_scratch *chain)
{
    while (chain) {
        struct kn_scratch *block = chain;
        chain = block->next;
        if (block->bytes >= SMALLEST_SPARE && block->bytes <= LARGEST_SPARE)
            block = kn_block_cache_put(spares(), block, block->bytes);
        free(block);
    }
}
