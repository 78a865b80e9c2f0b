/* A datatype's life, and the standard's rules for its size and bounds. */
#include "datatype/build.h"

#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "core_api.h"
#include "object/attribute.h"

/* Arithmetic that notes an overflow and carries on. */
static MPI_Count add(MPI_Count a, MPI_Count b, bool *overflow)
{
    *overflow |= __builtin_add_overflow(a, b, &a);
    return a;
}

static MPI_Count multiply(MPI_Count a, MPI_Count b, bool *overflow)
{
    *overflow |= __builtin_mul_overflow(a, b, &a);
    return a;
}

struct range {
    bool exists;
    MPI_Count low, high;
};

/* Widens `range` to take in `count` copies of `one`, `step` apart. */
static void cover(struct range *range, struct range one, MPI_Count count, MPI_Count step,
                  bool *overflow)
{
    if (!one.exists || !count)
        return;
    MPI_Count reach = multiply(count - 1, step, overflow);
    MPI_Count low = add(one.low, KN_MIN(reach, 0), overflow);
    MPI_Count high = add(one.high, KN_MAX(reach, 0), overflow);
    *range = (struct range){true, range->exists ? KN_MIN(range->low, low) : low,
                            range->exists ? KN_MAX(range->high, high) : high};
}

static struct range place(MPI_Count offset, MPI_Count low, MPI_Count length, bool *overflow)
{
    low = add(offset, low, overflow);
    return (struct range){true, low, add(low, length, overflow)};
}

static MPI_Count length_of(struct range range, bool *overflow)
{
    MPI_Count length;
    *overflow |= __builtin_sub_overflow(range.high, range.low, &length);
    return length;
}

/* Markers, if there are any, decide the bounds alone. Otherwise the extent takes in the parts with
 * their padding, as a C struct would, and is rounded up to the strictest alignment. */
static void measure_bounds(struct kn_type *type, bool *overflow)
{
    const struct kn_shape *shape = &type->shape;
    MPI_Count unit = kn_shape_unit(shape);
    enum { DATA, PADDED, MARKERS, RANGES };
    struct range once[RANGES] = {0}, all[RANGES] = {0};
    for (MPI_Count i = 0; i < shape->part_count && shape->repeats; i++) {
        const struct kn_type *old = shape->parts[i].type;
        MPI_Count count = shape->parts[i].count;
        MPI_Count offset = count ? multiply(shape->parts[i].offset, unit, overflow) : 0;
        if (old->size)
            cover(&once[DATA], place(offset, old->true_lb, old->true_extent, overflow), count,
                  old->extent, overflow);
        if (old->size || old->marked)
            cover(&once[old->marked ? MARKERS : PADDED],
                  place(offset, old->lb, old->extent, overflow), count, old->extent, overflow);
    }
    MPI_Count stride = shape->repeats > 1 ? multiply(shape->stride, unit, overflow) : 0;
    for (int i = 0; i < RANGES; i++)
        cover(&all[i], once[i], shape->repeats, stride, overflow);
    if (shape->resized)
        all[MARKERS] = place(0, multiply(shape->lb, unit, overflow),
                             multiply(shape->extent, unit, overflow), overflow);

    type->true_lb = all[DATA].low;
    type->true_extent = length_of(all[DATA], overflow);
    type->marked = all[MARKERS].exists;
    struct range bounds = all[type->marked ? MARKERS : PADDED];
    int alignment = type->marked ? 1 : type->alignment;
    type->lb = bounds.low;
    type->extent =
        add(length_of(bounds, overflow), alignment - 1, overflow) / alignment * alignment;
}

static void measure_contents(struct kn_type *type, bool *overflow)
{
    type->alignment = 1;
    for (MPI_Count i = 0; i < type->shape.part_count; i++) {
        const struct kn_type *old = type->shape.parts[i].type;
        type->depth = KN_MAX(type->depth, old->depth + 1);
        if (!old->size)
            continue;
        MPI_Count count = multiply(type->shape.parts[i].count, type->shape.repeats, overflow);
        if (!count)
            continue;
        type->basic = !type->size || type->basic == old->basic ? old->basic : NULL;
        type->alignment = KN_MAX(type->alignment, old->alignment);
        type->size = add(type->size, multiply(count, old->size, overflow), overflow);
        type->scalars = add(type->scalars, multiply(count, old->scalars, overflow), overflow);
        type->external32_size =
            add(type->external32_size, multiply(count, old->external32_size, overflow), overflow);
    }
}

