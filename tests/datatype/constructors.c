/* What random types do not reach: large-count decoding, unnamed types, lifetimes, and mistakes. */
#include <complex.h>
#include <limits.h>

#include "datatype/model.h"

static void check_layout(MPI_Datatype type, MPI_Count size, MPI_Count lb, MPI_Count extent)
{
    MPI_Count actual_size, actual_lb, actual_extent;
    MPI_Type_size_c(type, &actual_size);
    MPI_Type_get_extent_c(type, &actual_lb, &actual_extent);
    CHECK_EQUAL(actual_size, size);
    CHECK_EQUAL(actual_lb, lb);
    CHECK_EQUAL(actual_extent, extent);
}

#define PLAIN(name, c) check_layout(name, sizeof(c), 0, sizeof(c))
#define PAIR(name, c)                                                                              \
    check_layout(name, sizeof(c) + sizeof(int), 0, sizeof(struct {                                 \
                     c value;                                                                      \
                     int index;                                                                    \
                 }))

static void named_types_match_c(void)
{
    PLAIN(MPI_WCHAR, wchar_t);
    PLAIN(MPI_LONG, long);
    PLAIN(MPI_LONG_DOUBLE, long double);
    PLAIN(MPI_C_BOOL, bool);
    PLAIN(MPI_C_LONG_DOUBLE_COMPLEX, long double complex);
    PLAIN(MPI_OFFSET, MPI_Offset);
    PAIR(MPI_FLOAT_INT, float);
    PAIR(MPI_DOUBLE_INT, double);
    PAIR(MPI_LONG_INT, long);
    PAIR(MPI_2INT, int);
    PAIR(MPI_SHORT_INT, short);
    PAIR(MPI_LONG_DOUBLE_INT, long double);
}

static void misplaced_members_keep_their_padding(void)
{
    MPI_Datatype type;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 1},
                           (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE_INT}, &type);
    check_layout(type, 13, 0, 24);
    MPI_Type_free(&type);
}

/* Frees the type. Its one old type is MPI_INT. */
static void check_large_contents(MPI_Datatype type, int combiner, const char *expected)
{
    MPI_Count lengths[4], counts[16];
    int actual_combiner, integers[16], unused;
    MPI_Aint addresses[1];
    MPI_Datatype old;
    MPI_Type_get_envelope_c(type, &lengths[0], &lengths[1], &lengths[2], &lengths[3],
                            &actual_combiner);
    CHECK(actual_combiner == combiner && lengths[1] == 0 && lengths[3] == 1);
    MPI_Type_get_contents_c(type, 16, 1, 16, 1, integers, addresses, counts, &old);
    char text[256], *end = text;
    for (int i = 0; i < lengths[0]; i++)
        end += sprintf(end, "%d ", integers[i]);
    end = stpcpy(end, "|");
    for (int i = 0; i < lengths[2]; i++)
        end += sprintf(end, " %lld", (long long)counts[i]);
    CHECK_THAT(strcmp(text, expected) == 0 && old == MPI_INT, "contents are %s", text);
    CHECK_ERROR(MPI_Type_get_envelope(type, &unused, &unused, &unused, &unused), MPI_ERR_TYPE,
                "_c form");
    MPI_Type_free(&type);
}

static void large_constructors_decode(void)
{
    const MPI_Count big = 5000000000, lengths[] = {big, 2}, places[] = {7, 2 * big};
    MPI_Datatype type;
    MPI_Type_contiguous_c(big, MPI_INT, &type);
    check_layout(type, 4 * big, 0, 4 * big);
    int size;
    MPI_Type_size(type, &size);
    CHECK_EQUAL(size, MPI_UNDEFINED);
    check_large_contents(type, MPI_COMBINER_CONTIGUOUS, "| 5000000000");
    MPI_Type_vector_c(big, 2, -3, MPI_INT, &type);
    check_layout(type, 8 * big, -12 * (big - 1), 12 * (big - 1) + 8);
    check_large_contents(type, MPI_COMBINER_VECTOR, "| 5000000000 2 -3");
    MPI_Type_create_hvector_c(2, 3, big, MPI_INT, &type);
    check_large_contents(type, MPI_COMBINER_HVECTOR, "| 2 3 5000000000");
    MPI_Type_indexed_c(2, lengths, places, MPI_INT, &type);
    check_layout(type, 4 * big + 8, 28, 8 * big - 20);
    check_large_contents(type, MPI_COMBINER_INDEXED, "| 2 5000000000 2 7 10000000000");
    MPI_Type_create_hindexed_c(2, lengths, places, MPI_INT, &type);
    check_large_contents(type, MPI_COMBINER_HINDEXED, "| 2 5000000000 2 7 10000000000");
    MPI_Type_create_indexed_block_c(2, 3, places, MPI_INT, &type);
    check_large_contents(type, MPI_COMBINER_INDEXED_BLOCK, "| 2 3 7 10000000000");
    MPI_Type_create_hindexed_block_c(2, 3, places, MPI_INT, &type);
    check_large_contents(type, MPI_COMBINER_HINDEXED_BLOCK, "| 2 3 7 10000000000");
    MPI_Type_create_struct_c(1, lengths, places, (MPI_Datatype[]){MPI_INT}, &type);
    check_large_contents(type, MPI_COMBINER_STRUCT, "| 1 5000000000 7");
    MPI_Type_create_resized_c(MPI_INT, -big, big, &type);
    check_large_contents(type, MPI_COMBINER_RESIZED, "| -5000000000 5000000000");

    char expected[64];
    MPI_Type_create_subarray_c(1, places + 1, lengths, places, MPI_ORDER_C, MPI_INT, &type);
    check_layout(type, 4 * big, 0, 8 * big);
    sprintf(expected, "1 %d | 10000000000 5000000000 7", MPI_ORDER_C);
    check_large_contents(type, MPI_COMBINER_SUBARRAY, expected);
    MPI_Type_create_darray_c(2, 1, 1, lengths, (int[]){MPI_DISTRIBUTE_CYCLIC}, (int[]){5},
                             (int[]){2}, MPI_ORDER_C, MPI_INT, &type);
    check_layout(type, 2 * big, 0, 4 * big);
    sprintf(expected, "2 1 1 %d 5 2 %d | 5000000000", MPI_DISTRIBUTE_CYCLIC, MPI_ORDER_C);
    check_large_contents(type, MPI_COMBINER_DARRAY, expected);
}

