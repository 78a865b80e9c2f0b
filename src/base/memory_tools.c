#include "base/memory_tools.h"

#include <stdatomic.h>

#include "base/thread_sanitizer.h"
#include "base/valgrind.h"

// NOLINTBEGIN(bugprone-reserved-identifier): from sanitizer/asan_interface.h.
KN_WEAK_IMPORT void *__asan_region_is_poisoned(const void *address, size_t bytes);
KN_WEAK_IMPORT void __asan_report_error(void *pc, void *bp, void *sp, void *address, int is_write,
                                        size_t bytes, uint32_t experiment);
// NOLINTEND(bugprone-reserved-identifier)

unsigned kn_memory_tools;

/* A library that is itself instrumented is what is being tested, on its usual paths. */
#ifndef KOINE_IS_INSTRUMENTED
__attribute__((constructor(101))) static void find_memory_tools(void)
{
    /* Valgrind's other tools do not answer that request, and so see the usual paths. */
    if (kn_valgrind(KN_MEMCHECK_MAKE_DEFINED, &kn_memory_tools, sizeof kn_memory_tools))
        kn_memory_tools |= KN_MEMCHECK;
    if (__asan_region_is_poisoned && __asan_report_error)
        kn_memory_tools |= KN_ADDRESS_SANITIZER;
    if (kn_tsan_is_present())
        kn_memory_tools |= KN_THREAD_SANITIZER;
}
#endif

bool kn_tools_are_addressable(const void *address, size_t bytes)
{
    if (!kn_runs_under(KN_MEMCHECK))
        return !kn_runs_under(KN_ADDRESS_SANITIZER) || !__asan_region_is_poisoned(address, bytes);
    kn_valgrind(KN_VALGRIND_CHANGE_SILENCE, (void *)1, 0);
    const bool is_bad = kn_valgrind(KN_MEMCHECK_CHECK_ADDRESSABLE, address, bytes);
    kn_valgrind(KN_VALGRIND_CHANGE_SILENCE, (void *)-1, 0);
    return !is_bad;
}

/* The report's stack begins in the caller. */
static KN_NOINLINE void report_to_asan(void *address, size_t bytes, bool are_written)
{
    __asan_report_error(__builtin_return_address(0), __builtin_frame_address(0), &address, address,
                        are_written, bytes, 0);
}

/* Memcheck prints only the first of the errors whose four innermost frames agree, and those are all
 * the library's. So each bad buffer is reported from another copy of the request. */
static bool ask_memcheck(const void *address, size_t bytes)
{
#define COPY(number)                                                                               \
    case number:                                                                                   \
        is_bad = kn_valgrind(KN_MEMCHECK_CHECK_ADDRESSABLE, address, bytes);                       \
        __asm__ volatile("" : : "i"(number));                                                      \
        break;
#define FOUR_COPIES(first) COPY(first) COPY((first) + 1) COPY((first) + 2) COPY((first) + 3)
    static atomic_uint reports;
    bool is_bad = false;
    switch (atomic_load_explicit(&reports, memory_order_relaxed) % 16) {
        FOUR_COPIES(0)
        FOUR_COPIES(4)
        FOUR_COPIES(8)
        FOUR_COPIES(12)
    }
    atomic_fetch_add_explicit(&reports, is_bad, memory_order_relaxed);
    return !is_bad;
}

bool kn_tools_check_addresses(const void *address, size_t bytes, bool are_written)
{
    if (kn_runs_under(KN_MEMCHECK))
        return ask_memcheck(address, bytes);
    void *first_bad =
        kn_runs_under(KN_ADDRESS_SANITIZER) ? __asan_region_is_poisoned(address, bytes) : NULL;
    if (first_bad)
        report_to_asan(first_bad, bytes, are_written);
    return !first_bad;
}

void kn_tools_mark_defined(const void *address, size_t bytes)
{
    /* Memcheck warns of a request for over 256 MiB. */
    const size_t most = 128 << 20;
    for (size_t done = 0; done < bytes && kn_runs_under(KN_MEMCHECK); done += most)
        kn_valgrind(KN_MEMCHECK_MAKE_DEFINED, (const char *)address + done,
                    KN_MIN(most, bytes - done));
}
