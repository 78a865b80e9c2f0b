/* The module that `mpiexec --check` preloads. It passes every call on to the next allocator, and
 * where that is glibc's it records each block. Other allocators have further ways to free and
 * resize, which would leave records stale.
 *
 * A freed block waits in a quarantine before glibc gets it back. Only so long is it known to be
 * freed: afterwards its addresses may be mapped again for anything. */
#include <dlfcn.h>
#include <errno.h>
#include <gnu/libc-version.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check/memory/preload/blocks.h"
#include "check/memory/preload/records.h"

#define EXPORT __attribute__((visibility("default")))
#define CALLER ((uintptr_t)__builtin_return_address(0) % KN_FREED)

enum {
    /* Threads share a quarantine for small blocks only by chance. */
    QUARANTINES = 31,
    SMALL_SLOTS = 256,
    LARGEST_SMALL = 32 << 10,
    LARGE_SLOTS = 4,
    /* glibc unmaps what is larger, which the library can tell by itself. */
    LARGEST_LARGE = 32 << 20,
};

static struct {
    void *(*malloc)(size_t);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    void *(*memalign)(size_t, size_t);
    void *(*aligned_alloc)(size_t, size_t);
    int (*posix_memalign)(void **, size_t, size_t);
    size_t (*malloc_usable_size)(void *);
    void (*free)(void *);
} next;

/* Set before the program has threads. */
static bool is_recording;

static struct quarantine {
    KN_APART atomic_uint turn;
    void *_Atomic slots[SMALL_SLOTS];
} small_blocks[QUARANTINES], large_blocks;

/* Fails within itself: before glibc 2.34 dlsym() allocates, though it can do without. */
static KN_COLD bool find_next(void)
{
    static volatile bool has_begun;
    if (has_begun)
        return false;
    has_begun = true;
#define FIND(name) next.name = (__typeof__(next.name))dlsym(RTLD_NEXT, #name)
    FIND(malloc);
    FIND(calloc);
    FIND(realloc);
    FIND(memalign);
    FIND(aligned_alloc);
    FIND(posix_memalign);
    FIND(malloc_usable_size);
    FIND(free);
    return true;
}

/* Other constructors may allocate before this module's has run. */
KN_INLINE bool has_next(void)
{
    return kn_likely(next.free) || find_next();
}

KN_AT_LOAD void begin(void)
{
    Dl_info allocator, libc;
    is_recording = has_next() && dladdr((void *)next.free, &allocator) &&
                   dladdr((void *)gnu_get_libc_version, &libc) &&
                   allocator.dli_fbase == libc.dli_fbase && kn_records_open();
}

static void *recorded(void *block, size_t size, uint64_t caller)
{
    if (block)
        kn_record_add((uintptr_t)block, size, caller);
    return block;
}

/* Without records it is a tail call, so that another tool's stacks do not show this module. */
#define ALLOCATE(call, size)                                                                       \
    (!has_next() ? NULL : is_recording ? recorded(next.call, size, CALLER) : next.call)

EXPORT void *malloc(size_t size)
{
    return ALLOCATE(malloc(size), size);
}

EXPORT void *calloc(size_t nmemb, size_t size)
{
    return ALLOCATE(calloc(nmemb, size), nmemb * size);
}

EXPORT void *memalign(size_t alignment, size_t size)
{
    return ALLOCATE(memalign(alignment, size), size);
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
    return ALLOCATE(aligned_alloc(alignment, size), size);
}

EXPORT int posix_memalign(void **memptr, size_t alignment, size_t size)
{
    if (!has_next())
        return ENOMEM;
    if (!is_recording)
        return next.posix_memalign(memptr, alignment, size);
    const int rc = next.posix_memalign(memptr, alignment, size);
    if (rc == 0)
        recorded(*memptr, size, CALLER);
    return rc;
}

KN_INLINE struct kn_record *record_of(const void *block)
{
    return is_recording && block ? kn_record_at((uintptr_t)block) : NULL;
}

/* The program may use as much as this returns. */
EXPORT size_t malloc_usable_size(void *ptr)
{
    const struct kn_record *record = record_of(ptr);
    if (record)
        return kn_record_size(record);
    return has_next() ? next.malloc_usable_size(ptr) : 0;
}

/* Returns the block that has to leave for it. */
static void *enter(struct quarantine *quarantine, unsigned slots, void *block)
{
    /* Threads that race for a turn only shorten a block's stay. */
    const unsigned turn = atomic_load_explicit(&quarantine->turn, memory_order_relaxed);
    atomic_store_explicit(&quarantine->turn, turn + 1, memory_order_relaxed);
    return atomic_exchange_explicit(&quarantine->slots[turn % slots], block, memory_order_acq_rel);
}

static void retire(void *block, size_t size)
{
    /* Threads' stacks lie megabytes apart. */
    const uintptr_t thread = (uintptr_t)__builtin_frame_address(0) >> 20;
    if (size <= LARGEST_SMALL)
        block = enter(&small_blocks[thread % QUARANTINES], SMALL_SLOTS, block);
    else if (size <= LARGEST_LARGE)
        block = enter(&large_blocks, LARGE_SLOTS, block);
    struct kn_record *record = record_of(block);
    if (record)
        kn_record_remove(record);
    next.free(block);
}

