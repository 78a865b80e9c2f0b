#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define kn_likely(condition) __builtin_expect(!!(condition), 1)
#define kn_unlikely(condition) __builtin_expect(!!(condition), 0)

#define KN_INLINE static inline __attribute__((always_inline))
/* For a function that is also declared in a header: link-time optimisation inlines it everywhere.
 */
#define KN_HOT inline __attribute__((always_inline))
#define KN_NOINLINE __attribute__((noinline))
/* Not for a call that a hot path goes on from: GCC 12 may then take all of that path for cold. */
#define KN_COLD __attribute__((cold, noinline))
#define KN_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
/* A function that is NULL unless something in the process defines it. */
#define KN_WEAK_IMPORT __attribute__((weak, visibility("default")))
#define KN_AT_LOAD __attribute__((constructor)) static

#define KN_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define KN_MIN(a, b) ((a) < (b) ? (a) : (b))
#define KN_MAX(a, b) ((a) > (b) ? (a) : (b))
#define KN_DIVIDE_UP(value, unit) (((value) + (unit)-1) / (unit))
#define KN_ROUND_UP(value, unit) (KN_DIVIDE_UP(value, unit) * (unit))
#define KN_CONTAINER(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

#define KN_CACHE_LINE 64
/* Processors fetch cache lines in pairs, so words with different writers keep this far apart. */
#define KN_APART _Alignas(2 * KN_CACHE_LINE)

/* The body of a spin loop. On Arm servers "yield" takes no time, and "isb" does. */
KN_INLINE void kn_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/* Keeps a spin's next look from running early, and taking a line that another core is writing. */
KN_INLINE void kn_stop_speculating(void)
{
#if defined(__x86_64__)
    __builtin_ia32_lfence();
#endif
}
