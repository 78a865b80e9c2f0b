/* nested deep|doubling [LEVELS]: on two ranks, and a thread with a small stack, uses datatypes that
 * are nested very deeply, or whose type map doubles at each level. */
#include <limits.h>
#include <pthread.h>

#include "io/files.h"

/* A slot's padding keeps neighbours from merging into one run. */
enum { SLOT = 8, UNTOUCHED = 0x7e, STACK_BYTES = 64 << 10 };

static int rank, levels = 20000;

/* Frees `type` and makes it a struct of it and `other`, in either order. */
static void wrap(MPI_Datatype *type, MPI_Aint place, MPI_Datatype other, MPI_Aint other_place,
                 bool other_first)
{
    MPI_Datatype inner = *type, types[2];
    MPI_Aint places[2];
    types[other_first] = inner, places[other_first] = place;
    types[!other_first] = other, places[!other_first] = other_place;
    MPI_Type_create_struct(2, (int[]){1, 1}, places, types, type);
    MPI_Type_free(&inner);
}

static int size_of_slot(int slot)
{
    return slot % 3 ? 4 : 2;
}

static MPI_Datatype type_of_slot(int slot)
{
    return slot % 3 ? MPI_INT : MPI_SHORT;
}

/* The slots 0 to `levels` in order. Each level adds one, before or after the others. */
static MPI_Datatype deep_type(void)
{
    int low = levels / 2, high = low;
    MPI_Datatype type;
    MPI_Type_create_hindexed_block(1, 1, (MPI_Aint[]){(MPI_Aint)low * SLOT}, type_of_slot(low),
                                   &type);
    for (int level = 0; level < levels; level++) {
        int slot = level % 2 ? --low : ++high;
        wrap(&type, 0, type_of_slot(slot), (MPI_Aint)slot * SLOT, level % 2);
    }
    MPI_Type_commit(&type);
    return type;
}

struct buffers {
    int span, bytes;
    /* In memory, packed, and in external32; and room for any of them. */
    char *spread, *packed, *external, *scratch;
};

static struct buffers make_buffers(void)
{
    int span = (levels + 1) * SLOT;
    struct buffers all = {span, 0, malloc(span), malloc(span), malloc(span), malloc(span)};
    memset(all.spread, UNTOUCHED, span);
    uint64_t seed = 5;
    for (int slot = 0; slot <= levels; all.bytes += size_of_slot(slot++))
        for (int i = 0, size = size_of_slot(slot); i < size; i++)
            all.spread[slot * SLOT + i] = all.packed[all.bytes + i] =
                all.external[all.bytes + size - 1 - i] = (char)random_below(&seed, 100);
    return all;
}

static char *cleared(const struct buffers *all)
{
    return memset(all->scratch, UNTOUCHED, all->span);
}

#define CHECK_HOLDS(all, form, length) CHECK(memcmp((all)->scratch, (all)->form, length) == 0)

static void packs(MPI_Datatype type, const struct buffers *all)
{
    MPI_Pack(all->spread, 1, type, cleared(all), all->bytes, &(int){0}, MPI_COMM_SELF);
    CHECK_HOLDS(all, packed, all->bytes);
    MPI_Unpack(all->packed, all->bytes, &(int){0}, cleared(all), 1, type, MPI_COMM_SELF);
    CHECK_HOLDS(all, spread, all->span);
    MPI_Pack_external("external32", all->spread, 1, type, cleared(all), all->bytes, &(MPI_Aint){0});
    CHECK_HOLDS(all, external, all->bytes);
    MPI_Unpack_external("external32", all->external, all->bytes, &(MPI_Aint){0}, cleared(all), 1,
                        type);
    CHECK_HOLDS(all, spread, all->span);
}

