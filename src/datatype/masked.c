/* Layouts with a short stride, 64 bytes at a time. Masked loads and stores leave the gaps alone. */
#include "base/features.h"
#include "datatype/loops.h"

#if defined(__x86_64__)
#include <immintrin.h>

__attribute__((target("avx512bw,avx512vbmi2"))) static void move_masked(enum kn_direction direction,
                                                                        uint64_t mask, char *memory,
                                                                        size_t stride, char *stream,
                                                                        size_t step, size_t count)
{
    uint64_t packed = (UINT64_C(1) << step) - 1;
    if (direction == KN_GATHER) {
        for (size_t i = 0; i < count; i++, memory += stride, stream += step) {
            __m512i bytes = _mm512_maskz_loadu_epi8(mask, memory);
            _mm512_mask_storeu_epi8(stream, packed, _mm512_mask_compress_epi8(bytes, mask, bytes));
        }
        return;
    }
    for (size_t i = 0; i < count; i++, memory += stride, stream += step) {
        __m512i bytes = _mm512_maskz_loadu_epi8(packed, stream);
        _mm512_mask_storeu_epi8(memory, mask, _mm512_mask_expand_epi8(bytes, mask, bytes));
    }
}
#endif

size_t kn_loop_masked(enum kn_direction direction, const struct kn_layout *layout, uintptr_t memory,
                      char *stream, size_t count)
{
#if defined(__x86_64__)
    if (kn_processor_has(KN_AVX512_VBMI2)) {
        size_t each = 64 / layout->stride, vectors = count / each;
        move_masked(direction, layout->mask, (char *)memory, each * layout->stride, stream,
                    each * layout->size, vectors);
        return vectors * each;
    }
#endif
    return 0;
}
