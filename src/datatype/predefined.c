/* The named datatypes. Fortran's have gfortran's sizes. */
#include <wchar.h>

#include "core_api.h"
#include "datatype/build.h"

#define ROW(name, family, format, size, external32_size)                                           \
    {                                                                                              \
        MPI_##name, "MPI_" #name, KN_##family, format, size, external32_size                       \
    }
#define INTEGER(name, c, external32_size)                                                          \
    ROW(name, INTEGER, (c)-1 > 0 ? KN_UNSIGNED : KN_SIGNED, sizeof(c), external32_size)
#define SIZED(name, family, format, size) ROW(name, family, KN_##format, size, size)

/* The handles in a Fortran program with 8-byte default integers, as in api/constants.txt. */
#define WIDE_INTEGER ((MPI_Datatype)0x3fc)
#define WIDE_LOGICAL ((MPI_Datatype)0x3fd)
#define WIDE_2INTEGER ((MPI_Datatype)0x3fe)

static const struct scalar_row {
    MPI_Datatype handle;
    const char *name;
    uint8_t family, format, size, external32_size;
} scalar_rows[] = {
    SIZED(PACKED, PACKED, UNSIGNED, 1),
    SIZED(BYTE, BYTE, UNSIGNED, 1),

    INTEGER(CHAR, char, 1),
    INTEGER(SIGNED_CHAR, signed char, 1),
    INTEGER(UNSIGNED_CHAR, unsigned char, 1),
    ROW(WCHAR, INTEGER, KN_UNSIGNED, sizeof(wchar_t), 2),
    INTEGER(SHORT, short, 2),
    INTEGER(UNSIGNED_SHORT, unsigned short, 2),
    INTEGER(INT, int, 4),
    INTEGER(UNSIGNED, unsigned, 4),
    INTEGER(LONG, long, 4),
    INTEGER(UNSIGNED_LONG, unsigned long, 4),
    INTEGER(LONG_LONG, long long, 8),
    INTEGER(UNSIGNED_LONG_LONG, unsigned long long, 8),
    INTEGER(INT8_T, int8_t, 1),
    INTEGER(UINT8_T, uint8_t, 1),
    INTEGER(INT16_T, int16_t, 2),
    INTEGER(UINT16_T, uint16_t, 2),
    INTEGER(INT32_T, int32_t, 4),
    INTEGER(UINT32_T, uint32_t, 4),
    INTEGER(INT64_T, int64_t, 8),
    INTEGER(UINT64_T, uint64_t, 8),
    INTEGER(AINT, MPI_Aint, 8),
    INTEGER(COUNT, MPI_Count, 8),
    INTEGER(OFFSET, MPI_Offset, 8),
    SIZED(CHARACTER, INTEGER, UNSIGNED, 1),
    SIZED(INTEGER, INTEGER, SIGNED, 4),
    {WIDE_INTEGER, "MPI_INTEGER", KN_INTEGER, KN_SIGNED, 8, 4},
    SIZED(INTEGER1, INTEGER, SIGNED, 1),
    SIZED(INTEGER2, INTEGER, SIGNED, 2),
    SIZED(INTEGER4, INTEGER, SIGNED, 4),
    SIZED(INTEGER8, INTEGER, SIGNED, 8),
    SIZED(INTEGER16, INTEGER, SIGNED, 16),

    SIZED(C_BOOL, LOGICAL, UNSIGNED, 1),
    SIZED(CXX_BOOL, LOGICAL, UNSIGNED, 1),
    SIZED(LOGICAL, LOGICAL, UNSIGNED, 4),
    {WIDE_LOGICAL, "MPI_LOGICAL", KN_LOGICAL, KN_UNSIGNED, 8, 4},
    SIZED(LOGICAL1, LOGICAL, UNSIGNED, 1),
    SIZED(LOGICAL2, LOGICAL, UNSIGNED, 2),
    SIZED(LOGICAL4, LOGICAL, UNSIGNED, 4),
    SIZED(LOGICAL8, LOGICAL, UNSIGNED, 8),
    SIZED(LOGICAL16, LOGICAL, UNSIGNED, 16),

    SIZED(FLOAT, REAL, IEEE, 4),
    SIZED(DOUBLE, REAL, IEEE, 8),
    SIZED(LONG_DOUBLE, REAL, LONG_DOUBLE, 16),
    SIZED(REAL, REAL, IEEE, 4),
    SIZED(DOUBLE_PRECISION, REAL, IEEE, 8),
    SIZED(REAL2, REAL, IEEE, 2),
    SIZED(REAL4, REAL, IEEE, 4),
    SIZED(REAL8, REAL, IEEE, 8),
    SIZED(REAL16, REAL, IEEE, 16),
    {MPIX_C_FLOAT16, "MPIX_C_FLOAT16", KN_REAL, KN_IEEE, 2, 2},
    {MPIX_BFLOAT16, "MPIX_BFLOAT16", KN_REAL, KN_BFLOAT, 2, 2},

    SIZED(C_FLOAT_COMPLEX, COMPLEX, IEEE, 8),
    SIZED(C_DOUBLE_COMPLEX, COMPLEX, IEEE, 16),
    SIZED(C_LONG_DOUBLE_COMPLEX, COMPLEX, LONG_DOUBLE, 32),
    SIZED(CXX_FLOAT_COMPLEX, COMPLEX, IEEE, 8),
    SIZED(CXX_DOUBLE_COMPLEX, COMPLEX, IEEE, 16),
    SIZED(CXX_LONG_DOUBLE_COMPLEX, COMPLEX, LONG_DOUBLE, 32),
    SIZED(COMPLEX, COMPLEX, IEEE, 8),
    SIZED(DOUBLE_COMPLEX, COMPLEX, IEEE, 16),
    SIZED(COMPLEX4, COMPLEX, IEEE, 4),
    SIZED(COMPLEX8, COMPLEX, IEEE, 8),
    SIZED(COMPLEX16, COMPLEX, IEEE, 16),
    SIZED(COMPLEX32, COMPLEX, IEEE, 32),
};

