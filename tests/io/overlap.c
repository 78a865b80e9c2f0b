/*
 * Usage: overlap [write|read|split|independent|shared|converted]
 *
 * The last rank starts its part of a file access, and then makes no MPI call until the others have
 * finished theirs, or its own data has moved. So the job only ends if accesses advance outside MPI.
 */
#include <pthread.h>

#include "io/files.h"
#include "io/flag_files.h"

/* The ranks' words alternate in the file, over several chunks for each aggregator. */
enum { WORDS = 200000 };
static int words[WORDS];

static bool is_absent(void)
{
    return world_rank() == world_size() - 1;
}

static MPI_File open_interleaved(const char *datarep)
{
    MPI_File file = open_file(MPI_COMM_WORLD, "data", NEW_FILE,
                              INFO("romio_cb_read", "enable", "cb_buffer_size", "65536"));
    set_view(file, world_rank() * sizeof(int), MPI_INT, spaced(1, world_size(), MPI_INT), datarep);
    for (int i = 0; i < WORDS; i++)
        words[i] = i * world_size() + world_rank();
    return file;
}

static void write_and_forget(MPI_File file)
{
    MPI_File_write_at_all(file, 0, words, WORDS, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    memset(words, 0, sizeof words);
}

static void check_read(const MPI_Status *status)
{
    CHECK_EQUAL(count_of(status, MPI_INT), WORDS);
    const int rank = world_rank(), size = world_size();
    for (int i = 0; i < WORDS; i++)
        CHECK_EQUAL(words[i], i * size + rank);
}

static void check_written(MPI_File file)
{
    MPI_File_sync(file);
    const int count = WORDS * world_size();
    int *all = calloc(count, sizeof *all);
    CHECK_EQUAL(read_plainly("data", all, count * sizeof *all), count * sizeof *all);
    for (int i = 0; i < count; i++)
        CHECK_EQUAL(all[i], i);
    free(all);
}

/* The absent rank leaves the first of these only when rank 0 has called the second. */
static void before_completing(void)
{
    if (is_absent())
        await_flag("finished");
}

static void after_completing(void)
{
    if (world_rank() == 0)
        raise_flag("finished");
}

static void wait_in_turn(MPI_Request *request, MPI_Status *status)
{
    before_completing();
    MPI_Wait(request, status);
    after_completing();
}

static void collective_write(MPI_File file)
{
    MPI_Request request;
    MPI_File_iwrite_all(file, words, WORDS, MPI_INT, &request);
    wait_in_turn(&request, MPI_STATUS_IGNORE);
    check_written(file);
}

static void collective_read(MPI_File file)
{
    write_and_forget(file);
    MPI_Request request;
    MPI_Status status;
    MPI_File_iread_all(file, words, WORDS, MPI_INT, &request);
    wait_in_turn(&request, &status);
    check_read(&status);
}

static void split_write(MPI_File file)
{
    MPI_File_write_all_begin(file, words, WORDS, MPI_INT);
    before_completing();
    MPI_File_write_all_end(file, words, MPI_STATUS_IGNORE);
    after_completing();
    check_written(file);
}

/* The ranks find together that buffering does not pay, and then each writes for itself. */
static void independent_write(MPI_File file)
{
    const int size = world_size(), rank = world_rank();
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    for (int i = 0; i < WORDS; i++)
        words[i] = rank * WORDS + i;
    MPI_Request request;
    MPI_File_iwrite_at_all(file, (MPI_Offset)rank * WORDS, words, WORDS, MPI_INT, &request);
    while (read_plainly("data", &(char){0}, 0) < (long)sizeof words * size)
        usleep(1000);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_written(file);
}

/* Here rank 0, which keeps the pointer, is the absent one. */
static void shared_pointer(MPI_File file)
{
    enum { STEPS = 200 };
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    if (world_rank() == 0)
        await_flag("finished");
    if (world_rank() == world_size() - 1) {
        for (int i = 0; i < STEPS; i++)
            MPI_File_write_shared(file, &i, 1, MPI_INT, MPI_STATUS_IGNORE);
        raise_flag("finished");
    }
    MPI_File_sync(file);
    CHECK_EQUAL(read_plainly("data", words, sizeof words), STEPS * sizeof(int));
    for (int i = 0; i < STEPS; i++)
        CHECK_EQUAL(words[i], i);
}

static pthread_t main_thread;
static int conversions;

static int copy_back(void *buffer, MPI_Datatype type, int count, void *stored, MPI_Offset position,
                     void *state)
{
    CHECK(pthread_equal(pthread_self(), main_thread));
    conversions++;
    memcpy((int *)buffer + position, stored, count * sizeof(int));
    return MPI_SUCCESS;
}

static int extent_of(MPI_Datatype type, MPI_Aint *extent, void *state)
{
    *extent = sizeof(int);
    return MPI_SUCCESS;
}

/* The absent rank serves its chunks, but its own data is converted only once it is back. */
static void converted_read(MPI_File file)
{
    write_and_forget(file);
    MPI_Request request;
    MPI_Status status;
    MPI_File_iread_all(file, words, WORDS, MPI_INT, &request);
    if (is_absent()) {
        await_flag("finished");
        usleep(50000);
        CHECK_EQUAL(conversions, 0);
    }
    wait_in_turn(&request, &status);
    CHECK_EQUAL(conversions, 1);
    check_read(&status);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name, *datarep;
        void (*run)(MPI_File file);
    } cases[] = {
        {"write", "native", collective_write}, {"read", "native", collective_read},
        {"split", "native", split_write},      {"independent", "native", independent_write},
        {"shared", "native", shared_pointer},  {"converted", "copied", converted_read},
    };
    MPI_Init(&argc, &argv);
    CHECK(world_size() > 1);
    main_thread = pthread_self();
    MPI_Register_datarep("copied", copy_back, MPI_CONVERSION_FN_NULL, extent_of, NULL);
    int ran = 0;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        if (argc > 1 && strcmp(argv[1], cases[i].name) != 0)
            continue;
        MPI_File file = open_interleaved(cases[i].datarep);
        cases[i].run(file);
        MPI_File_close(&file);
        if (world_rank() == 0)
            unlink("finished");
        ran++;
    }
    CHECK(ran);
    MPI_Finalize();
}
