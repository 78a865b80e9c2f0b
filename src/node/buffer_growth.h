/* How shared buffers grow. Fresh memory costs some twenty times as much as a copy through it. So a
 * buffer starts small, and gains a byte only for every KN_BYTES_PER_FRESH_BYTE that it carries. */
#pragma once

#include "base/linux.h"

enum { KN_BYTES_PER_FRESH_BYTE = 64 };

/* Whether `carried` bytes of traffic justify `fresh` bytes of new memory. The first `allowance`
 * bytes need no traffic. */
KN_INLINE bool kn_buffer_may_grow(size_t fresh, size_t allowance, uint64_t carried)
{
    return fresh <= allowance + carried / KN_BYTES_PER_FRESH_BYTE;
}

/* Gives a grown buffer its pages. One system call is cheaper than a fault for each. */
KN_INLINE void kn_buffer_populate(void *base, size_t bytes)
{
    madvise(base, bytes, MADV_POPULATE_WRITE);
}
