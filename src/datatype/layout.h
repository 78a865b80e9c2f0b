/* A datatype's bytes as nested loops. A layout knows nothing of basic types, and is as large as the
 * constructors' arguments were, whatever their counts. */
#pragma once

#include "base/compiler.h"

struct kn_type;

/* `size` bytes of the stream, which lie from `offset` as `layout` says, or in one run if it is
 * NULL. Offsets and strides are unsigned so that they wrap; negative ones work out. */
struct kn_piece {
    uintptr_t offset;
    size_t size;
    const struct kn_layout *layout;
};

/* A loop over `count` pieces, none of them empty. Each array is NULL where the member before it
 * holds for all pieces. */
struct kn_layout {
    size_t count;
    uintptr_t stride, *offsets;
    /* `starts` has count + 1 positions in the stream. */
    size_t size, *starts;
    const struct kn_layout *child, **children;
    /* In a loop with a short stride, which of the 64 bytes from a piece's offset belong to it and
     * to those that follow; or 0. */
    uint64_t mask;
    /* Where its last run ends, if each run begins after the one before has ended; or else 0. The
     * first run of a layout is always at 0. */
    size_t reach;
    /* Where its last run begins; and whether no run begins below the one before. */
    uintptr_t last_run;
    bool sorted;
    /* The levels of layouts, with this one. */
    size_t depth;
    struct kn_layout *next_owned;
};

struct kn_compiled {
    bool done;
    /* One element, and any number: the outer loop of `stream` runs on past its count. */
    struct kn_piece element, stream;
    /* Where in `stream` data of this type begins: 0 except in a slice. */
    size_t origin;
    /* The layouts that were made for this type. The others belong to the types that it retains. */
    struct kn_layout *owned;
};

/* `count` runs of `size` bytes, `stride` apart. */
struct kn_strided_run {
    uintptr_t address, stride;
    size_t size, count;
};

void kn_layout_compile(struct kn_type *type);
/* Makes the stream that of the strided runs, of which there is at least one. */
void kn_layout_compile_strided_runs(struct kn_compiled *compiled,
                                    const struct kn_strided_run *strided_runs, size_t count);
void kn_layout_free(struct kn_compiled *compiled);

KN_INLINE size_t kn_layout_start(const struct kn_layout *layout, size_t index)
{
    return layout->starts ? layout->starts[index] : index * layout->size;
}

KN_INLINE struct kn_piece kn_layout_piece(const struct kn_layout *layout, size_t index)
{
    return (struct kn_piece){
        layout->offsets ? layout->offsets[index] : index * layout->stride,
        layout->starts ? layout->starts[index + 1] - layout->starts[index] : layout->size,
        layout->children ? layout->children[index] : layout->child,
    };
}

/* The piece that holds that byte of the stream; for the byte after the last, `count`. */
KN_INLINE size_t kn_layout_find(const struct kn_layout *layout, size_t position)
{
    if (!layout->starts)
        // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): no piece is empty.
        return position < layout->size ? 0 : position / layout->size;
    size_t low = 0;
    for (size_t length = layout->count + 1; length > 1; length -= length / 2)
        if (layout->starts[low + length / 2] <= position)
            low += length / 2;
    return low;
}

KN_INLINE size_t kn_piece_reach(struct kn_piece piece)
{
    return piece.layout ? piece.layout->reach : piece.size;
}

/* Whether its pieces are plain runs. */
KN_INLINE bool kn_layout_is_flat(const struct kn_layout *layout)
{
    return !layout->child && !layout->children;
}
