#include "check/rma/window.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"

struct kn_access kn_access_open(const struct kn_checked_win *checked, struct kn_side side,
                                enum kn_access_kind kind, bool is_passive)
{
    struct kn_access access = {.range = {0, 1},
                               .function = side.call,
                               .site = side.site,
                               .periods = {{0, INT64_MAX}, {0, INT64_MAX}},
                               .time_id = checked->time_id,
                               .rank = checked->comm->base.rank,
                               .kind = kind,
                               .is_passive = is_passive};
    if (is_passive) {
        access.periods[KN_CLOCK_TIME].from = kn_now() + 1;
        access.periods[KN_CLOCK_COLLECTIVES].from = checked->parent->checked_calls + 1;
    }
    return access;
}

struct kn_moment kn_moment_now(const struct kn_checked_win *checked)
{
    return (struct kn_moment){
        {[KN_CLOCK_TIME] = kn_now(), [KN_CLOCK_COLLECTIVES] = checked->parent->synchronised_calls}};
}

struct kn_place_text kn_place_text(const struct kn_checked_win *checked, int rank,
                                   struct kn_range range)
{
    struct kn_place_text place;
    snprintf(place.text, sizeof place.text,
             checked->is_dynamic ? "addresses %#" PRIxPTR " to %#" PRIxPTR " of rank %d's window"
                                 : "bytes %" PRIuPTR " to %" PRIuPTR " of rank %d's window",
             range.start, range.end - 1, kn_procs_at(&checked->comm->base.peers, rank));
    return place;
}

static const char *type_of(const struct kn_access *access)
{
    return kn_type_named((MPI_Datatype)(uintptr_t)access->basic)->object.default_name;
}

static const char *operation_of(const struct kn_access *access)
{
    return kn_op_named((MPI_Op)(uintptr_t)access->operation)->object.default_name;
}

void kn_report_conflict(const struct kn_checked_win *checked, int rank, enum kn_conflict conflict,
                        const struct kn_access *first, const struct kn_access *second)
{
    const struct kn_side a = kn_access_side(checked, first), b = kn_access_side(checked, second);
    const struct kn_place_text place = kn_place_text(checked, rank, kn_shared_bytes(first, second));
    const int owner = kn_procs_at(&checked->comm->base.peers, rank);
    switch (conflict) {
    case KN_NO_CONFLICT:
        break;
    case KN_CONFLICT_OF_DATA:
        kn_finding(KN_FINDING_CONFLICT, a, b, "%s and %s access %s, and neither is complete first",
                   a.call, b.call, place.text);
        break;
    case KN_CONFLICT_OF_TYPES:
        kn_finding(KN_FINDING_CONFLICT, a, b, "concurrent accumulations take %s as %s and as %s",
                   place.text, type_of(first), type_of(second));
        break;
    case KN_CONFLICT_OF_ELEMENTS:
        kn_finding(KN_FINDING_CONFLICT, a, b,
                   "concurrent accumulations take %s as elements of %s that overlap in part",
                   place.text, type_of(first));
        break;
    case KN_CONFLICT_OF_OPERATIONS:
        kn_finding(KN_FINDING_CONFLICT, a, b,
                   "concurrent accumulations apply %s and %s to %s, which accumulate_ops forbids",
                   operation_of(first), operation_of(second), place.text);
        break;
    case KN_CONFLICT_OF_LOCKS:
        kn_finding(KN_FINDING_EPOCH, a, b,
                   "MPI_MODE_NOCHECK is false: rank %d's window has two locks that conflict",
                   owner);
        break;
    case KN_CONFLICT_WITH_EXPOSURE:
        kn_finding(KN_FINDING_EPOCH, a, b, "rank %d's window is locked and exposed at once", owner);
        break;
    }
}
