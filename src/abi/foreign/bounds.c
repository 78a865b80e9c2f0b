/* The bounds of a struct whose members are, or have, bound markers. In Open MPI, as in MPI 2, a
 * marker decides its bound at any depth. In MPICH only MPI_LB and MPI_UB themselves do, and any
 * other member counts with its extent, even if it was resized. */
#include "abi/foreign/foreign.h"
#include "base/map.h"
#include "datatype/type.h"

KN_OVERRIDE(type_create_struct);

static bool is_struct(struct kn_type *type)
{
    MPI_Count unused;
    int combiner;
    kn_type_get_envelope_c(type, &unused, &unused, &unused, &unused, &combiner);
    return combiner == MPI_COMBINER_STRUCT;
}

/* The core knows only types with both markers or with neither, so this has the marker of each
 * struct that has one. An entry outlives its type, but the next marked struct there replaces it. */
static struct kn_map sole_markers;

static bool has_marker(struct kn_type *type, const struct kn_type *marker)
{
    if (type == marker || !type->marked)
        return type == marker;
    /* A marked struct counts as resized, so all the parts of these are of one type. */
    while (!type->shape.resized)
        type = type->shape.parts[0].type;
    const void *sole = is_struct(type) ? kn_map_get(&sole_markers, (uintptr_t)type) : NULL;
    return !sole || sole == marker;
}

static bool decides(struct kn_type *type, MPI_Datatype marker)
{
    const struct kn_type *named = kn_type_named(marker);
    return KN_MPICH ? type == named : has_marker(type, named);
}

/* Finds the lower bound for MPI_LB, or the upper for MPI_UB: over the members that decide it, or
 * without `is_marked` over all. Returns whether there are any. */
static bool find_bound(const struct kn_shape *shape, MPI_Datatype marker, bool is_marked,
                       MPI_Count *bound)
{
    bool found = false;
    for (MPI_Count i = 0; i < shape->part_count; i++) {
        const struct kn_part *part = &shape->parts[i];
        struct kn_type *type = part->type;
        if (!part->count || !(is_marked ? decides(type, marker) : type->size || type->marked))
            continue;
        MPI_Count reach = (part->count - 1) * type->extent;
        MPI_Count low = part->offset + type->lb + KN_MIN(reach, 0);
        MPI_Count high = part->offset + type->lb + KN_MAX(reach, 0) + type->extent;
        if (marker == MPI_LB)
            *bound = found ? KN_MIN(*bound, low) : low;
        else
            *bound = found ? KN_MAX(*bound, high) : high;
        found = true;
    }
    return found;
}

static bool has_one_type(const struct kn_shape *shape)
{
    for (MPI_Count i = 1; i < shape->part_count; i++)
        if (shape->parts[i].type != shape->parts[0].type)
            return false;
    return true;
}

static MPI_Count padded(MPI_Count extent, int alignment)
{
    return (extent + alignment - 1) / alignment * alignment;
}

/* The core sees MPI_LB and MPI_UB as empty types, so the bounds are set afterwards. */
int kn_foreign_type_create_struct(MPI_Count count, struct kn_counts array_of_blocklengths,
                                  struct kn_counts array_of_displacements,
                                  struct kn_type *const *array_of_types, struct kn_type **newtype,
                                  bool large)
{
    KN_TRY(kn_type_create_struct(count, array_of_blocklengths, array_of_displacements,
                                 array_of_types, newtype, large));
    struct kn_type *type = *newtype;
    struct kn_shape *shape = &type->shape;
    MPI_Count lb = 0, ub = 0;
    find_bound(shape, MPI_LB, false, &lb);
    find_bound(shape, MPI_UB, false, &ub);
    if (KN_MPICH && !has_one_type(shape))
        ub = lb + padded(ub - lb, type->alignment);
    bool has_lb = find_bound(shape, MPI_LB, true, &lb);
    bool has_ub = find_bound(shape, MPI_UB, true, &ub);
    if (!has_lb && !has_ub && !type->marked)
        return MPI_SUCCESS;
    if (has_lb != has_ub)
        kn_map_put(&sole_markers, (uintptr_t)type, kn_type_named(has_lb ? MPI_LB : MPI_UB));
    else
        kn_map_remove(&sole_markers, (uintptr_t)type);
    type->marked = shape->resized = true;
    type->lb = shape->lb = lb;
    type->extent = shape->extent = KN_MPICH || has_ub ? ub - lb : padded(ub - lb, type->alignment);
    return MPI_SUCCESS;
}