_Static_assert(sizeof(long double) == 16, "the table gives long double 16 bytes");

#define PAIR(name, value, index)                                                                   \
    {                                                                                              \
        MPI_##name, "MPI_" #name, MPI_##value, MPI_##index                                         \
    }

static const struct pair_row {
    MPI_Datatype handle;
    const char *name;
    MPI_Datatype value, index;
} pair_rows[] = {
    PAIR(FLOAT_INT, FLOAT, INT),      PAIR(DOUBLE_INT, DOUBLE, INT),
    PAIR(LONG_INT, LONG, INT),        PAIR(2INT, INT, INT),
    PAIR(SHORT_INT, SHORT, INT),      PAIR(LONG_DOUBLE_INT, LONG_DOUBLE, INT),
    PAIR(2REAL, REAL, REAL),          PAIR(2DOUBLE_PRECISION, DOUBLE_PRECISION, DOUBLE_PRECISION),
    PAIR(2INTEGER, INTEGER, INTEGER), {WIDE_2INTEGER, "MPI_2INTEGER", WIDE_INTEGER, WIDE_INTEGER},
};

static struct kn_type scalars[KN_LENGTH(scalar_rows)], pairs[KN_LENGTH(pair_rows)];
static struct kn_part pair_parts[KN_LENGTH(pair_rows)][2];

static void predefine(struct kn_type *type, MPI_Datatype handle, const char *name)
{
    type->object.kind = KN_TYPE;
    type->object.default_name = name;
    type->permanent = true;
    kn_object_predefine(&type->object, handle);
}

void kn_type_make_scalar(struct kn_type *type, MPI_Count size, int alignment)
{
    type->size = type->extent = type->true_extent = size;
    type->alignment = alignment;
    type->scalars = 1;
    type->basic = type;
    kn_type_compile(type);
}

/* Lays out `pair` as a C struct of the two, in the room that `parts` gives. */
static void make_pair(struct kn_type *pair, struct kn_part parts[2], struct kn_type *value,
                      struct kn_type *index)
{
    parts[0] = (struct kn_part){0, 1, value};
    parts[1] = (struct kn_part){KN_ROUND_UP(value->size, index->alignment), 1, index};
    pair->shape = (struct kn_shape){.repeats = 1, .part_count = 2, .parts = parts};
    kn_type_measure(pair);
    pair->family = KN_PAIR;
    pair->basic = pair;
    kn_type_compile(pair);
}

KN_AT_LOAD void predefine_all(void)
{
    for (size_t i = 0; i < KN_LENGTH(scalars); i++) {
        const struct scalar_row *row = &scalar_rows[i];
        struct kn_type *type = &scalars[i];
        kn_type_make_scalar(type, row->size, row->family == KN_COMPLEX ? row->size / 2 : row->size);
        type->external32_size = row->external32_size;
        type->family = row->family;
        type->format = row->format;
        predefine(type, row->handle, row->name);
    }
    for (size_t i = 0; i < KN_LENGTH(pairs); i++) {
        const struct pair_row *row = &pair_rows[i];
        make_pair(&pairs[i], pair_parts[i], kn_type_named(row->value), kn_type_named(row->index));
        predefine(&pairs[i], row->handle, row->name);
    }
    /* Of two synonyms, these are the names that the standard lists first. */
    kn_type_named(MPI_LONG_LONG)->object.default_name = "MPI_LONG_LONG_INT";
    kn_type_named(MPI_C_FLOAT_COMPLEX)->object.default_name = "MPI_C_COMPLEX";
}

int kn_type_get_value_index(struct kn_type *value_type, struct kn_type *index_type,
                            struct kn_type **pair_type)
{
    *pair_type = NULL;
    for (size_t i = 0; i < KN_LENGTH(pairs); i++)
        if (pair_parts[i][0].type == value_type && pair_parts[i][1].type == index_type)
            *pair_type = &pairs[i];
    return MPI_SUCCESS;
}
