/* A datatype as it lies in a file whose scalars have other sizes. Displacements that were given in
 * elements scale, and those given in bytes do not. */
#include "base/error.h"
#include "base/map.h"
#include "base/memory.h"
#include "datatype/build.h"
#include "datatype/nesting.h"

struct translator {
    kn_size_function *size_of;
    const void *state;
    /* From a type's address to its translation, of which it holds a reference. */
    struct kn_map done;
};

static struct kn_type *translation_of(const struct translator *work, const struct kn_type *type)
{
    return kn_map_get(&work->done, (uintptr_t)type);
}

static int translate_scalar(struct translator *work, struct kn_type *type,
                            struct kn_type **translation)
{
    MPI_Count size;
    KN_TRY(work->size_of(work->state, type, &size));
    KN_TRY(kn_type_adopt((struct kn_shape){0}, translation));
    kn_type_make_scalar(*translation, size, 1);
    return MPI_SUCCESS;
}

static int translate_shape(struct translator *work, const struct kn_type *type,
                           struct kn_type **translation)
{
    struct kn_shape shape = type->shape;
    KN_TRY(kn_shape_allocate(&shape, shape.part_count));
    for (MPI_Count i = 0; i < shape.part_count; i++) {
        shape.parts[i] = type->shape.parts[i];
        shape.parts[i].type = translation_of(work, shape.parts[i].type);
        if (type->family == KN_PAIR && i == 1)
            shape.parts[1].offset = shape.parts[0].type->size;
    }
    return kn_type_adopt(shape, translation);
}

static bool is_translated(void *work, const struct kn_type *type)
{
    return translation_of(work, type);
}

static int translate(void *state, struct kn_type *type)
{
    struct translator *work = state;
    struct kn_type *translation;
    bool scalar = type->size && !type->shape.part_count;
    KN_TRY(scalar ? translate_scalar(work, type, &translation)
                  : translate_shape(work, type, &translation));
    kn_map_put(&work->done, (uintptr_t)type, translation);
    return MPI_SUCCESS;
}

int kn_type_translate(struct kn_type *type, kn_size_function *size_of, const void *state,
                      struct kn_type **translation)
{
    struct translator work = {size_of, state, {0}};
    int rc =
        kn_type_visit_parts_first(type, &(struct kn_type_visitor){is_translated, translate}, &work);
    *translation = translation_of(&work, type);
    if (rc == MPI_SUCCESS)
        kn_type_compile(kn_retain(*translation));
    for (size_t i = 0; i < work.done.capacity; i++)
        kn_release(work.done.entries[i].value);
    kn_map_clear(&work.done);
    return rc;
}
