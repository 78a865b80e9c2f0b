/* Memory for windows, which the other ranks of the node can map. */
#pragma once

#include "object/info.h"

/* A forked child shares only what is KN_SHARED. */
enum kn_sharing { KN_PRIVATE, KN_SHARED_IF_POSSIBLE, KN_SHARED };

/* The alignment that `info` asks for, and at least a cache line's. */
int kn_heap_alignment(const struct kn_info *info, size_t *alignment);

/* The memory is not zeroed, and its pages are placed when first touched. */
int kn_heap_allocate(size_t bytes, size_t alignment, enum kn_sharing sharing, void **base);
void kn_heap_free(void *base);