static void travels(MPI_Datatype type, const struct buffers *all)
{
    MPI_Status status;
    MPI_Sendrecv(all->spread, 1, type, !rank, 0, cleared(all), 1, type, !rank, 0, MPI_COMM_WORLD,
                 &status);
    CHECK_HOLDS(all, spread, all->span);
    MPI_Bcast(rank ? cleared(all) : all->spread, 1, type, 0, MPI_COMM_WORLD);
    CHECK_HOLDS(all, spread, all->span);

    /* That many end in the innermost type. */
    int scalars = levels / 2, bytes = 0, counted;
    for (int slot = 0; slot < scalars; slot++)
        bytes += size_of_slot(slot);
    MPI_Status_set_elements(&status, type, scalars);
    MPI_Get_elements(&status, type, &counted);
    CHECK(counted == scalars && count_of(&status, MPI_BYTE) == bytes);

    MPI_Win window;
    MPI_Win_create(cleared(all), all->span, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Put(all->spread, 1, type, !rank, 0, 1, type, window);
    MPI_Win_fence(0, window);
    CHECK_HOLDS(all, spread, all->span);
    MPI_Win_free(&window);
}

static void is_a_view(MPI_Datatype type, const struct buffers *all, const char *datarep)
{
    MPI_File file = open_file(MPI_COMM_WORLD, "deep", NEW_FILE, INFO("romio_cb_write", "enable"));
    MPI_File_set_view(file, (MPI_Offset)rank * all->span, MPI_BYTE, type, datarep, MPI_INFO_NULL);
    MPI_File_write_at_all(file, 0, all->spread, 1, type, MPI_STATUS_IGNORE);
    MPI_File_read_at(file, 0, cleared(all), 1, type, MPI_STATUS_IGNORE);
    CHECK_HOLDS(all, spread, all->span);
    read_plainly("deep", cleared(all), all->span);
    const char *expected = strcmp(datarep, "native") == 0 ? all->packed : all->external;
    for (int slot = 0; rank == 0 && slot <= levels; expected += size_of_slot(slot++))
        CHECK(memcmp(all->scratch + slot * SLOT, expected, size_of_slot(slot)) == 0);
    MPI_File_close(&file);
}

/* Frees the type. */
static void decodes(MPI_Datatype type)
{
    for (int level = levels - 1; level >= levels / 2; level--) {
        MPI_Datatype types[2];
        MPI_Type_get_contents(type, 3, 2, 2, (int[3]){0}, (MPI_Aint[2]){0}, types);
        CHECK(types[!(level % 2)] == MPI_INT || types[!(level % 2)] == MPI_SHORT);
        MPI_Type_free(&type);
        type = types[level % 2];
    }
    MPI_Type_free(&type);
}

static void *deep(void *unused)
{
    MPI_Datatype type = deep_type();
    struct buffers all = make_buffers();
    packs(type, &all);
    travels(type, &all);
    is_a_view(type, &all, "native");
    is_a_view(type, &all, "external32");
    decodes(type);
    free(all.spread);
    free(all.packed);
    free(all.external);
    free(all.scratch);
    return NULL;
}

/* A short and an int, 2^50 times. At each level the copy lies `step` times the extent further. */
static MPI_Datatype doubling_type(int step)
{
    MPI_Datatype type, copy;
    MPI_Type_dup(MPI_SHORT, &type);
    wrap(&type, 0, MPI_INT, (MPI_Aint)step * 4, false);
    for (int level = 0; level < 50; level++) {
        MPI_Type_dup(type, &copy);
        wrap(&type, 0, copy, (MPI_Aint)step * SLOT << level, false);
        MPI_Type_free(&copy);
    }
    MPI_Type_commit(&type);
    return type;
}

static void *doubling(void *unused)
{
    MPI_Datatype apart = doubling_type(1), overlapping = doubling_type(0);
    MPI_Count size;
    MPI_Type_size_c(apart, &size);
    CHECK_EQUAL(size, 6LL << 50);

    MPI_File file = open_file(MPI_COMM_WORLD, "doubling", NEW_FILE, MPI_INFO_NULL);
    MPI_File_set_view(file, 0, MPI_BYTE, apart, "external32", MPI_INFO_NULL);
    MPI_Offset place;
    MPI_File_get_byte_offset(file, size - 1, &place);
    CHECK_EQUAL(place, (8LL << 50) - 1);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_File_set_view(file, 0, MPI_BYTE, overlapping, "native", MPI_INFO_NULL),
                MPI_ERR_IO, "overlaps itself");
    wrap(&apart, 0, MPI_INT, 0, false);
    MPI_Type_commit(&apart);
    CHECK_ERROR(MPI_File_set_view(file, 0, MPI_BYTE, apart, "native", MPI_INFO_NULL), MPI_ERR_IO,
                "must not decrease");
    MPI_File_close(&file);

    /* None of the doubled type is data, but all of it is sent to the target. */
    MPI_Datatype target;
    MPI_Type_create_struct(3, (int[]){1, 0, 1}, (MPI_Aint[]){0, 0, 8},
                           (MPI_Datatype[]){MPI_INT, apart, MPI_INT}, &target);
    MPI_Type_commit(&target);
    int words[3] = {0};
    MPI_Win window;
    MPI_Win_create(words, sizeof words, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Put((int[]){7, 9}, 2, MPI_INT, !rank, 0, 1, target, window);
    MPI_Win_fence(0, window);
    CHECK(words[0] == 7 && words[1] == 0 && words[2] == 9);
    MPI_Win_free(&window);
    MPI_Type_free(&target);
    MPI_Type_free(&overlapping);
    MPI_Type_free(&apart);
    return NULL;
}

int main(int argc, char **argv)
{
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &(int){0});
    rank = world_rank();
    if (argc > 2)
        levels = atoi(argv[2]);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    /* Some processors need more for any thread. */
    CHECK(pthread_attr_setstacksize(&attributes, STACK_BYTES) == 0 ||
          pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN) == 0);
    pthread_t thread;
    CHECK(!pthread_create(&thread, &attributes, strcmp(argv[1], "deep") ? doubling : deep, NULL));
    pthread_join(thread, NULL);
    MPI_Finalize();
}
