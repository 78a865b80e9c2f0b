/* On AMD processors, a core that reads a line which another has just written gets the only copy.
 * The writer then takes five times as long to rewrite that line as one that the reader has changed.
 * So the only reader of a buffer dirties its lines, by storing to each what it read there. That
 * costs the reader little, since it owns them. Elsewhere a read may leave both cores a copy, and so
 * no line is dirtied. */
#pragma once

#include "datatype/data.h"

/* The length of the longest message whose lines are worth dirtying on this processor. */
size_t kn_longest_dirtied(void);

/* The functions below are only for processors of which this holds. */
KN_INLINE bool kn_dirtying_pays(void)
{
    return kn_longest_dirtied() > 0;
}

/* No other process may be writing these bytes. */
void kn_dirty_lines(const char *start, size_t bytes);

/* kn_data_store(), and kn_dirty_lines() of its source, in one pass where that is possible. */
void kn_store_and_dirty(const struct kn_data *data, size_t offset, const char *from, size_t bytes,
                        bool non_temporal);
