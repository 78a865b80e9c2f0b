/* Losing track of a gap costs offsets and no memory. So the list is bounded, and nobody waits for
 * long on a rank that was stopped while it held the lock. */
#include "node/extents.h"

#include <string.h>
#include <unistd.h>

enum { SPINS = 1000, SLEEPS = 100, MICROSECONDS_A_SLEEP = 100 };

static bool try_lock(struct kn_extents *extents)
{
    for (int i = 0; i < SPINS + SLEEPS; i++) {
        /* Pairs with the release in unlock(). */
        if (!atomic_exchange_explicit(&extents->is_locked, 1, memory_order_acquire))
            return true;
        if (i < SPINS)
            kn_relax();
        else
            usleep(MICROSECONDS_A_SLEEP);
    }
    return false;
}

static void unlock(struct kn_extents *extents)
{
    atomic_store_explicit(&extents->is_locked, 0, memory_order_release);
}

static void remove_gap(struct kn_extents *extents, uint32_t index)
{
    struct kn_free_extent *gap = &extents->gaps[index];
    memmove(gap, gap + 1, (--extents->count - index) * sizeof *gap);
}

static bool take_from_gap(struct kn_extents *extents, uint64_t bytes, uint64_t *start)
{
    for (uint32_t i = 0; i < extents->count; i++) {
        struct kn_free_extent *gap = &extents->gaps[i];
        if (gap->bytes < bytes)
            continue;
        *start = gap->start;
        *gap = (struct kn_free_extent){gap->start + bytes, gap->bytes - bytes};
        if (!gap->bytes)
            remove_gap(extents, i);
        return true;
    }
    return false;
}

uint64_t kn_extents_take(struct kn_extents *extents, uint64_t bytes)
{
    if (extents->count && try_lock(extents)) {
        uint64_t start;
        const bool found = take_from_gap(extents, bytes, &start);
        unlock(extents);
        if (found)
            return start;
    }
    return atomic_fetch_add(&extents->end, bytes);
}

static void add_gap(struct kn_extents *extents, struct kn_free_extent gap)
{
    struct kn_free_extent *gaps = extents->gaps;
    uint32_t at = 0;
    while (at < extents->count && gaps[at].start + gaps[at].bytes < gap.start)
        at++;
    while (at < extents->count && gaps[at].start <= gap.start + gap.bytes) {
        gap =
            (struct kn_free_extent){KN_MIN(gap.start, gaps[at].start), gap.bytes + gaps[at].bytes};
        remove_gap(extents, at);
    }
    if (atomic_compare_exchange_strong(&extents->end, &(uint64_t){gap.start + gap.bytes},
                                       gap.start))
        return;
    memmove(&gaps[at + 1], &gaps[at], (extents->count++ - at) * sizeof gap);
    gaps[at] = gap;
}

static void forget_smallest_gap(struct kn_extents *extents)
{
    uint32_t smallest = 0;
    for (uint32_t i = 1; i < extents->count; i++)
        if (extents->gaps[i].bytes < extents->gaps[smallest].bytes)
            smallest = i;
    remove_gap(extents, smallest);
}

void kn_extents_give(struct kn_extents *extents, uint64_t start, uint64_t bytes)
{
    if (!try_lock(extents))
        return;
    add_gap(extents, (struct kn_free_extent){start, bytes});
    if (extents->count == KN_MOST_FREE_EXTENTS)
        forget_smallest_gap(extents);
    unlock(extents);
}
