/* The counts themselves, and the hooks of the heap. */
#include "tally.h"

#include <errno.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdlib.h>

static _Atomic uint64_t totals[COUNTS];
static _Atomic uintptr_t watched_start, watched_end;

void tally(enum count count, uint64_t amount)
{
    totals[count] += amount;
}

void tally_registration(uintptr_t start, size_t bytes)
{
    tally(REGISTRATIONS, 1);
    tally(WATCHED_REGISTRATIONS, start < watched_end && start + bytes > watched_start);
}

static void read_counts(uint64_t counts[COUNTS])
{
    for (int i = 0; i < COUNTS; i++)
        counts[i] = totals[i];
}

static void watch(const void *buffer, size_t bytes, int outgoing_byte, int incoming_byte)
{
    watched_start = (uintptr_t)buffer;
    watched_end = (uintptr_t)buffer + bytes;
    watch_bytes(outgoing_byte, incoming_byte);
}

EXPORTED const struct counter counter = {read_counts, watch, trace_mark, count_places, slow_clock};

/* glibc's own names for them, since dlsym itself allocates. */
void *real_malloc(size_t bytes) __asm__("__libc_malloc");
void *real_calloc(size_t count, size_t bytes) __asm__("__libc_calloc");
void *real_realloc(void *old, size_t bytes) __asm__("__libc_realloc");
void *real_memalign(size_t alignment, size_t bytes) __asm__("__libc_memalign");

static void *counted(void *memory)
{
    tally(ALLOCATIONS, 1);
    return memory;
}

EXPORTED void *malloc(size_t bytes)
{
    return counted(real_malloc(bytes));
}

EXPORTED void *calloc(size_t count, size_t bytes)
{
    return counted(real_calloc(count, bytes));
}

EXPORTED void *realloc(void *old, size_t bytes)
{
    return counted(real_realloc(old, bytes));
}

EXPORTED void *memalign(size_t alignment, size_t bytes)
{
    return counted(real_memalign(alignment, bytes));
}

EXPORTED void *aligned_alloc(size_t alignment, size_t bytes)
{
    return memalign(alignment, bytes);
}

EXPORTED int posix_memalign(void **out, size_t alignment, size_t bytes)
{
    void *memory = memalign(alignment, bytes);
    if (!memory)
        return ENOMEM;
    *out = memory;
    return 0;
}
