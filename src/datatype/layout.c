#include "datatype/layout.h"

#include "base/memory.h"
#include "datatype/build.h"
#include "datatype/nesting.h"

/* A flat layout of this many runs or fewer is spliced into the list that holds it. */
enum { SPLICE_LIMIT = 4 };

struct pieces {
    struct kn_piece *items;
    size_t count, capacity;
};

static size_t find_reach(const struct kn_layout *loop)
{
    /* In an even loop, what holds for the first two pieces holds for all. */
    size_t end = 0, reach = 0;
    for (size_t i = 0; i < (loop->offsets ? loop->count : 2); i++) {
        struct kn_piece piece = kn_layout_piece(loop, i);
        reach = kn_piece_reach(piece);
        if (!reach || (intptr_t)piece.offset < (intptr_t)end)
            return 0;
        end = piece.offset + reach;
    }
    return kn_layout_piece(loop, loop->count - 1).offset + reach;
}

static uintptr_t last_run_of(struct kn_piece piece)
{
    return piece.offset + (piece.layout ? piece.layout->last_run : 0);
}

static bool is_sorted(const struct kn_layout *loop)
{
    uintptr_t last = 0;
    for (size_t i = 0; i < (loop->offsets ? loop->count : 2); i++) {
        struct kn_piece piece = kn_layout_piece(loop, i);
        if ((intptr_t)piece.offset < (intptr_t)last || (piece.layout && !piece.layout->sorted))
            return false;
        last = last_run_of(piece);
    }
    return true;
}

static size_t find_depth(const struct kn_layout *loop)
{
    size_t below = loop->child ? loop->child->depth : 0;
    for (size_t i = 0; loop->children && i < loop->count; i++)
        if (loop->children[i])
            below = KN_MAX(below, loop->children[i]->depth);
    return below + 1;
}

static struct kn_layout *new_layout(struct kn_compiled *owner, struct kn_layout contents)
{
    struct kn_layout *layout = KN_NEW(struct kn_layout);
    *layout = contents;
    layout->reach = find_reach(layout);
    layout->last_run = last_run_of(kn_layout_piece(layout, layout->count - 1));
    layout->sorted = layout->reach || is_sorted(layout);
    layout->depth = find_depth(layout);
    layout->next_owned = owner->owned;
    owner->owned = layout;
    return layout;
}

/* A mask can only be compressed and expanded if the bytes ascend. It pays for two runs or more. */
static uint64_t find_mask(const struct kn_layout *loop)
{
    const struct kn_layout *child = loop->child;
    if (!loop->stride || loop->stride > (child ? 64 : 32) || loop->size >= loop->stride ||
        (child && !kn_layout_is_flat(child)))
        return 0;
    uint64_t one = 0, mask = 0;
    for (size_t i = 0, end = 0; i < (child ? child->count : 1); i++) {
        struct kn_piece run = child ? kn_layout_piece(child, i) : kn_layout_piece(loop, 0);
        if (run.offset < end || run.offset > loop->stride - run.size)
            return 0;
        one |= ((UINT64_C(1) << run.size) - 1) << run.offset;
        end = run.offset + run.size;
    }
    for (size_t at = 0; at + loop->stride <= 64; at += loop->stride)
        mask |= one << at;
    return mask;
}

static struct kn_piece repeat(struct kn_compiled *owner, struct kn_piece piece, size_t count,
                              uintptr_t stride)
{
    struct kn_piece whole = {piece.offset, piece.size * count, NULL};
    if (count == 1)
        return piece;
    if (!whole.size || (!piece.layout && stride == piece.size))
        return whole;

    const struct kn_layout *inner = piece.layout;
    struct kn_layout loop = {.count = count, .stride = stride, .size = piece.size, .child = inner};
    if (inner && !inner->offsets && inner->count * inner->stride == stride) {
        loop = *inner;
        loop.count *= count;
    }
    loop.mask = find_mask(&loop);
    whole.layout = new_layout(owner, loop);
    return whole;
}

static void append(struct pieces *list, struct kn_piece piece)
{
    if (list->count == list->capacity) {
        list->capacity = 2 * list->capacity + 16;
        list->items = kn_reallocate(list->items, list->capacity, sizeof *list->items);
    }
    list->items[list->count++] = piece;
}

static void splice(struct pieces *list, struct kn_piece piece)
{
    const struct kn_layout *layout = piece.layout;
    if (!layout || !kn_layout_is_flat(layout) || layout->count > SPLICE_LIMIT) {
        append(list, piece);
        return;
    }
    for (size_t i = 0; i < layout->count; i++) {
        struct kn_piece run = kn_layout_piece(layout, i);
        run.offset += piece.offset;
        append(list, run);
    }
}

static bool abut(const struct kn_piece *first, const struct kn_piece *second)
{
    return !first->layout && !second->layout && first->offset + first->size == second->offset;
}

