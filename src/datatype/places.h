/* Where the bytes of a stream lie. Nothing here touches the data, so it serves files as well. */
#pragma once

#include "datatype/data.h"

/* A zeroed list is empty. The owner frees `items`. */
struct kn_strided_runs {
    struct kn_strided_run *items;
    size_t count, capacity;
    /* So many at the start are never extended. */
    size_t sealed;
};

/* Extends the last strided run if the new one continues it. */
void kn_strided_runs_add(struct kn_strided_runs *list, struct kn_strided_run strided);

/* Adds the runs of a piece of the stream. */
void kn_strided_runs_collect(struct kn_strided_runs *list, const struct kn_data *data,
                             size_t offset, size_t bytes);

/* How many runs a piece of the stream has. Some of them may abut. */
size_t kn_data_count_runs(const struct kn_data *data, size_t offset, size_t bytes);

/* Whether each byte of a piece, which is not empty, lies above the one before. */
bool kn_data_ascends(const struct kn_data *data, size_t offset, size_t bytes);

/* How many bytes of a piece that ascends lie below `address`. */
size_t kn_data_below(const struct kn_data *data, size_t offset, size_t bytes, uintptr_t address);

/* Each gives data whose type, if it has one, is fit only for reading, writing and walking the
 * stream, and is the caller's to release. There is at least one strided run. */
struct kn_data kn_data_slice(const struct kn_data *data, size_t offset, size_t bytes);
struct kn_data kn_data_of_strided_runs(const struct kn_strided_run *strided_runs, size_t count);

KN_INLINE struct kn_data kn_data_shifted(struct kn_data data, uintptr_t distance)
{
    data.base = (char *)((uintptr_t)data.base + distance);
    return data;
}
