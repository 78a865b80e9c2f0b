#include "check/rma/access.h"

#include "base/memory.h"
#include "op/op.h"

struct member {
    struct kn_access access;
    struct kn_link link;
};

static bool is_exclusive(enum kn_access_kind kind)
{
    return kind == KN_ACCESS_EXCLUSIVE_LOCK || kind == KN_ACCESS_UNCHECKED_EXCLUSIVE_LOCK;
}

/* The first that two such accesses can have. For accumulations, their details decide. */
static enum kn_conflict conflict_of_kinds(enum kn_access_kind a, enum kn_access_kind b)
{
    const enum kn_access_kind low = KN_MIN(a, b), high = KN_MAX(a, b);
    if (high <= KN_ACCESS_PUT) {
        if (kn_access_is_atomic(low) && kn_access_is_atomic(high))
            return KN_CONFLICT_OF_TYPES;
        return high > KN_ACCESS_ATOMIC_READ ? KN_CONFLICT_OF_DATA : KN_NO_CONFLICT;
    }
    if (low <= KN_ACCESS_PUT || low == KN_ACCESS_EXPOSURE)
        return KN_NO_CONFLICT;
    if (high == KN_ACCESS_EXPOSURE)
        return KN_CONFLICT_WITH_EXPOSURE;
    /* A real lock that overlaps another is one that MPI_Win_lock_all is still to take. */
    return high >= KN_ACCESS_UNCHECKED_SHARED_LOCK && (is_exclusive(low) || is_exclusive(high))
               ? KN_CONFLICT_OF_LOCKS
               : KN_NO_CONFLICT;
}

/* As within one call, two names for one kind of number do no harm. */
static bool are_alike(uint32_t one, uint32_t other)
{
    const struct kn_type *a = kn_type_named((MPI_Datatype)(uintptr_t)one);
    const struct kn_type *b = kn_type_named((MPI_Datatype)(uintptr_t)other);
    return a == b || (a->family == b->family && a->family != KN_PAIR && a->format == b->format &&
                      a->size == b->size);
}

static enum kn_conflict conflict_of_atomics(const struct kn_access *a, const struct kn_access *b)
{
    const bool both_update = kn_access_is_update(a) && kn_access_is_update(b);
    if (!kn_access_is_update(a) && !kn_access_is_update(b))
        return KN_NO_CONFLICT;
    if (a->basic && b->basic && !are_alike(a->basic, b->basic))
        return KN_CONFLICT_OF_TYPES;
    if (a->basic && b->basic && a->phase != b->phase)
        return KN_CONFLICT_OF_ELEMENTS;
    /* One origin's accumulations are ordered, and so not concurrent. */
    if (a->rank == b->rank || a->operation == b->operation || !a->operation || !b->operation)
        return KN_NO_CONFLICT;
    return both_update || (a->is_same_op && b->is_same_op) ? KN_CONFLICT_OF_OPERATIONS
                                                           : KN_NO_CONFLICT;
}

static struct kn_access *overlapping(const struct kn_ranges *ranges, struct kn_range range)
{
    return range.start < range.end ? (struct kn_access *)kn_ranges_find_overlap(ranges, &range)
                                   : NULL;
}

typedef bool member_test(const struct kn_access *member, const struct kn_access *access,
                         enum kn_clock clock);

/* The tree gives the topmost member in a range, so this recurses no deeper than the tree is. */
static struct kn_access *search(const struct kn_access_set *set, enum kn_access_kind kind,
                                struct kn_range range, member_test *test,
                                const struct kn_access *access)
{
    struct kn_access *found = overlapping(&set->ranges[kind], range);
    if (!found || test(found, access, set->clock))
        return found;
    return search(set, kind, (struct kn_range){range.start, found->range.start}, test, access)
               ?: search(set, kind, (struct kn_range){found->range.end, range.end}, test, access);
}

static enum kn_conflict conflict_of(const struct kn_access *a, const struct kn_access *b)
{
    const enum kn_conflict conflict = conflict_of_kinds(a->kind, b->kind);
    return conflict == KN_CONFLICT_OF_TYPES ? conflict_of_atomics(a, b) : conflict;
}

static bool conflicts(const struct kn_access *member, const struct kn_access *access,
                      enum kn_clock clock)
{
    const struct kn_period a = member->periods[clock], b = access->periods[clock];
    return a.from <= b.until && b.from <= a.until && conflict_of(member, access);
}

enum kn_conflict kn_access_set_find(const struct kn_access_set *set, const struct kn_access *access,
                                    struct kn_access **other)
{
    for (enum kn_access_kind kind = 0; kind < KN_ACCESS_KINDS; kind++) {
        if (!set->members[kind].first || !conflict_of_kinds(kind, access->kind))
            continue;
        *other = search(set, kind, access->range, conflicts, access);
        if (*other)
            return conflict_of(*other, access);
    }
    return KN_NO_CONFLICT;
}

