/* Losing track of a gap costs offsets and no memory. So the list is bounded, nobody waits for long
 * on a rank that was stopped while it held the lock, and a list that a dead rank may have half
 * changed is forgotten. */
#include "node/extents.h"

#include <string.h>
#include <unistd.h>

#include "node/life.h"
#include "wireup/wireup.h"

enum { SPINS = 1000, SLEEPS = 100, MICROSECONDS_A_SLEEP = 100 };

static bool try_lock(struct kn_extents *extents)
{
    const uint32_t own = (uint32_t)kn_job.local_rank + 1;
    for (int i = 0; i < SPINS + SLEEPS; i++) {
        uint32_t holder = 0;
        if (atomic_compare_exchange_strong(&extents->holder, &holder, own))
            return true;
        if (i >= SPINS && kn_life_has_ended((int)holder - 1) &&
            atomic_compare_exchange_strong(&extents->holder, &holder, own)) {
            extents->count = 0;
            return true;
        }
        if (i < SPINS)
            kn_relax();
        else
            usleep(MICROSECONDS_A_SLEEP);
    }
    return false;
}

static void unlock(struct kn_extents *extents)
{
    extents->holder = 0;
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
