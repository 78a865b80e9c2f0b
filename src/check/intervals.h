/* Sets of intervals that may overlap. The set points to its members. A NULL root is empty. */
#pragma once

#include "base/compiler.h"

struct kn_interval {
    /* From `start` to before `end`. */
    uintptr_t start, end;
    /* The set's own. */
    uintptr_t highest_end;
    struct kn_interval *children[2];
};

void kn_intervals_add(struct kn_interval **root, struct kn_interval *interval);
void kn_intervals_remove(struct kn_interval **root, struct kn_interval *interval);

/* The first member that overlaps `with` and that `accepts` takes, or NULL. */
struct kn_interval *kn_intervals_find(struct kn_interval *root, struct kn_interval *with,
                                      bool (*accepts)(struct kn_interval *member,
                                                      struct kn_interval *with));