bool kn_access_set_has_fetch(const struct kn_access_set *set, struct kn_range range,
                             const struct kn_access *except)
{
    for (enum kn_access_kind kind = KN_ACCESS_ATOMIC_READ; kind < KN_ACCESS_ACCUMULATE; kind++) {
        const struct kn_access *found = overlapping(&set->ranges[kind], range);
        if (found && found != except)
            return true;
    }
    return false;
}

static void insert(struct kn_access_set *set, const struct kn_access *access)
{
    struct member *member = KN_NEW(struct member);
    member->access = *access;
    kn_ranges_add(&set->ranges[access->kind], &member->access.range);
    kn_list_append(&set->members[access->kind], &member->link);
    set->count++;
}

static void erase(struct kn_access_set *set, struct kn_access *access)
{
    struct member *member = KN_CONTAINER(access, struct member, access);
    kn_ranges_remove(&set->ranges[access->kind], &access->range);
    kn_list_remove(&set->members[access->kind], &member->link);
    set->count--;
    free(member);
}

void kn_access_set_cut(struct kn_access_set *set, enum kn_access_kind kind, struct kn_range range)
{
    for (struct kn_access *found; (found = overlapping(&set->ranges[kind], range));) {
        found->has_sum = false;
        struct kn_access after = *found;
        after.range.start = range.end;
        if (found->range.start < range.start)
            found->range.end = range.start;
        else
            erase(set, found);
        if (after.range.start < after.range.end)
            insert(set, &after);
    }
}

/* The member at that byte, if only its bytes and its time set it apart from the access. */
static struct kn_access *neighbour_at(const struct kn_access_set *set, uintptr_t byte,
                                      const struct kn_access *b)
{
    struct kn_access *a = overlapping(&set->ranges[b->kind], (struct kn_range){byte, byte + 1});
    const bool is_alike =
        a && a->site == b->site && a->function == b->function && a->rank == b->rank &&
        a->basic == b->basic && a->phase == b->phase && a->operation == b->operation &&
        a->has_sum == b->has_sum &&
        a->periods[KN_CLOCK_COLLECTIVES].from == b->periods[KN_CLOCK_COLLECTIVES].from &&
        a->periods[set->clock].until == b->periods[set->clock].until;
    return is_alike ? a : NULL;
}

static void merge(struct kn_access *into, const struct kn_access *access)
{
    into->range.start = KN_MIN(into->range.start, access->range.start);
    into->range.end = KN_MAX(into->range.end, access->range.end);
    struct kn_period *period = &into->periods[KN_CLOCK_TIME];
    period->from = KN_MAX(period->from, access->periods[KN_CLOCK_TIME].from);
    into->sum += access->sum;
}

static bool outlasts(const struct kn_access *member, const struct kn_access *access,
                     enum kn_clock clock)
{
    return member->periods[clock].until > access->periods[clock].until;
}

void kn_access_set_add(struct kn_access_set *set, const struct kn_access *access)
{
    if (search(set, access->kind, access->range, outlasts, access))
        return;
    kn_access_set_cut(set, access->kind, access->range);
    struct kn_access *neighbour = neighbour_at(set, access->range.start - 1, access)
                                      ?: neighbour_at(set, access->range.end, access);
    if (neighbour)
        merge(neighbour, access);
    else
        insert(set, access);
}

bool kn_access_set_take(struct kn_access_set *set, enum kn_access_kind last,
                        struct kn_access *access)
{
    for (enum kn_access_kind kind = 0; kind <= last && set->count; kind++) {
        if (!set->members[kind].first)
            continue;
        struct member *member = KN_CONTAINER(set->members[kind].first, struct member, link);
        *access = member->access;
        erase(set, &member->access);
        return true;
    }
    return false;
}

void kn_access_set_clear(struct kn_access_set *set)
{
    for (enum kn_access_kind kind = 0; kind < KN_ACCESS_KINDS; kind++)
        kn_ranges_free_all(&set->ranges[kind]);
    *set = (struct kn_access_set){.clock = set->clock};
}

void kn_accesses_append(struct kn_accesses *array, const struct kn_access *access)
{
    if (array->count == array->capacity) {
        array->capacity = KN_MAX(2 * array->capacity, 4);
        array->items = kn_reallocate(array->items, array->capacity, sizeof *access);
    }
    array->items[array->count++] = *access;
}

void kn_accesses_clear(struct kn_accesses *array)
{
    free(array->items);
    *array = (struct kn_accesses){0};
}
