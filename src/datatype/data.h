/* A buffer, seen as the stream of bytes that packing it gives. Any piece of the stream can be read
 * or written, in any order, with no state kept between pieces. */
#pragma once

#include <string.h>

#include "base/caches.h"
#include "datatype/type.h"

struct kn_data {
    char *base;
    /* NULL when the stream lies at `base` as it is. Whoever keeps the data retains the type. */
    struct kn_type *type;
    size_t bytes;
};

KN_INLINE struct kn_data kn_data_bytes(const void *base, size_t bytes)
{
    return (struct kn_data){(char *)base, NULL, bytes};
}

KN_INLINE struct kn_data kn_data_of(const void *buffer, MPI_Count count, struct kn_type *type)
{
    size_t bytes = (size_t)count * (size_t)type->size;
    /* Integer arithmetic, because MPI_BOTTOM is a null pointer. */
    if (kn_likely(type->dense) || (count == 1 && !type->compiled.element.layout))
        return kn_data_bytes((char *)((uintptr_t)buffer + (uintptr_t)type->true_lb), bytes);
    return (struct kn_data){(char *)buffer, type, bytes};
}

/* For data that has a type. A piece may begin and end within a basic element. */
void kn_data_gather(const struct kn_data *data, size_t offset, void *to, size_t bytes);
void kn_data_scatter(const struct kn_data *data, size_t offset, const void *from, size_t bytes);

/* The piece must lie within the stream. */
KN_INLINE void kn_data_read(const struct kn_data *data, size_t offset, void *to, size_t bytes)
{
    if (kn_unlikely(!bytes))
        return;
    if (kn_unlikely(data->type))
        kn_data_gather(data, offset, to, bytes);
    else
        memcpy(to, data->base + offset, bytes);
}

/* What lies beyond the end of the stream is dropped, so a truncated message does no harm. */
KN_INLINE void kn_data_write(const struct kn_data *data, size_t offset, const void *from,
                             size_t bytes)
{
    if (kn_unlikely(offset >= data->bytes || !bytes))
        return;
    bytes = KN_MIN(bytes, data->bytes - offset);
    if (kn_unlikely(data->type))
        kn_data_scatter(data, offset, from, bytes);
    else
        memcpy(data->base + offset, from, bytes);
}

/* The same, with a choice that only data without a type can follow. */
KN_INLINE void kn_data_store(const struct kn_data *data, size_t offset, const char *from,
                             size_t bytes, bool non_temporal)
{
    if (kn_unlikely(non_temporal) && !data->type && offset < data->bytes)
        kn_copy_non_temporal(data->base + offset, from, KN_MIN(bytes, data->bytes - offset));
    else
        kn_data_write(data, offset, from, bytes);
}

/* The piece must lie within both streams, which do not overlap. */
void kn_data_copy_piece(const struct kn_data *to, const struct kn_data *from, size_t offset,
                        size_t bytes);

/* Copies as much as the shorter of the two holds. */
KN_INLINE void kn_data_copy(const struct kn_data *to, const struct kn_data *from)
{
    kn_data_copy_piece(to, from, 0, KN_MIN(to->bytes, from->bytes));
}

/* Is given a run of `bytes` bytes at `address`. A result other than MPI_SUCCESS ends the walk. */
typedef int kn_run_visitor(void *state, uintptr_t address, size_t bytes);

/* Visits the contiguous runs of a piece of the stream, in order, touching no memory: with a base of
 * NULL the addresses are offsets. Two runs may abut. Returns the visitor's last result. */
int kn_data_walk(const struct kn_data *data, size_t offset, size_t bytes, kn_run_visitor *visit,
                 void *state);

/* Where the stream's byte at `offset` lies. */
uintptr_t kn_data_address(const struct kn_data *data, size_t offset);
