/* What an x86-64 processor can do, and the kernel lets it. Other processors have none of these. */
#pragma once

#include <stdatomic.h>

#include "base/compiler.h"

enum kn_feature {
    KN_FEATURES_ARE_KNOWN = 1 << 0,
    /* With F16C, which every such processor has. */
    KN_AVX2 = 1 << 1,
    /* F, BW and DQ. */
    KN_AVX512 = 1 << 2,
    KN_AVX512_VBMI2 = 1 << 3,
    /* One of AMD's that has AVX2. */
    KN_AMD = 1 << 4,
    KN_ZEN_5_OR_LATER = 1 << 5,
};

extern atomic_uint kn_features;
/* Not at load time, as __builtin_cpu_supports() would: each question traps to a hypervisor. */
unsigned kn_features_find(void);

KN_INLINE bool kn_processor_has(enum kn_feature feature)
{
    const unsigned known = atomic_load_explicit(&kn_features, memory_order_relaxed);
    return (kn_likely(known) ? known : kn_features_find()) & feature;
}
