/* The bytes that data touches, as sorted runs. */
#pragma once

#include "base/ranges.h"
#include "datatype/data.h"

/* Data with more is not taken apart. */
enum { KN_MOST_RUNS = 1 << 20 };

struct kn_runs {
    /* They neither overlap nor abut. The caller frees them. */
    struct kn_range *items;
    size_t count;
    /* Whether the data names a byte twice. */
    bool has_overlap;
};

/* For host data, whose base may be an offset. Data with too many runs gives none. */
struct kn_runs kn_runs_of(const struct kn_data *data);

bool kn_runs_intersect(const struct kn_runs *a, const struct kn_runs *b);
