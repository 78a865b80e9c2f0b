/* Running a layout over any piece of the stream. */
#include "datatype/data.h"

#include "base/error.h"
#include "datatype/loops.h"
#include "datatype/nesting.h"

/* Elements of a few runs are copied a run at a time, in batches that stay in the cache. */
enum { FEW_RUNS = 16, BATCH_BYTES = 2048 };

static void move(enum kn_direction direction, struct kn_piece piece, uintptr_t memory,
                 size_t position, char *stream, size_t bytes);

static void move_by_columns(enum kn_direction direction, const struct kn_layout *layout,
                            uintptr_t memory, char *stream, size_t count)
{
    const struct kn_layout *child = layout->child;
    size_t batch = BATCH_BYTES / layout->size;
    for (size_t done = 0; done < count; done += batch) {
        for (size_t i = 0; i < child->count; i++) {
            struct kn_piece run = kn_layout_piece(child, i);
            kn_loop_strided(direction, memory + done * layout->stride + run.offset, layout->stride,
                            stream + done * layout->size + kn_layout_start(child, i), layout->size,
                            KN_MIN(batch, count - done), run.size);
        }
    }
}

static bool suits_columns(const struct kn_layout *layout, size_t count)
{
    const struct kn_layout *child = layout->child;
    return !layout->offsets && kn_layout_is_flat(child) && child->count <= FEW_RUNS &&
           child->count < count && layout->size <= BATCH_BYTES / 8;
}

/* The pieces from `first` to before `end`. */
static void move_whole(enum kn_direction direction, const struct kn_layout *layout,
                       uintptr_t memory, size_t first, size_t end, char *stream)
{
    if (layout->mask && end - first >= 16) {
        size_t done =
            kn_loop_masked(direction, layout, memory + first * layout->stride, stream, end - first);
        first += done;
        stream += done * layout->size;
    }
    if (kn_layout_is_flat(layout) && layout->offsets) {
        kn_loop_listed(direction, layout, memory, first, end, stream);
    } else if (kn_layout_is_flat(layout)) {
        kn_loop_strided(direction, memory + first * layout->stride, layout->stride, stream,
                        layout->size, end - first, layout->size);
    } else if (suits_columns(layout, end - first)) {
        move_by_columns(direction, layout, memory + first * layout->stride, stream, end - first);
    } else {
        for (size_t i = first; i < end; i++) {
            struct kn_piece piece = kn_layout_piece(layout, i);
            if (piece.layout)
                move_whole(direction, piece.layout, memory + piece.offset, 0, piece.layout->count,
                           stream);
            else
                move(direction, piece, memory, 0, stream, piece.size);
            stream += piece.size;
        }
    }
}

/* `bytes` of the piece, from `position` in it. */
static void move(enum kn_direction direction, struct kn_piece piece, uintptr_t memory,
                 size_t position, char *stream, size_t bytes)
{
    const struct kn_layout *layout = piece.layout;
    memory += piece.offset;
    if (!layout) {
        char *run = (char *)(memory + position);
        memcpy(direction == KN_GATHER ? stream : run, direction == KN_GATHER ? run : stream, bytes);
        return;
    }
    size_t first = kn_layout_find(layout, position), end = kn_layout_find(layout, position + bytes);
    size_t skip = position - kn_layout_start(layout, first);
    if (skip || first == end) {
        struct kn_piece head = kn_layout_piece(layout, first);
        move(direction, head, memory, skip, stream, KN_MIN(bytes, head.size - skip));
        if (first++ == end)
            return;
    }
    if (first < end)
        move_whole(direction, layout, memory, first, end,
                   stream + (kn_layout_start(layout, first) - position));
    size_t done = kn_layout_start(layout, end) - position;
    if (done < bytes)
        move(direction, kn_layout_piece(layout, end), memory, 0, stream + done, bytes - done);
}

struct cursor {
    enum kn_direction direction;
    char *stream;
};

static int move_portion(void *state, struct kn_portion portion)
{
    struct cursor *cursor = state;
    move(cursor->direction, portion.piece, portion.memory, portion.position, cursor->stream,
         portion.bytes);
    cursor->stream += portion.bytes;
    return MPI_SUCCESS;
}

KN_INLINE void move_data(enum kn_direction direction, const struct kn_data *data, size_t offset,
                         char *stream, size_t bytes)
{
    const struct kn_compiled *compiled = &data->type->compiled;
    uintptr_t memory = (uintptr_t)data->base;
    if (!bytes)
        return;
    if (kn_unlikely(kn_piece_is_deep(compiled->stream)))
        kn_portion_split(
            (struct kn_portion){compiled->stream, memory, compiled->origin + offset, bytes},
            move_portion, &(struct cursor){direction, stream});
    else
        move(direction, compiled->stream, memory, compiled->origin + offset, stream, bytes);
}

void kn_data_gather(const struct kn_data *data, size_t offset, void *to, size_t bytes)
{
    move_data(KN_GATHER, data, offset, to, bytes);
}

void kn_data_scatter(const struct kn_data *data, size_t offset, const void *from, size_t bytes)
{
    move_data(KN_SCATTER, data, offset, (char *)from, bytes);
}

void kn_data_copy_piece(const struct kn_data *to, const struct kn_data *from, size_t offset,
                        size_t bytes)
{
    if (!bytes)
        return;
    if (!to->type) {
        kn_data_read(from, offset, to->base + offset, bytes);
    } else if (!from->type) {
        kn_data_scatter(to, offset, from->base + offset, bytes);
    } else {
        char batch[8192];
        for (size_t end = offset + bytes; offset < end; offset += sizeof batch) {
            size_t length = KN_MIN(sizeof batch, end - offset);
            kn_data_gather(from, offset, batch, length);
            kn_data_scatter(to, offset, batch, length);
        }
    }
}
