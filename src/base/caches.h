/* The processor's caches, from which the copy thresholds follow. */
#pragma once

#include "base/compiler.h"

struct kn_caches {
    /* In bytes: the second level, and the last. */
    size_t per_core, shared;
};

/* The first call reads sysfs. */
const struct kn_caches *kn_caches(void);

/* Whether a message that long, with its source and the two buffers of an answer, overflows them. */
KN_INLINE bool kn_outgrows_caches(size_t bytes)
{
    return bytes >= 1 << 20 && bytes >= kn_caches()->shared / 4;
}

/* memcpy() that does not first read the lines that it overwrites. */
void kn_copy_non_temporal(char *to, const char *from, size_t bytes);
