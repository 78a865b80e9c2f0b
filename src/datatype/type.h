/* Datatypes. */
#pragma once

#include "datatype/layout.h"
#include "object/arguments.h"

/* How the bits of a scalar are read. A complex number is two reals. */
enum kn_format { KN_SIGNED, KN_UNSIGNED, KN_IEEE, KN_BFLOAT, KN_LONG_DOUBLE };

/* The standard's groups of predefined types, which decide what operations apply. */
enum kn_family {
    KN_DERIVED,
    KN_PACKED,
    KN_BYTE,
    KN_INTEGER,
    KN_LOGICAL,
    KN_REAL,
    KN_COMPLEX,
    KN_PAIR
};

/* `count` elements of `type`, the first at `offset`. */
struct kn_part {
    MPI_Count offset, count;
    struct kn_type *type;
};

/* What every constructor comes down to: a list of parts, `repeats` times, `stride` apart. */
struct kn_shape {
    MPI_Count repeats, stride;
    MPI_Count part_count;
    struct kn_part *parts;
    /* Offsets, stride and bounds count extents of the last part's type, and not bytes. */
    bool in_extents;
    /* `lb` and `extent` replace the bounds that the parts would give. */
    bool resized;
    MPI_Count lb, extent;
};

struct kn_type {
    struct kn_object object;
    MPI_Count size;
    /* Any number of elements is one run of bytes, in type map order, that starts at true_lb. */
    bool dense;
    bool committed;
    /* The type map has bound markers. */
    bool marked;
    /* It is predefined, with or without a name. */
    bool permanent;
    int alignment;
    /* Set only in a GPU type: see gpu/data.h. */
    struct kn_gpu *gpu;
    MPI_Count true_lb, true_extent, lb, extent;
    /* The predefined type that all elements have, or NULL if they differ or there are none. A pair
     * such as MPI_DOUBLE_INT counts as one type, and a predefined type is its own. */
    struct kn_type *basic;

    enum kn_family family;
    enum kn_format format;
    /* Scalars in one element: a complex number is one, a pair two. */
    MPI_Count scalars;
    MPI_Count external32_size;
    /* The levels of types below it. */
    size_t depth;
    /* How often the user may free it, since MPI_Type_get_contents hands out the same handle. */
    long user_references;
    struct kn_shape shape;
    struct kn_contents *contents;
    struct kn_compiled compiled;
    /* See check/signature.c; 0 until it is needed. */
    uint64_t hash_of_parts;
    void *serialized;
    size_t serialized_bytes;
    /* While it waits to be destroyed. */
    struct kn_type *next_unused;
};

/* The type behind a predefined handle, such as MPI_INT. */
KN_INLINE struct kn_type *kn_type_named(MPI_Datatype handle)
{
    return (struct kn_type *)kn_narrow_objects[(uintptr_t)handle];
}

/* For messages: the name that the user or the standard gave it, or else a description. */
const char *kn_type_label(const struct kn_type *type);

/* Gives the user one more reference, to free, of a type that the user made. */
KN_INLINE struct kn_type *kn_type_hand_out(struct kn_type *type)
{
    type->user_references++;
    return kn_retain(type);
}

/* Commits a type that the library built. */
void kn_type_compile(struct kn_type *type);

/* The bytes that `count` elements touch lie from `*low` to `*low` plus the result. */
KN_INLINE size_t kn_type_span(const struct kn_type *type, MPI_Count count, MPI_Count *low)
{
    *low = 0;
    if (!count || !type->size)
        return 0;
    MPI_Count reach = (count - 1) * type->extent;
    *low = type->true_lb + KN_MIN(reach, 0);
    return (size_t)(type->true_extent + KN_MAX(reach, -reach));
}

/* The type as bytes that kn_type_deserialize() accepts in any process of the job. They belong to
 * the type, and are computed once. */
const void *kn_type_serialize(struct kn_type *type, size_t *bytes);

/* Gives a committed type with the same type map, which the caller releases. `from` need not be
 * aligned. */
int kn_type_deserialize(const void *from, size_t bytes, struct kn_type **type);
