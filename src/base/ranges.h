/* Sets of address ranges that do not overlap. A zeroed set is empty. */
#pragma once

#include "base/compiler.h"

/* From `start` to before `end`; never empty. The set points to it, and makes no copy. */
struct kn_range {
    uintptr_t start, end;
};

struct kn_ranges {
    void *tree;
};

/* Returns `range`; or, adding nothing, a range that it overlaps. */
struct kn_range *kn_ranges_add(struct kn_ranges *set, struct kn_range *range);
void kn_ranges_remove(struct kn_ranges *set, const struct kn_range *range);

/* The range that holds the address, or NULL. */
struct kn_range *kn_ranges_find(const struct kn_ranges *set, uintptr_t address);

/* One of the ranges that overlap `range`, or NULL. */
struct kn_range *kn_ranges_find_overlap(const struct kn_ranges *set, const struct kn_range *range);

/* For a set that lasts until the process ends. The tree's pointers have tags in their low bits, so
 * Memcheck would else call its nodes possibly lost. */
void kn_ranges_keep_reachable(const struct kn_ranges *set);

/* Empties the set, and passes each range to free(). */
void kn_ranges_free_all(struct kn_ranges *set);
