#include "base/caches.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/sysfs.h"

/* sysconf() adds up every chiplet's cache on AMD processors, and knows none on Arm. */
static size_t cache_size(int index, size_t usual)
{
    const size_t bytes = kn_sysfs_cache_bytes(index);
    return bytes ? bytes : usual;
}

static struct kn_caches caches;
static atomic_bool is_known;

static void read_sizes(void)
{
    caches = (struct kn_caches){cache_size(2, 1 << 20), cache_size(3, 32 << 20)};
    is_known = true;
}

const struct kn_caches *kn_caches(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (kn_unlikely(!is_known))
        pthread_once(&once, read_sizes);
    return &caches;
}

void kn_copy_non_temporal(char *to, const char *from, size_t bytes)
{
    size_t done = 0;
#ifdef __SSE2__
    done = KN_MIN(bytes, -(uintptr_t)to % KN_CACHE_LINE);
    memcpy(to, from, done);
    for (; done + KN_CACHE_LINE <= bytes; done += KN_CACHE_LINE) {
        const __m128i *source = (const __m128i *)(from + done);
        __m128i *line = (__m128i *)(to + done);
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++)
            _mm_stream_si128(line + i, _mm_loadu_si128(source + i));
    }
    /* Such stores are not ordered with the later one that reports the copy done. */
    _mm_sfence();
#endif
    memcpy(to + done, from + done, bytes - done);
}
