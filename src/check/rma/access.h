/* Accesses to a rank's part of a window, and sets that find the conflicts among them. */
#pragma once

#include "base/list.h"
#include "base/ranges.h"

enum kn_access_kind {
    /* These are over once they are complete at the origin. */
    KN_ACCESS_GET,
    KN_ACCESS_ATOMIC_READ,
    KN_ACCESS_SWAP,
    KN_ACCESS_FETCHING_UPDATE,
    /* These last until they are complete at the target. */
    KN_ACCESS_ACCUMULATE,
    KN_ACCESS_PUT,
    /* Epochs, which take the part as a whole. */
    KN_ACCESS_SHARED_LOCK,
    KN_ACCESS_EXCLUSIVE_LOCK,
    KN_ACCESS_UNCHECKED_SHARED_LOCK,
    KN_ACCESS_UNCHECKED_EXCLUSIVE_LOCK,
    KN_ACCESS_EXPOSURE,
    KN_ACCESS_KINDS
};

/* Two ways to tell that calls of different ranks overlapped: the time, which only the ranks of a
 * node share; and the collective calls on the window's communicator, which synchronise. */
enum kn_clock { KN_CLOCK_TIME, KN_CLOCK_COLLECTIVES, KN_CLOCKS };

/* An access had surely begun by `from`, and surely not ended before `until`. */
struct kn_period {
    int64_t from, until;
};

/* It travels in messages, so it has no padding. */
struct kn_access {
    /* Bytes from the start of the part, or addresses in a dynamic window. */
    struct kn_range range;
    const char *function, *site;
    struct kn_period periods[KN_CLOCKS];
    /* Equal in ranks that have the same time. */
    uint64_t time_id;
    /* Of what a put wrote; see contents.h. */
    uint64_t sum;
    /* The origin, in the window. */
    int32_t rank;
    /* Of an accumulation: the handle of its basic type if that is named, else 0; where its elements
     * begin, modulo their size; and the handle of its operation, if it names one. */
    uint32_t basic;
    uint16_t phase, operation;
    uint8_t kind;
    bool is_passive, has_sum;
    /* Whether its origin gave the hint that even MPI_NO_OP is not mixed with other operations. */
    bool is_same_op;
};

KN_INLINE bool kn_access_is_epoch(const struct kn_access *access)
{
    return access->kind >= KN_ACCESS_SHARED_LOCK;
}

KN_INLINE bool kn_access_is_atomic(enum kn_access_kind kind)
{
    return kind >= KN_ACCESS_ATOMIC_READ && kind <= KN_ACCESS_ACCUMULATE;
}

KN_INLINE bool kn_access_is_update(const struct kn_access *access)
{
    return access->kind > KN_ACCESS_ATOMIC_READ && access->kind <= KN_ACCESS_PUT;
}

KN_INLINE struct kn_range kn_shared_bytes(const struct kn_access *a, const struct kn_access *b)
{
    return (struct kn_range){KN_MAX(a->range.start, b->range.start),
                             KN_MIN(a->range.end, b->range.end)};
}

enum kn_conflict {
    KN_NO_CONFLICT,
    KN_CONFLICT_OF_DATA,
    KN_CONFLICT_OF_TYPES,
    KN_CONFLICT_OF_ELEMENTS,
    KN_CONFLICT_OF_OPERATIONS,
    KN_CONFLICT_OF_LOCKS,
    KN_CONFLICT_WITH_EXPOSURE
};

/* Keeps one access of each kind for each byte: that which ends last. A zeroed set is empty, and
 * goes by the time. */
struct kn_access_set {
    enum kn_clock clock;
    struct kn_ranges ranges[KN_ACCESS_KINDS];
    struct kn_list members[KN_ACCESS_KINDS];
    size_t count;
};

/* Finds a member that overlaps the access in bytes and in time, and conflicts with it. */
enum kn_conflict kn_access_set_find(const struct kn_access_set *set, const struct kn_access *access,
                                    struct kn_access **other);

/* Whether a member other than `except` has fetched some of those bytes atomically. */
bool kn_access_set_has_fetch(const struct kn_access_set *set, struct kn_range range,
                             const struct kn_access *except);

/* Accesses are best added in the order in which they began. */
void kn_access_set_add(struct kn_access_set *set, const struct kn_access *access);

/* Takes those bytes from the members of that kind. */
void kn_access_set_cut(struct kn_access_set *set, enum kn_access_kind kind, struct kn_range range);

/* Takes out a member whose kind is at most `last`, if there is one. */
bool kn_access_set_take(struct kn_access_set *set, enum kn_access_kind last,
                        struct kn_access *access);

void kn_access_set_clear(struct kn_access_set *set);

/* A zeroed array is empty. */
struct kn_accesses {
    struct kn_access *items;
    size_t count, capacity;
};

void kn_accesses_append(struct kn_accesses *array, const struct kn_access *access);
void kn_accesses_clear(struct kn_accesses *array);
