#include "datatype/places.h"

#include "base/error.h"
#include "base/memory.h"
#include "datatype/nesting.h"

typedef int strided_run_visitor(void *state, struct kn_strided_run strided);

static int walk(struct kn_piece piece, uintptr_t memory, size_t position, size_t bytes,
                strided_run_visitor *visit, void *state)
{
    const struct kn_layout *layout = piece.layout;
    memory += piece.offset;
    if (!layout)
        return visit(state, (struct kn_strided_run){memory + position, 0, bytes, 1});
    size_t index = kn_layout_find(layout, position);
    position -= kn_layout_start(layout, index);
    for (bool even = kn_layout_is_flat(layout) && !layout->offsets; bytes; position = 0) {
        struct kn_piece inner = kn_layout_piece(layout, index);
        size_t length = KN_MIN(bytes, inner.size - position), count = 1;
        if (even && length == inner.size) {
            count = bytes / length;
            KN_TRY(visit(state, (struct kn_strided_run){memory + inner.offset, layout->stride,
                                                        length, count}));
        } else {
            KN_TRY(walk(inner, memory, position, length, visit, state));
        }
        bytes -= count * length;
        index += count;
    }
    return MPI_SUCCESS;
}

static const struct kn_compiled *compiled_of(const struct kn_data *data)
{
    static const struct kn_compiled one_run;
    return data->type ? &data->type->compiled : &one_run;
}

struct strided_run_walk {
    strided_run_visitor *visit;
    void *state;
};

static int walk_portion(void *state, struct kn_portion portion)
{
    const struct strided_run_walk *strided_runs = state;
    return walk(portion.piece, portion.memory, portion.position, portion.bytes, strided_runs->visit,
                strided_runs->state);
}

static int walk_strided_runs(const struct kn_data *data, size_t offset, size_t bytes,
                             strided_run_visitor *visit, void *state)
{
    if (!bytes)
        return MPI_SUCCESS;
    const struct kn_compiled *compiled = compiled_of(data);
    struct kn_portion whole = {compiled->stream, (uintptr_t)data->base, compiled->origin + offset,
                               bytes};
    struct strided_run_walk strided_runs = {visit, state};
    return kn_piece_is_deep(whole.piece) ? kn_portion_split(whole, walk_portion, &strided_runs)
                                         : walk_portion(&strided_runs, whole);
}

struct run_walk {
    kn_run_visitor *visit;
    void *state;
};

static int visit_runs(void *state, struct kn_strided_run strided)
{
    const struct run_walk *runs = state;
    for (size_t i = 0; i < strided.count; i++)
        KN_TRY(runs->visit(runs->state, strided.address + i * strided.stride, strided.size));
    return MPI_SUCCESS;
}

int kn_data_walk(const struct kn_data *data, size_t offset, size_t bytes, kn_run_visitor *visit,
                 void *state)
{
    return walk_strided_runs(data, offset, bytes, visit_runs, &(struct run_walk){visit, state});
}

static bool extend(struct kn_strided_run *last, struct kn_strided_run next)
{
    if (last->count == 1 && next.count == 1 && last->address + last->size == next.address) {
        last->size += next.size;
        return true;
    }
    uintptr_t stride = last->count > 1 ? last->stride : next.address - last->address;
    if (last->size != next.size || next.address != last->address + last->count * stride ||
        (next.count > 1 && next.stride != stride))
        return false;
    last->stride = stride;
    last->count += next.count;
    return true;
}

void kn_strided_runs_add(struct kn_strided_runs *list, struct kn_strided_run strided)
{
    if (list->count > list->sealed && extend(&list->items[list->count - 1], strided))
        return;
    if (list->count == list->capacity) {
        list->capacity = 2 * list->capacity + 8;
        list->items = kn_reallocate(list->items, list->capacity, sizeof strided);
    }
    list->items[list->count++] = strided;
}

static int collect(void *list, struct kn_strided_run strided)
{
    kn_strided_runs_add(list, strided);
    return MPI_SUCCESS;
}

void kn_strided_runs_collect(struct kn_strided_runs *list, const struct kn_data *data,
                             size_t offset, size_t bytes)
{
    walk_strided_runs(data, offset, bytes, collect, list);
}

static int count_runs(void *runs, struct kn_strided_run strided)
{
    *(size_t *)runs += strided.count;
    return MPI_SUCCESS;
}

size_t kn_data_count_runs(const struct kn_data *data, size_t offset, size_t bytes)
{
    size_t runs = 0;
    walk_strided_runs(data, offset, bytes, count_runs, &runs);
    return runs;
}

uintptr_t kn_data_address(const struct kn_data *data, size_t offset)
{
    uintptr_t address = (uintptr_t)data->base;
    struct kn_piece piece = compiled_of(data)->stream;
    offset += compiled_of(data)->origin;
    while (piece.layout) {
        size_t index = kn_layout_find(piece.layout, offset);
        address += piece.offset;
        offset -= kn_layout_start(piece.layout, index);
        piece = kn_layout_piece(piece.layout, index);
    }
    return address + piece.offset + offset;
}

bool kn_data_ascends(const struct kn_data *data, size_t offset, size_t bytes)
{
    const struct kn_compiled *compiled = compiled_of(data);
    if (!compiled->stream.layout || compiled->stream.layout->reach)
        return true;
    /* Elements that reach into each other do no harm to a piece within one of them. */
    size_t size = compiled->element.size;
    return kn_piece_reach(compiled->element) && (compiled->origin + offset) % size + bytes <= size;
}

size_t kn_data_below(const struct kn_data *data, size_t offset, size_t bytes, uintptr_t address)
{
    uintptr_t first = kn_data_address(data, offset);
    size_t low = 0, high = address > first ? KN_MIN(bytes, address - first) : 0;
    if (!high || kn_data_address(data, offset + high - 1) < address)
        return high;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (kn_data_address(data, offset + middle) < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* A type that has a stream and nothing else. */
struct stream_type {
    struct kn_type type;
    /* The type whose layouts it refers to. */
    struct kn_type *layout_owner;
};

static void destroy(struct kn_object *object)
{
    struct stream_type *stream_type = (struct stream_type *)object;
    kn_layout_free(&stream_type->type.compiled);
    kn_release(stream_type->layout_owner);
    free(stream_type);
}

static struct kn_type *new_stream_type(struct kn_compiled compiled, struct kn_type *layout_owner)
{
    struct stream_type *stream_type = KN_NEW(struct stream_type);
    stream_type->type.object = KN_OBJECT(KN_TYPE, destroy);
    stream_type->type.compiled = compiled;
    stream_type->layout_owner = kn_retain(layout_owner);
    return &stream_type->type;
}

struct kn_data kn_data_slice(const struct kn_data *data, size_t offset, size_t bytes)
{
    if (!data->type)
        return kn_data_shifted(kn_data_bytes(data->base, bytes), offset);
    struct kn_compiled compiled = data->type->compiled;
    compiled.origin += offset;
    compiled.owned = NULL;
    return (struct kn_data){data->base, new_stream_type(compiled, data->type), bytes};
}

struct kn_data kn_data_of_strided_runs(const struct kn_strided_run *strided_runs, size_t count)
{
    struct kn_compiled compiled = {0};
    kn_layout_compile_strided_runs(&compiled, strided_runs, count);
    if (!compiled.stream.layout)
        return kn_data_bytes((char *)compiled.stream.offset, compiled.stream.size);
    return (struct kn_data){NULL, new_stream_type(compiled, NULL), compiled.stream.size};
}
