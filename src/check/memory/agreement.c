#include "check/memory/agreement.h"

#include <stdio.h>
#include <string.h>

#include "datatype/build.h"

enum {
    /* Both sides repeat themselves, so a few rounds show a wrong type or stride. */
    MOST_REPEATS = 4,
    MOST_STEPS = 4096,
    MOST_NESTING = 32,
};

struct comparison {
    struct kn_view view;
    struct kn_disagreement *disagreement;
    int steps_left;
    /* The present run of one predefined type. A complex number is two units. */
    const struct kn_type *scalar;
    uintptr_t start, end;
    size_t unit;
};

/* Programs use these for integers of either sign. */
static bool has_either_sign(const struct kn_type *scalar)
{
    return scalar->family == KN_LOGICAL || scalar == kn_type_named(MPI_AINT) ||
           scalar == kn_type_named(MPI_COUNT) || scalar == kn_type_named(MPI_OFFSET) ||
           scalar == kn_type_named(MPI_WCHAR);
}

static bool kinds_agree(const struct kn_type *scalar, enum kn_declared_kind kind, size_t unit)
{
    const bool is_real = scalar->family == KN_REAL || scalar->family == KN_COMPLEX;
    /* Few compilers have a type for reals of two bytes, so they are kept in integers. */
    if (is_real)
        return kind == KN_IS_REAL || kind == KN_IS_COMPLEX || unit == 2;
    if (kind == KN_IS_SIGNED || kind == KN_IS_UNSIGNED)
        return has_either_sign(scalar) || (kind == KN_IS_SIGNED) == (scalar->format == KN_SIGNED);
    return kind == KN_IS_INTEGER || kind == KN_IS_POINTER;
}

static bool scalar_agrees(struct comparison *run, const struct kn_declared *type, uintptr_t at)
{
    const size_t unit = type->kind == KN_IS_COMPLEX ? type->size / 2 : type->size;
    const size_t shift = (run->start - at) % run->unit;
    if (unit == run->unit && !shift && kinds_agree(run->scalar, type->kind, unit))
        return true;
    *run->disagreement = (struct kn_disagreement){run->scalar, type, "", shift};
    return false;
}

static bool disagree_within(struct comparison *run, const char *step)
{
    char *path = run->disagreement->path, joined[sizeof run->disagreement->path];
    if (snprintf(joined, sizeof joined, "%s%s", step, path) >= 0)
        memcpy(path, joined, sizeof joined);
    return false;
}

// NOLINTBEGIN(misc-no-recursion): both kinds of type nest, each to a bounded depth.
static bool run_agrees(struct comparison *run, const struct kn_declared *type, uintptr_t at);

static bool array_agrees(struct comparison *run, struct kn_view array)
{
    const size_t size = array.type->size, length = size ? (array.end - array.start) / size : 0;
    const size_t first = size && run->start > array.start ? (run->start - array.start) / size : 0;
    for (size_t i = first; i < KN_MIN(length, first + MOST_REPEATS); i++) {
        if (run_agrees(run, array.type, array.start + i * size))
            continue;
        /* Fortran would count otherwise. */
        return disagree_within(run, length > 1 && *run->disagreement->path ? "[]" : "");
    }
    return true;
}

static bool run_agrees(struct comparison *run, const struct kn_declared *type, uintptr_t at)
{
    if (type->kind == KN_IS_OPAQUE || !type->size || at >= run->end ||
        at + type->size <= run->start || run->steps_left-- <= 0)
        return true;
    if (type->kind == KN_IS_ARRAY)
        return array_agrees(run, (struct kn_view){at, at + type->size, type->element});
    if (type->kind != KN_IS_STRUCT)
        return scalar_agrees(run, type, at);
    for (const struct kn_member *member = type->members;
         member < type->members + type->member_count; member++) {
        if (run_agrees(run, member->type, at + member->offset))
            continue;
        if (member->name) {
            disagree_within(run, member->name);
            disagree_within(run, ".");
        }
        return false;
    }
    return true;
}

static bool elements_agree(struct comparison *run, struct kn_elements elements, int nesting)
{
    const struct kn_type *type = elements.type;
    const struct kn_shape *shape = &type->shape;
    /* Any object may be read as bytes or characters. */
    if (!elements.count || !type->size || (type->basic && type->basic->size == 1) ||
        nesting == MOST_NESTING)
        return true;
    if (!shape->part_count) {
        run->scalar = type;
        run->unit = (size_t)(type->family == KN_COMPLEX ? type->size / 2 : type->size);
        run->start = elements.address;
        run->end = run->start + (size_t)elements.count * (size_t)type->size;
        return array_agrees(run, run->view);
    }
    const uintptr_t unit = (uintptr_t)kn_shape_unit(shape);
    for (MPI_Count i = 0; i < KN_MIN(elements.count, MOST_REPEATS); i++)
        for (MPI_Count j = 0; j < KN_MIN(shape->repeats, MOST_REPEATS); j++)
            for (MPI_Count k = 0; k < shape->part_count && run->steps_left-- > 0; k++) {
                const struct kn_part *part = &shape->parts[k];
                const uintptr_t address =
                    elements.address + (uintptr_t)i * (uintptr_t)type->extent +
                    ((uintptr_t)j * (uintptr_t)shape->stride + (uintptr_t)part->offset) * unit;
                if (!elements_agree(run, (struct kn_elements){address, part->count, part->type},
                                    nesting + 1))
                    return false;
            }
    return true;
}
// NOLINTEND(misc-no-recursion)

bool kn_elements_agree(struct kn_elements elements, struct kn_view view,
                       struct kn_disagreement *disagreement)
{
    struct comparison run = {.view = view, .disagreement = disagreement, .steps_left = MOST_STEPS};
    /* An array of bytes whose length is not constant has no type of its own. */
    const bool is_bytes = view.type->size == 1 && view.end - view.start > 1;
    return is_bytes || elements_agree(&run, elements, 0);
}
