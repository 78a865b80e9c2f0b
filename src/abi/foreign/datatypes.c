/* The datatypes and datatype calls that the standard lacks. */
#include "abi/foreign/foreign.h"
#include "datatype/type.h"

#define ROW(name, ...)                                                                             \
    {                                                                                              \
        name, #name, __VA_ARGS__                                                                   \
    }

/* No predefined operation applies to those of the family KN_PACKED. */
KN_AT_LOAD void predefine_types(void)
{
    static const struct {
        MPI_Datatype handle;
        const char *name;
        int size, alignment;
        enum kn_family family;
        enum kn_format format;
    } rows[] = {
        ROW(MPI_LB, 0, 1, KN_PACKED, KN_UNSIGNED),
        ROW(MPI_UB, 0, 1, KN_PACKED, KN_UNSIGNED),
        ROW(MPI_2COMPLEX, 16, 4, KN_PACKED, KN_IEEE),
        ROW(MPI_2DOUBLE_COMPLEX, 32, 8, KN_PACKED, KN_IEEE),
        ROW(MPIX_C_SHORT_FLOAT_COMPLEX, 4, 2, KN_COMPLEX, KN_IEEE),
        ROW(MPIX_CXX_SHORT_FLOAT_COMPLEX, 4, 2, KN_COMPLEX, KN_IEEE),
        ROW(MPIX_LONG_DOUBLE_COMPLEX, 32, 16, KN_COMPLEX, KN_LONG_DOUBLE),
    };
    static struct kn_type types[KN_LENGTH(rows)];
    for (size_t i = 0; i < KN_LENGTH(rows); i++) {
        struct kn_type *type = &types[i];
        type->object = (struct kn_object){.kind = KN_TYPE, .default_name = rows[i].name};
        type->size = type->extent = type->true_extent = type->external32_size = rows[i].size;
        type->alignment = rows[i].alignment;
        type->family = rows[i].family;
        type->format = rows[i].format;
        type->scalars = type->size > 0;
        type->basic = type;
        type->permanent = true;
        kn_type_compile(type);
        kn_object_predefine(&type->object, rows[i].handle);
    }
}

int kn_type_extent(struct kn_type *datatype, MPI_Aint *extent)
{
    *extent = datatype->extent;
    return MPI_SUCCESS;
}

int kn_type_lb(struct kn_type *datatype, MPI_Aint *displacement)
{
    *displacement = datatype->lb;
    return MPI_SUCCESS;
}

int kn_type_ub(struct kn_type *datatype, MPI_Aint *displacement)
{
    *displacement = datatype->lb + datatype->extent;
    return MPI_SUCCESS;
}