/* What all the pieces of a list have in common. */
struct likeness {
    bool size, layout, stride;
    size_t joints;
};

static struct likeness compare_pieces(const struct pieces *list)
{
    const struct kn_piece *items = list->items;
    struct likeness same = {true, true, true, 0};
    for (size_t i = 1; i < list->count; i++) {
        same.size &= items[i].size == items[0].size;
        same.layout &= items[i].layout == items[0].layout;
        same.stride &= items[i].offset - items[i - 1].offset == items[1].offset - items[0].offset;
        same.joints += abut(&items[i - 1], &items[i]);
    }
    return same;
}

static void merge_runs(struct pieces *list)
{
    /* A long list of runs of one size has a loop without branches, which merging a few neighbours
     * would spoil.
     */
    struct likeness same = compare_pieces(list);
    if (same.size && list->count > 64 && same.joints < list->count / 4 * 3)
        return;
    size_t last = 0;
    for (size_t i = 1; i < list->count; i++) {
        if (abut(&list->items[last], &list->items[i]))
            list->items[last].size += list->items[i].size;
        else
            list->items[++last] = list->items[i];
    }
    list->count = last + 1;
}

static struct kn_piece join(struct kn_compiled *owner, const struct pieces *list)
{
    const struct kn_piece *items = list->items;
    size_t count = list->count;
    if (count == 1)
        return items[0];
    struct likeness same = compare_pieces(list);
    if (same.size && same.layout && same.stride)
        return repeat(owner, items[0], count, items[1].offset - items[0].offset);

    struct kn_layout loop = {
        .count = count,
        .offsets = kn_allocate(count, sizeof *loop.offsets),
        .size = items[0].size,
        .starts = same.size ? NULL : kn_allocate(count + 1, sizeof *loop.starts),
        .child = same.layout ? items[0].layout : NULL,
        .children = same.layout ? NULL : kn_allocate(count, sizeof *loop.children),
    };
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        size += items[i].size;
        loop.offsets[i] = items[i].offset - items[0].offset;
        if (loop.starts)
            loop.starts[i + 1] = size;
        if (loop.children)
            loop.children[i] = items[i].layout;
    }
    return (struct kn_piece){items[0].offset, size, new_layout(owner, loop)};
}

static struct kn_piece compile_shape(struct kn_compiled *owner, const struct kn_shape *shape)
{
    uintptr_t unit = (uintptr_t)kn_shape_unit(shape);
    struct pieces list = {0};
    struct kn_piece block = {0};
    for (const struct kn_part *part = shape->parts; part < shape->parts + shape->part_count;
         part++) {
        struct kn_type *type = part->type;
        if (part == shape->parts || type != part[-1].type || part->count != part[-1].count)
            block = repeat(owner, type->compiled.element, part->count, type->extent);
        if (block.size)
            splice(&list,
                   (struct kn_piece){block.offset + part->offset * unit, block.size, block.layout});
    }
    if (!list.count)
        return block;
    merge_runs(&list);
    struct kn_piece once = join(owner, &list);
    free(list.items);
    return repeat(owner, once, shape->repeats, shape->stride * unit);
}

static bool is_compiled(void *unused, const struct kn_type *type)
{
    return type->compiled.done;
}

static int compile(void *unused, struct kn_type *type)
{
    struct kn_compiled *compiled = &type->compiled;
    compiled->done = true;
    compiled->element.size = type->size;
    if (type->size && type->shape.part_count)
        compiled->element = compile_shape(compiled, &type->shape);
    compiled->stream = repeat(compiled, compiled->element, 2, type->extent);
    type->dense = !compiled->stream.layout;
    return MPI_SUCCESS;
}

void kn_layout_compile(struct kn_type *type)
{
    kn_type_visit_parts_first(type, &(struct kn_type_visitor){is_compiled, compile}, NULL);
}

void kn_layout_compile_strided_runs(struct kn_compiled *compiled,
                                    const struct kn_strided_run *strided_runs, size_t count)
{
    struct pieces list = {0};
    const struct kn_strided_run *strided = strided_runs;
    do {
        struct kn_piece run = {strided->address, strided->size, NULL};
        if (strided->count > SPLICE_LIMIT) {
            append(&list, repeat(compiled, run, strided->count, strided->stride));
            continue;
        }
        append(&list, run);
        for (size_t i = 1; i < strided->count; i++) {
            run.offset += strided->stride;
            append(&list, run);
        }
    } while (++strided < strided_runs + count);
    compiled->stream = join(compiled, &list);
    free(list.items);
}

void kn_layout_free(struct kn_compiled *compiled)
{
    while (compiled->owned) {
        struct kn_layout *layout = compiled->owned;
        compiled->owned = layout->next_owned;
        free(layout->offsets);
        free(layout->starts);
        free(layout->children);
        free(layout);
    }
}