KN_INLINE uint64_t holds_in(uint64_t state)
{
    return state & -KN_ONE_HOLD;
}

static void free_recorded(void *block, struct kn_record *record, uint64_t caller)
{
    uint64_t state = atomic_load_explicit(&record->state, memory_order_relaxed);
    while (holds_in(state))
        if (atomic_compare_exchange_weak(&record->state, &state,
                                         holds_in(state) | KN_FREED | caller))
            return;
    atomic_store_explicit(&record->state, KN_FREED | caller, memory_order_relaxed);
    retire(block, kn_record_size(record));
}

EXPORT void free(void *ptr)
{
    struct kn_record *record = record_of(ptr);
    if (record)
        free_recorded(ptr, record, CALLER);
    else if (has_next())
        next.free(ptr);
}

/* A block that is held must not go back to glibc. One that shrinks keeps its place and its record,
 * as it would have kept its place there. */
static void *resize_held(void *block, struct kn_record *record, size_t size, uint64_t caller)
{
    const size_t former_size = kn_record_size(record);
    if (size && size <= former_size)
        return block;
    void *moved = size ? recorded(next.malloc(size), size, caller) : NULL;
    if (moved)
        memcpy(moved, block, former_size);
    if (moved || !size)
        free_recorded(block, record, caller);
    return moved;
}

EXPORT void *realloc(void *ptr, size_t size)
{
    struct kn_record *record = record_of(ptr);
    if (!record)
        return ALLOCATE(realloc(ptr, size), size);
    const uint64_t state = atomic_load_explicit(&record->state, memory_order_relaxed);
    if (holds_in(state))
        return resize_held(ptr, record, size, CALLER);
    const size_t former_size = kn_record_size(record);
    /* First, since another thread may be given the place at once. */
    kn_record_remove(record);
    void *moved = next.realloc(ptr, size);
    if (!moved && size)
        recorded(ptr, former_size, state);
    return recorded(moved, size, CALLER);
}

static bool find(uintptr_t address, struct kn_block *block)
{
    const struct kn_record *record = kn_record_around(address, &block->start, &block->size);
    if (!record)
        return false;
    const uint64_t state = atomic_load_explicit(&record->state, memory_order_relaxed);
    block->caller = (void *)(state % KN_FREED);
    block->is_freed = state & KN_FREED;
    return true;
}

/* glibc keeps a block's size, rounded up and with three flags, in the word before it. */
static bool is_current(uintptr_t address)
{
    struct kn_block block;
    if (!find(address, &block) ||
        kn_records_holding(address) > (address < block.start + block.size))
        return false;
    const size_t *word = (const size_t *)block.start - 1, page = (size_t)getpagesize();
    unsigned char residence;
    return mincore((void *)((uintptr_t)word / page * page), 1, &residence) == 0 &&
           *word - block.size < 2 * page;
}

static bool hold(uintptr_t start)
{
    struct kn_record *record = kn_record_at(start);
    uint64_t state = record ? atomic_load(&record->state) : KN_FREED;
    while (!(state & KN_FREED) && holds_in(state + KN_ONE_HOLD))
        if (atomic_compare_exchange_weak(&record->state, &state, state + KN_ONE_HOLD))
            return true;
    return false;
}

static void release(uintptr_t start)
{
    struct kn_record *record = kn_record_at(start);
    /* There is no hold if the block was freed past this module, and its place used again. */
    uint64_t state = record ? atomic_load(&record->state) : 0;
    while (holds_in(state) &&
           !atomic_compare_exchange_weak(&record->state, &state, state - KN_ONE_HOLD)) {
    }
    if (holds_in(state) == KN_ONE_HOLD && state & KN_FREED)
        retire((void *)start, kn_record_size(record));
}

/* The program's own allocator, a sanitizer's or Valgrind's may come before this one. */
static bool serves_program(void)
{
    void *(*first_malloc)(size_t) = (void *(*)(size_t))dlsym(RTLD_DEFAULT, "malloc");
    void (*first_free)(void *) = (void (*)(void *))dlsym(RTLD_DEFAULT, "free");
    void *probe = first_malloc(1);
    const uintptr_t start = (uintptr_t)probe;
    const bool is_held = hold(start);
    first_free(probe);
    struct kn_block block;
    const bool saw_both = is_held && find(start, &block) && block.is_freed;
    if (is_held)
        release(start);
    return saw_both;
}

EXPORT const struct kn_block_table *koine_block_table_1(void)
{
    static struct kn_block_table table = {
        .find = find, .is_current = is_current, .hold = hold, .release = release};
    table.bypasses[0] = (void *)next.free;
    table.bypasses[1] = (void *)next.realloc;
    return is_recording && serves_program() ? &table : NULL;
}

/* AddressSanitizer's shared library refuses to run if another precedes it, for fear of missing
 * allocations. This module passes them all on. */
// NOLINTBEGIN(bugprone-reserved-identifier): the sanitizer looks for this name.
const char *__asan_default_options(void);
EXPORT const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
// NOLINTEND(bugprone-reserved-identifier)
