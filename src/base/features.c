#include "base/features.h"

atomic_uint kn_features;

#if defined(__x86_64__)
#include <cpuid.h>

/* The registers that the kernel saves, as bits of XCR0. */
enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe6 };
enum { ZEN_5_FAMILY = 0x1a };

static bool has_all(unsigned bits, unsigned wanted)
{
    return (bits & wanted) == wanted;
}

static unsigned ask_processor(void)
{
    unsigned last_leaf, vendor, signature, ebx, ecx, unused, saved;
    __cpuid(0, last_leaf, vendor, unused, unused);
    __cpuid(1, signature, unused, ecx, unused);
    if (last_leaf < 7 || !has_all(ecx, bit_OSXSAVE | bit_AVX | bit_F16C))
        return 0;
    __asm__("xgetbv" : "=a"(saved), "=d"(unused) : "c"(0));
    __cpuid_count(7, 0, unused, ebx, ecx, unused);
    if (!has_all(saved, SAVES_YMM) || !(ebx & bit_AVX2))
        return 0;
    unsigned found = KN_AVX2;
    if (has_all(saved, SAVES_ZMM) && has_all(ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ))
        found |= KN_AVX512 | (ecx & bit_AVX512VBMI2 ? KN_AVX512_VBMI2 : 0);
    const unsigned family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
    if (vendor == signature_AMD_ebx)
        found |= KN_AMD | (family >= ZEN_5_FAMILY ? KN_ZEN_5_OR_LATER : 0);
    return found;
}
#else
static unsigned ask_processor(void)
{
    return 0;
}
#endif

KN_NOINLINE unsigned kn_features_find(void)
{
    const unsigned found = ask_processor() | KN_FEATURES_ARE_KNOWN;
    atomic_store_explicit(&kn_features, found, memory_order_relaxed);
    return found;
}
