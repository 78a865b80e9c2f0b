#include "node/dirty_lines.h"

#include "base/features.h"

KN_INLINE void dirty(const char *byte)
{
    *(volatile char *)byte = *byte;
}

#ifdef __x86_64__
#include <immintrin.h>

enum { LONGEST_ON_ZEN_5 = 64 << 10 };

/* On Zen 5, dirtying a long message costs its reader more than it saves the writer. */
size_t kn_longest_dirtied(void)
{
    if (!kn_processor_has(KN_AMD))
        return 0;
    return kn_processor_has(KN_ZEN_5_OR_LATER) ? LONGEST_ON_ZEN_5 : PTRDIFF_MAX;
}

/* Fills whole lines from an aligned address on, and says how many bytes that was. */
static __attribute__((target("avx2"))) size_t copy_and_dirty(char *to, const char *from,
                                                             size_t bytes, bool non_temporal)
{
    size_t at = 0;
    for (; at + KN_CACHE_LINE <= bytes; at += KN_CACHE_LINE) {
        const __m256i *source = (const __m256i *)(from + at);
        const __m256i low = _mm256_loadu_si256(source), high = _mm256_loadu_si256(source + 1);
        __m256i *line = (__m256i *)(to + at);
        if (non_temporal) {
            _mm256_stream_si256(line, low);
            _mm256_stream_si256(line + 1, high);
        } else {
            _mm256_store_si256(line, low);
            _mm256_store_si256(line + 1, high);
        }
        dirty(from + at);
    }
    /* See kn_copy_non_temporal(). */
    if (non_temporal)
        _mm_sfence();
    return at;
}
#else
size_t kn_longest_dirtied(void)
{
    return 0;
}

static size_t copy_and_dirty(char *to, const char *from, size_t bytes, bool non_temporal)
{
    return 0;
}
#endif

void kn_dirty_lines(const char *start, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += KN_CACHE_LINE)
        dirty(start + at);
}

void kn_store_and_dirty(const struct kn_data *data, size_t offset, const char *from, size_t bytes,
                        bool non_temporal)
{
    size_t done = 0;
    if (!data->type && bytes >= KN_CACHE_LINE && offset + bytes <= data->bytes) {
        char *to = data->base + offset;
        done = -(uintptr_t)to % KN_CACHE_LINE;
        memcpy(to, from, done);
        done += copy_and_dirty(to + done, from + done, bytes - done, non_temporal);
    }
    kn_data_write(data, offset + done, from + done, bytes - done);
    kn_dirty_lines(from + done, bytes - done);
}
