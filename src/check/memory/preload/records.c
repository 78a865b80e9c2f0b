#include "check/memory/preload/records.h"

#include <errno.h>
#include <sys/mman.h>

enum {
    LOG_ALIGNMENT = 4,
    /* glibc's blocks begin at least so far apart. */
    LOG_SMALLEST_GRANULE = 5,
    LOG_STEP = 4,
    LEVELS = 6,
    /* The records for so much address space are mapped together. */
    LOG_REGION = 26,
    LOG_ADDRESSES = 48,
    PLACE_BITS = LOG_REGION - LOG_ALIGNMENT,
    SMALLEST_PAGE = 4096,
};

static struct kn_record *_Atomic *regions;
/* Bounds the search in the last level, whose blocks have any size. */
static atomic_size_t largest_size;

KN_INLINE int log_granule(int level)
{
    return LOG_SMALLEST_GRANULE + LOG_STEP * level;
}

/* The records of a region before that level's. */
KN_INLINE size_t records_before(int level)
{
    const size_t ones = 0x111111;
    return (ones - (ones >> LOG_STEP * level)) << (LOG_REGION - log_granule(LEVELS - 1));
}

static void *map(size_t bytes)
{
    const int former_errno = errno;
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory != MAP_FAILED) {
        madvise(memory, bytes, MADV_NOHUGEPAGE);
        madvise(memory, bytes, MADV_DONTDUMP);
    }
    errno = former_errno;
    return memory == MAP_FAILED ? NULL : memory;
}

bool kn_records_open(void)
{
    regions = map(sizeof *regions << (LOG_ADDRESSES - LOG_REGION));
    return regions;
}

KN_INLINE struct kn_record *region_of(uintptr_t address)
{
    /* Pairs with the exchange in add_region(). */
    return address >> LOG_ADDRESSES
               ? NULL
               : atomic_load_explicit(&regions[address >> LOG_REGION], memory_order_acquire);
}

static KN_COLD struct kn_record *add_region(uintptr_t address)
{
    const size_t bytes = records_before(LEVELS) * sizeof(struct kn_record);
    struct kn_record *present = NULL, *region = address >> LOG_ADDRESSES ? NULL : map(bytes);
    if (!region ||
        atomic_compare_exchange_strong(&regions[address >> LOG_REGION], &present, region))
        return region;
    munmap(region, bytes);
    return present;
}

KN_INLINE uintptr_t within_region(uintptr_t address)
{
    return address % (1 << LOG_REGION);
}

KN_INLINE struct kn_record *slot(struct kn_record *region, int level, uintptr_t address)
{
    return &region[records_before(level) + (within_region(address) >> log_granule(level))];
}

KN_INLINE uint64_t extent_of(const struct kn_record *record)
{
    return atomic_load_explicit(&record->extent, memory_order_relaxed);
}

KN_INLINE uintptr_t place_in(uint64_t extent)
{
    return extent % (1 << PLACE_BITS) << LOG_ALIGNMENT;
}

KN_INLINE size_t size_in(uint64_t extent)
{
    return (extent >> PLACE_BITS) - 1;
}

KN_INLINE bool begins_at(const struct kn_record *record, uintptr_t start)
{
    const uint64_t extent = extent_of(record);
    return extent && place_in(extent) == within_region(start);
}

void kn_record_add(uintptr_t start, size_t size, uint64_t state)
{
    struct kn_record *region = region_of(start) ?: add_region(start);
    if (!region || (size + 1) >> (64 - PLACE_BITS))
        return;
    const int log_granules = 63 - __builtin_clzll(size >> LOG_SMALLEST_GRANULE | 1);
    const int level = KN_MIN(log_granules / LOG_STEP, LEVELS - 1);
    if (level == LEVELS - 1)
        for (size_t largest = 0;
             largest < size && !atomic_compare_exchange_weak(&largest_size, &largest, size);) {
        }
    /* A block that was freed past the module has left its record, which would be found first. */
    for (int lower = 0; lower < level; lower++)
        if (begins_at(slot(region, lower, start), start))
            kn_record_remove(slot(region, lower, start));
    /* The program orders these with their readers, when it hands the block on. */
    struct kn_record *record = slot(region, level, start);
    atomic_store_explicit(&record->state, state, memory_order_relaxed);
    atomic_store_explicit(&record->extent,
                          (size + 1) << PLACE_BITS | within_region(start) >> LOG_ALIGNMENT,
                          memory_order_relaxed);
}

void kn_record_remove(struct kn_record *record)
{
    atomic_store_explicit(&record->extent, 0, memory_order_relaxed);
}

struct kn_record *kn_record_at(uintptr_t start)
{
    struct kn_record *region = region_of(start);
    if (!region)
        return NULL;
#pragma GCC unroll 6
    for (int level = 0; level < LEVELS; level++)
        if (begins_at(slot(region, level, start), start))
            return slot(region, level, start);
    return NULL;
}

size_t kn_record_size(const struct kn_record *record)
{
    return size_in(extent_of(record));
}

/* No block of the level is longer. */
static size_t reach_of(int level)
{
    return level < LEVELS - 1 ? (size_t)1 << log_granule(level + 1) : atomic_load(&largest_size);
}

/* The last block of the level that begins at or below the address, if it may reach that far. */
static struct kn_record *last_before(int level, uintptr_t address, uintptr_t *start, size_t *size)
{
    const size_t granule = (size_t)1 << log_granule(level);
    const size_t reach = reach_of(level);
    for (size_t back = 0; back <= KN_MIN(reach + granule, address); back += granule) {
        const uintptr_t there = address - back;
        struct kn_record *region = region_of(there);
        const uint64_t extent = region ? extent_of(slot(region, level, there)) : 0;
        *start = there - within_region(there) + place_in(extent);
        *size = size_in(extent);
        if (extent && *start <= address)
            return slot(region, level, there);
    }
    return NULL;
}

struct kn_record *kn_record_around(uintptr_t address, uintptr_t *start, size_t *size)
{
    /* Most buffers are whole blocks. */
    struct kn_record *record = kn_record_at(address);
    if (record) {
        *start = address;
        *size = kn_record_size(record);
        return record;
    }
    /* Nothing begins where a block ends, unless it is another mapping. */
    const bool may_end_here = address % SMALLEST_PAGE;
    for (int level = 0; level < LEVELS; level++) {
        record = last_before(level, address, start, size);
        if (record && address - *start < *size + may_end_here)
            return record;
    }
    return NULL;
}

int kn_records_holding(uintptr_t address)
{
    int count = 0;
    for (int level = 0; level < LEVELS; level++) {
        uintptr_t start;
        size_t size;
        for (uintptr_t from = address;
             from + reach_of(level) >= address && last_before(level, from, &start, &size);
             from = start - 1)
            count += address - start < size;
    }
    return count;
}
