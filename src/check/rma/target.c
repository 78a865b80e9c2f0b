#include "check/rma/target.h"

#include <stdlib.h>

#include "check/buffers.h"

/* In a lock epoch an accumulation may be seen to be done before its origin flushes: by a fetch, or
 * by a load of the target's, which then resets the flag or counter. */
static bool may_follow(const struct kn_checked_win *checked, const struct kn_access *update,
                       const struct kn_access *later, bool is_fetched)
{
    return update->is_passive && kn_access_is_atomic(update->kind) && kn_access_is_update(update) &&
           (is_fetched || (later->rank == checked->comm->base.rank && kn_access_is_update(later)));
}

static bool may_be_ordered(const struct kn_checked_win *checked, const struct kn_access_set *set,
                           const struct kn_access *member, const struct kn_access *access)
{
    const bool is_fetched = kn_access_set_has_fetch(set, kn_shared_bytes(member, access), member);
    return may_follow(checked, member, access, is_fetched) ||
           may_follow(checked, access, member, is_fetched);
}

/* Returns whether it has a conflict. */
static bool add(const struct kn_checked_win *checked, struct kn_access_set *set,
                const struct kn_access *access)
{
    struct kn_access *other;
    const enum kn_conflict conflict = kn_access_set_find(set, access, &other);
    if (conflict && !may_be_ordered(checked, set, other, access))
        kn_report_conflict(checked, checked->comm->base.rank, conflict, other, access);
    kn_access_set_add(set, access);
    return conflict;
}

static bool meets_own_buffer(const struct kn_checked_win *checked, const struct kn_access *access)
{
    const struct kn_buffer_use use =
        kn_buffers_find((void *)((uintptr_t)checked->win->base + access->range.start),
                        access->range.end - access->range.start,
                        kn_access_is_update(access) ? KN_BUFFER_WRITTEN : KN_BUFFER_READ);
    if (use.name)
        kn_finding(KN_FINDING_CONFLICT, kn_access_side(checked, access), use.side,
                   "%s accesses %s, which overlap %s of an unfinished %s there", access->function,
                   kn_place_text(checked, checked->win->rank, access->range).text, use.name,
                   use.side.call);
    return use.name;
}

void kn_review_active(const struct kn_checked_win *checked, const struct kn_opening *opening,
                      struct kn_heard *heard)
{
    struct kn_access_set set = {0};
    bool has_conflict = false;
    for (size_t i = 0; i < heard->active.count; i++) {
        const struct kn_access *access = &heard->active.items[i];
        has_conflict |= add(checked, &set, access);
        has_conflict |= meets_own_buffer(checked, access);
        if (opening->assertion & MPI_MODE_NOPUT && kn_access_is_update(access))
            kn_finding(KN_FINDING_EPOCH, opening->side, kn_access_side(checked, access),
                       "MPI_MODE_NOPUT of %s is false: %s updates %s", opening->side.call,
                       access->function,
                       kn_place_text(checked, checked->win->rank, access->range).text);
    }
    kn_access_set_clear(&set);
    for (size_t i = 0; has_conflict && i < heard->active.count; i++)
        heard->active.items[i].has_sum = false;
}

static int compare_beginnings(const void *left, const void *right, void *argument)
{
    const struct kn_access *a = left, *b = right;
    const enum kn_clock clock = *(const enum kn_clock *)argument;
    if (clock == KN_CLOCK_COLLECTIVES && a->periods[clock].from != b->periods[clock].from)
        return a->periods[clock].from < b->periods[clock].from ? -1 : 1;
    if (a->time_id != b->time_id)
        return a->time_id < b->time_id ? -1 : 1;
    return (a->periods[KN_CLOCK_TIME].from > b->periods[KN_CLOCK_TIME].from) -
           (a->periods[KN_CLOCK_TIME].from < b->periods[KN_CLOCK_TIME].from);
}

static void review_by(const struct kn_checked_win *checked, enum kn_clock clock,
                      struct kn_accesses *accesses)
{
    qsort_r(accesses->items, accesses->count, sizeof *accesses->items, compare_beginnings, &clock);
    struct kn_access_set set = {.clock = clock};
    for (size_t i = 0; i < accesses->count; i++) {
        const struct kn_access *access = &accesses->items[i];
        if (clock == KN_CLOCK_TIME && i && access->time_id != access[-1].time_id)
            kn_access_set_clear(&set);
        add(checked, &set, access);
    }
    kn_access_set_clear(&set);
}

/* Two fences enclose an exposure epoch if any operation between them reached this rank. */
static void review_fence_exposure(const struct kn_checked_win *checked,
                                  const struct kn_heard *heard)
{
    for (size_t i = 0; heard->active.count && i < heard->passive.count; i++) {
        const struct kn_access *epoch = &heard->passive.items[i];
        if (kn_access_is_epoch(epoch))
            kn_finding(
                KN_FINDING_EPOCH, kn_access_side(checked, epoch),
                kn_access_side(checked, heard->active.items),
                "%s begins an epoch on rank %d's window, while MPI_Win_fence exposes it to %s",
                epoch->function, checked->made.rank, heard->active.items->function);
    }
}

void kn_review_passive(const struct kn_checked_win *checked, struct kn_heard *heard)
{
    review_fence_exposure(checked, heard);
    for (enum kn_clock clock = 0; heard->passive.count && clock < KN_CLOCKS; clock++)
        review_by(checked, clock, &heard->passive);
}
