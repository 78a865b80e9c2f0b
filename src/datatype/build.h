/* Making datatypes, and recording for MPI_Type_get_contents how the user made them. */
#pragma once

#include "datatype/type.h"

/* The bytes in one unit of the shape's offsets. */
KN_INLINE MPI_Count kn_shape_unit(const struct kn_shape *shape)
{
    return shape->in_extents && shape->part_count ? shape->parts[shape->part_count - 1].type->extent
                                                  : 1;
}

/* Gives the shape room for its parts. */
int kn_shape_allocate(struct kn_shape *shape, MPI_Count part_count);

/* Takes over the shape's allocated parts, even if it fails, and retains their types. */
int kn_type_adopt(struct kn_shape shape, struct kn_type **newtype);

/* The same for a shape whose parts stay the caller's. */
int kn_type_build(struct kn_shape shape, struct kn_type **newtype);

#define KN_ONE_PART(offset, count, type)                                                           \
    .part_count = 1, .parts = &(struct kn_part)                                                    \
    {                                                                                              \
        (offset), (count), (type)                                                                  \
    }

/* Fills in the size, bounds and the like from the type's shape. */
int kn_type_measure(struct kn_type *type);

/* Is given a predefined type that is no pair. */
typedef int kn_size_function(const void *state, struct kn_type *scalar, MPI_Count *size);

/* Gives the committed type that the same constructors would make on a machine where scalars have
 * those sizes and need no alignment. The caller releases it. */
int kn_type_translate(struct kn_type *type, kn_size_function *size_of, const void *state,
                      struct kn_type **translation);

/* Makes a zeroed type a committed scalar. */
void kn_type_make_scalar(struct kn_type *type, MPI_Count size, int alignment);

/* A constructor's argument. The _c constructors report counts and addresses as large counts. */
struct kn_argument {
    enum kn_role { KN_AS_INT, KN_AS_ADDRESS, KN_AS_COUNT, KN_ROLES } role;
    struct kn_counts values;
    MPI_Count length;
};

#define KN_SCALAR(role, variable) ((struct kn_argument){KN_AS_##role, KN_COUNTS(&(variable)), 1})
#define KN_ARRAY(role, counts, length) ((struct kn_argument){KN_AS_##role, (counts), (length)})

struct kn_construction {
    int combiner;
    bool large;
    MPI_Count type_count;
    struct kn_type *const *types;
    /* Those that are left out have no values. */
    struct kn_argument arguments[8];
};

/* Makes the type the user's. */
void kn_type_record(struct kn_type *type, const struct kn_construction *call);
/* Gives up its types by kn_type_release_later(). */
void kn_contents_free(struct kn_contents *contents, struct kn_type **unused);

/* Like kn_release(), but a last reference goes on the list `unused`, so that destroying a nested
 * type does not recurse. */
void kn_type_release_later(struct kn_type *type, struct kn_type **unused);