int kn_type_measure(struct kn_type *type)
{
    bool overflow = false;
    measure_contents(type, &overflow);
    if (overflow)
        return kn_fail(MPI_ERR_VALUE_TOO_LARGE, "the new datatype's size would overflow 64 bits");
    measure_bounds(type, &overflow);
    if (overflow)
        return kn_fail(MPI_ERR_VALUE_TOO_LARGE, "the new datatype's bounds would overflow 64 bits");
    return MPI_SUCCESS;
}

void kn_type_release_later(struct kn_type *type, struct kn_type **unused)
{
    if (type->object.references != 1) {
        kn_release(type);
        return;
    }
    type->next_unused = *unused;
    *unused = type;
}

static void release_parts(struct kn_type *type, struct kn_type **unused)
{
    kn_contents_free(type->contents, unused);
    type->contents = NULL;
    for (MPI_Count i = 0; i < type->shape.part_count; i++)
        kn_type_release_later(type->shape.parts[i].type, unused);
    type->shape.part_count = 0;
}

static void destroy(struct kn_object *object)
{
    struct kn_type *type = (struct kn_type *)object, *unused = NULL;
    release_parts(type, &unused);
    kn_layout_free(&type->compiled);
    free(type->shape.parts);
    free(type->serialized);
    free(type);
    while (unused) {
        struct kn_type *part = unused;
        unused = part->next_unused;
        release_parts(part, &unused);
        kn_release(part);
    }
}

int kn_shape_allocate(struct kn_shape *shape, MPI_Count part_count)
{
    shape->part_count = part_count;
    shape->parts = calloc(KN_MAX(part_count, 1), sizeof *shape->parts);
    if (!shape->parts)
        return kn_fail(MPI_ERR_NO_MEM, "no memory for a datatype of %lld blocks",
                       (long long)part_count);
    return MPI_SUCCESS;
}

int kn_type_adopt(struct kn_shape shape, struct kn_type **newtype)
{
    struct kn_type *type = KN_NEW(struct kn_type);
    type->object = KN_OBJECT(KN_TYPE, destroy);
    type->shape = shape;
    for (MPI_Count i = 0; i < shape.part_count; i++)
        kn_retain(shape.parts[i].type);
    int rc = kn_type_measure(type);
    if (rc != MPI_SUCCESS) {
        destroy(&type->object);
        return rc;
    }
    *newtype = type;
    return MPI_SUCCESS;
}

int kn_type_build(struct kn_shape shape, struct kn_type **newtype)
{
    const struct kn_part *parts = shape.parts;
    KN_TRY(kn_shape_allocate(&shape, shape.part_count));
    memcpy(shape.parts, parts, shape.part_count * sizeof *parts);
    return kn_type_adopt(shape, newtype);
}

void kn_type_compile(struct kn_type *type)
{
    kn_layout_compile(type);
    type->committed = true;
}

const char *kn_type_label(const struct kn_type *type)
{
    if (type->object.name && *type->object.name)
        return type->object.name;
    return type->object.default_name ? type->object.default_name : "a datatype with no name";
}

int kn_type_commit(struct kn_type **datatype)
{
    kn_type_compile(*datatype);
    return MPI_SUCCESS;
}

int kn_type_free(struct kn_type **datatype)
{
    struct kn_type *type = *datatype;
    if (type->permanent)
        return kn_fail(MPI_ERR_TYPE, "datatype is %s, which is predefined and cannot be freed",
                       kn_type_label(type));
    if (!type->user_references)
        return kn_fail(MPI_ERR_TYPE, "datatype was already freed");
    if (type->user_references == 1)
        KN_TRY(kn_attr_delete_all(&type->object));
    type->user_references--;
    kn_release(type);
    *datatype = NULL;
    return MPI_SUCCESS;
}