static void types_by_their_properties(void)
{
    MPI_Datatype type, again;
    MPI_Type_create_f90_real(10, MPI_UNDEFINED, &type);
    MPI_Type_create_f90_real(10, MPI_UNDEFINED, &again);
    CHECK(type == again);
    check_layout(type, 8, 0, 8);
    int integers[2];
    MPI_Type_get_contents(type, 2, 0, 0, integers, NULL, NULL);
    CHECK(integers[0] == 10 && integers[1] == MPI_UNDEFINED);
    CHECK_ERROR(MPI_Type_free(&type), MPI_ERR_TYPE, "predefined");
    MPI_Type_create_f90_complex(6, 30, &type);
    check_layout(type, 8, 0, 8);
    MPI_Type_create_f90_integer(10, &type);
    check_layout(type, 8, 0, 8);
    CHECK_ERROR(MPI_Type_create_f90_integer(39, &type), MPI_ERR_ARG, "r is 39");

    MPI_Type_match_size(MPI_TYPECLASS_COMPLEX, 16, &type);
    CHECK(type == MPI_COMPLEX16);
    MPI_Type_match_size(MPI_TYPECLASS_REAL, 2, &type);
    CHECK(type == MPI_REAL2);
    MPI_Type_create_f90_real(1, MPI_UNDEFINED, &type);
    check_layout(type, 4, 0, 4);
    CHECK_ERROR(MPI_Type_match_size(MPI_TYPECLASS_REAL, 3, &type), MPI_ERR_ARG, "size is 3");

    MPI_Type_get_value_index(MPI_DOUBLE, MPI_INT, &type);
    CHECK(type == MPI_DOUBLE_INT);
    MPI_Type_get_value_index(MPI_INT, MPI_FLOAT, &type);
    CHECK(type == MPI_DATATYPE_NULL);
}

static void freed_types_live_on(void)
{
    int from[5] = {1, 2, 3, 4, 5}, to[5] = {0};
    MPI_Datatype odd, copy;
    MPI_Type_vector(3, 1, 2, MPI_INT, &odd);
    MPI_Type_commit(&odd);
    MPI_Type_dup(odd, &copy);
    MPI_Type_free(&odd);
    CHECK(odd == MPI_DATATYPE_NULL);
    MPI_Request request;
    MPI_Irecv(to, 1, copy, 0, 0, MPI_COMM_SELF, &request);
    MPI_Type_free(&copy);
    MPI_Send(from, 3, MPI_INT, 0, 0, MPI_COMM_SELF);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(memcmp(to, (int[]){1, 0, 2, 0, 3}, sizeof to) == 0);
}

