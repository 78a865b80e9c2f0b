/* A datatype as 64-bit words: a record for each derived type in it, after those that it is made of,
 * and last a reference to the whole. A positive reference is a named type's handle; the others are
 * minus a record's number. */
#include <string.h>

#include "base/error.h"
#include "base/map.h"
#include "base/memory.h"
#include "datatype/build.h"
#include "datatype/nesting.h"

struct record {
    int64_t part_count, repeats, stride, lb, extent, flags;
};

enum { IN_EXTENTS = 1, RESIZED = 2 };

struct part_record {
    int64_t offset, count, reference;
};

struct writer {
    char *bytes;
    size_t length, capacity;
    /* From a type's address to its record's number, which counts from 1. */
    struct kn_map numbers;
};

static void put(struct writer *out, const void *from, size_t bytes)
{
    if (out->length + bytes > out->capacity) {
        out->capacity = 2 * (out->length + bytes);
        out->bytes = kn_reallocate(out->bytes, out->capacity, 1);
    }
    memcpy(out->bytes + out->length, from, bytes);
    out->length += bytes;
}

/* 0 for a type that still needs its record. */
static int64_t reference_to(const struct writer *out, const struct kn_type *type)
{
    if (kn_object_is_predefined(&type->object))
        return type->object.handle;
    return -(intptr_t)kn_map_get(&out->numbers, (uintptr_t)type);
}

static bool is_written(void *out, const struct kn_type *type)
{
    return reference_to(out, type);
}

static int write_type(void *state, struct kn_type *type)
{
    struct writer *out = state;
    const struct kn_shape *shape = &type->shape;
    int flags = shape->in_extents * IN_EXTENTS | shape->resized * RESIZED;
    struct record record = {shape->part_count, shape->repeats, shape->stride,
                            shape->lb,         shape->extent,  flags};
    put(out, &record, sizeof record);
    for (MPI_Count i = 0; i < shape->part_count; i++) {
        const struct kn_part *part = &shape->parts[i];
        struct part_record words = {part->offset, part->count, reference_to(out, part->type)};
        put(out, &words, sizeof words);
    }
    kn_map_put(&out->numbers, (uintptr_t)type, (void *)(out->numbers.count + 1));
    return MPI_SUCCESS;
}

const void *kn_type_serialize(struct kn_type *type, size_t *bytes)
{
    if (!type->serialized) {
        struct writer out = {0};
        kn_type_visit_parts_first(type, &(struct kn_type_visitor){is_written, write_type}, &out);
        int64_t reference = reference_to(&out, type);
        put(&out, &reference, sizeof reference);
        kn_map_clear(&out.numbers);
        type->serialized = out.bytes;
        type->serialized_bytes = out.length;
    }
    *bytes = type->serialized_bytes;
    return type->serialized;
}

struct reader {
    const char *next;
    size_t left;
    struct kn_type **types;
    int64_t type_count;
};

static int malformed(void)
{
    return kn_fail(MPI_ERR_INTERN, "another process sent a malformed datatype");
}

static int take(struct reader *in, void *to, size_t bytes)
{
    if (bytes > in->left)
        return malformed();
    memcpy(to, in->next, bytes);
    in->next += bytes;
    in->left -= bytes;
    return MPI_SUCCESS;
}

static int resolve(const struct reader *in, int64_t reference, struct kn_type **type)
{
    *type = NULL;
    if (reference > 0 && reference < KN_FIRST_USER_HANDLE)
        *type = kn_import((void *)reference, KN_TYPE);
    else if (reference < 0 && reference >= -in->type_count)
        *type = in->types[-reference - 1];
    return *type ? MPI_SUCCESS : malformed();
}

static int read_parts(struct reader *in, const struct kn_shape *shape)
{
    for (MPI_Count i = 0; i < shape->part_count; i++) {
        struct part_record words;
        KN_TRY(take(in, &words, sizeof words));
        if (words.count < 0)
            return malformed();
        shape->parts[i] = (struct kn_part){words.offset, words.count, NULL};
        KN_TRY(resolve(in, words.reference, &shape->parts[i].type));
    }
    return MPI_SUCCESS;
}

static int read_type(struct reader *in, struct kn_type **type)
{
    struct record record;
    KN_TRY(take(in, &record, sizeof record));
    if ((uint64_t)record.part_count > in->left / sizeof(struct part_record) || record.repeats < 0)
        return malformed();
    struct kn_shape shape = {record.repeats,
                             record.stride,
                             .in_extents = record.flags & IN_EXTENTS,
                             .resized = record.flags & RESIZED,
                             .lb = record.lb,
                             .extent = record.extent};
    KN_TRY(kn_shape_allocate(&shape, record.part_count));
    int rc = read_parts(in, &shape);
    if (rc == MPI_SUCCESS)
        return kn_type_adopt(shape, type);
    free(shape.parts);
    return rc;
}

static int read_all(struct reader *in, struct kn_type **type)
{
    int64_t reference;
    for (; in->left > sizeof reference; in->type_count++) {
        in->types = kn_reallocate(in->types, in->type_count + 1, sizeof *in->types);
        KN_TRY(read_type(in, &in->types[in->type_count]));
    }
    KN_TRY(take(in, &reference, sizeof reference));
    KN_TRY(resolve(in, reference, type));
    kn_type_compile(kn_retain(*type));
    return MPI_SUCCESS;
}

int kn_type_deserialize(const void *from, size_t bytes, struct kn_type **type)
{
    struct reader in = {.next = from, .left = bytes};
    int rc = read_all(&in, type);
    for (int64_t i = 0; i < in.type_count; i++)
        kn_release(in.types[i]);
    free(in.types);
    return rc;
}