static void absolute_addresses(void)
{
    static int far = 7;
    int near = 8, packed[2], position = 0;
    MPI_Aint addresses[2];
    MPI_Get_address(&far, &addresses[0]);
    MPI_Get_address(&near, &addresses[1]);
    CHECK_EQUAL(MPI_Aint_add(addresses[0], MPI_Aint_diff(addresses[1], addresses[0])),
                addresses[1]);
    MPI_Datatype type;
    MPI_Type_create_hindexed_block(2, 1, addresses, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Pack(MPI_BOTTOM, 1, type, packed, sizeof packed, &position, MPI_COMM_SELF);
    CHECK(packed[0] == 7 && packed[1] == 8);
    MPI_Type_free(&type);
}

static void check_external(MPI_Datatype type, const void *value, const char *hex)
{
    unsigned char packed[32], back[32] = {0}, again[32];
    MPI_Aint size, position = 0;
    MPI_Pack_external_size("external32", 1, type, &size);
    CHECK_EQUAL(MPI_Pack_external("external32", value, 1, type, packed, size, &position), 0);
    char text[65];
    for (int i = 0; i < size; i++)
        sprintf(text + 2 * i, "%02x", packed[i]);
    CHECK_THAT(strcmp(text, hex) == 0, "packed %s, not %s", text, hex);
    position = 0;
    MPI_Unpack_external("external32", packed, size, &position, back, 1, type);
    position = 0;
    CHECK_EQUAL(MPI_Pack_external("external32", back, 1, type, again, size, &position), 0);
    CHECK(memcmp(packed, again, size) == 0);
}

static void external32_sizes_and_formats(void)
{
    check_external(MPI_LONG, &(long){-2}, "fffffffe");
    check_external(MPI_UNSIGNED_LONG, &(unsigned long){0xfedcba98}, "fedcba98");
    check_external(MPI_WCHAR, &(wchar_t){0xac01}, "ac01");
    check_external(MPI_C_BOOL, &(bool){true}, "01");
    check_external(MPI_AINT, &(MPI_Aint){0x0102030405}, "0000000102030405");
    check_external(MPI_DOUBLE, &(double){-1.5}, "bff8000000000000");
    check_external(MPI_LONG_DOUBLE, &(long double){1 + 0x1p-60L},
                   "3fff0000000000000010000000000000");
    check_external(MPI_C_FLOAT_COMPLEX, (float[]){1, -2}, "3f800000c0000000");
    struct {
        long value;
        int index;
    } pair = {-1, 3};
    check_external(MPI_LONG_INT, &pair, "ffffffff00000003");

    char packed[4];
    MPI_Aint position = 0;
    CHECK_ERROR(
        MPI_Pack_external("external32", &(long){1L << 31}, 1, MPI_LONG, packed, 4, &position),
        MPI_ERR_CONVERSION, "MPI_LONG");
    CHECK_ERROR(MPI_Pack_external_size("native", 1, MPI_INT, &position),
                MPI_ERR_UNSUPPORTED_DATAREP, "native");
}

static void mistakes_are_named(void)
{
    MPI_Datatype type = MPI_INT, huge;
    CHECK_ERROR(MPI_Type_free(&type), MPI_ERR_TYPE, "MPI_INT");
    CHECK_ERROR(MPI_Type_get_contents(MPI_INT, 0, 0, 0, NULL, NULL, NULL), MPI_ERR_TYPE, "MPI_INT");
    CHECK_ERROR(MPI_Type_contiguous(-1, MPI_INT, &type), MPI_ERR_COUNT, "count is -1");
    CHECK_ERROR(MPI_Type_vector(1, -2, 1, MPI_INT, &type), MPI_ERR_ARG, "blocklength is -2");
    CHECK_ERROR(MPI_Type_create_struct(1, (int[]){1}, (MPI_Aint[]){0},
                                       (MPI_Datatype[]){MPI_DATATYPE_NULL}, &type),
                MPI_ERR_TYPE, "array_of_types[0]");
    CHECK_ERROR(MPI_Type_create_subarray(1, (int[]){4}, (int[]){3}, (int[]){2}, MPI_ORDER_C,
                                         MPI_INT, &type),
                MPI_ERR_ARG, "reaches past");
    CHECK_ERROR(MPI_Type_create_darray(2, 0, 1, (int[]){9}, (int[]){MPI_DISTRIBUTE_BLOCK},
                                       (int[]){4}, (int[]){2}, MPI_ORDER_C, MPI_INT, &type),
                MPI_ERR_ARG, "do not cover");
    MPI_Type_contiguous_c(1LL << 60, MPI_INT, &huge);
    CHECK_ERROR(MPI_Type_contiguous(2, huge, &type), MPI_ERR_VALUE_TOO_LARGE, "size");
    CHECK_ERROR(MPI_Type_vector_c(3, 1, 1LL << 60, MPI_INT, &type), MPI_ERR_VALUE_TOO_LARGE,
                "bounds");

    int data[2] = {1, 2}, packed[2] = {0}, position = 1;
    CHECK_ERROR(MPI_Pack(data, 1, huge, packed, 8, &position, MPI_COMM_SELF), MPI_ERR_TYPE,
                "not committed");
    CHECK_ERROR(MPI_Pack(data, 2, MPI_INT, packed, 8, &position, MPI_COMM_SELF), MPI_ERR_TRUNCATE,
                "outsize is 8");
    CHECK_ERROR(MPI_Unpack(packed, 8, &position, data, 2, MPI_INT, MPI_COMM_SELF), MPI_ERR_TRUNCATE,
                "insize is 8");
    CHECK(position == 1 && packed[0] == 0 && data[0] == 1);
    MPI_Type_free(&huge);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    named_types_match_c();
    misplaced_members_keep_their_padding();
    large_constructors_decode();
    types_by_their_properties();
    freed_types_live_on();
    absolute_addresses();
    external32_sizes_and_formats();
    mistakes_are_named();
    MPI_Finalize();
}
