/* files CASE [SEED]: files whose members die. */
#include <fcntl.h>
#include <sys/resource.h>

#include "fault/fault.h"

#define CHECK_FAILS(call) CHECK_CLASS(call, MPIX_ERR_PROC_FAILED)
#define IGNORE MPI_STATUS_IGNORE

/* In ints. The ranks' runs take turns, and a round is several chunks of the collective buffer. */
enum { RUN = 64, RUNS = 100, COUNT = RUN * RUNS, MOST_ROUNDS = 8 };

static int rank;
static uint64_t seed;
static int values[COUNT];

static int open_file(MPI_Comm comm, const char *name, int mode, MPI_File *file)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "romio_cb_write", "enable");
    MPI_Info_set(info, "romio_cb_read", "enable");
    MPI_Info_set(info, "cb_buffer_size", "16384");
    MPI_Info_set(info, "koine_sync_on_close", "false");
    *file = MPI_FILE_NULL;
    const int rc = MPI_File_open(comm, name, MPI_MODE_CREATE | MPI_MODE_RDWR | mode, info, file);
    MPI_Info_free(&info);
    return rc;
}

static void close_failed(MPI_File *file)
{
    CHECK_FAILS(MPI_File_close(file));
    CHECK(*file == MPI_FILE_NULL);
}

/* Unlike a barrier, it does not fail if a rank dies right after it. */
static void meet(MPI_Comm comm)
{
    SUCCEEDS(MPIX_Comm_agree(comm, &(int){1}));
}

static int read_int(const char *name, off_t place)
{
    int value = 0, fd = open(name, O_RDONLY);
    CHECK(fd >= 0 && pread(fd, &value, sizeof value, place * (off_t)sizeof value) >= 0);
    close(fd);
    return value;
}

static void die_of_signal(int number)
{
    raise(SIGKILL);
}

/* Rank 0, which also keeps the shared pointer, dies within an atomic write. */
static void dead_holder(void)
{
    MPI_File file, scratch, split;
    CHECK_OK(open_file(WORLD, "data", 0, &file));
    CHECK_OK(open_file(WORLD, "scratch", MPI_MODE_DELETE_ON_CLOSE, &scratch));
    CHECK_OK(open_file(WORLD, "split", 0, &split));
    CHECK_OK(MPI_File_set_atomicity(file, true));
    if (rank != 0)
        CHECK_OK(MPI_File_write_at_all_begin(split, rank, values, 1, MPI_BYTE));
    meet(WORLD);
    if (rank == 0) {
        announce_death();
        signal(SIGXFSZ, die_of_signal);
        CHECK_EQUAL(setrlimit(RLIMIT_FSIZE, &(struct rlimit){sizeof values / 2, sizeof values / 2}),
                    0);
        MPI_File_write_at(file, 0, values, COUNT, MPI_INT, IGNORE);
        CHECK(false);
    }
    MPI_Offset size = 0;
    while (!size)
        CHECK_OK(MPI_File_get_size(file, &size));
    CHECK_OK(MPI_File_write_at(file, rank * (MPI_Offset)sizeof rank, &rank, 1, MPI_INT, IGNORE));

    CHECK_FAILS(MPI_File_sync(file));
    CHECK_FAILS(MPI_File_set_size(file, 0));
    CHECK_FAILS(MPI_File_write_shared(file, values, 1, MPI_INT, IGNORE));
    CHECK_FAILS(MPI_File_write_ordered(file, values, 1, MPI_INT, IGNORE));
    CHECK_FAILS(MPI_File_seek_shared(file, 0, MPI_SEEK_SET));
    CHECK_FAILS(MPI_File_set_info(file, MPI_INFO_NULL));
    CHECK_FAILS(MPI_File_read_all(scratch, values, 1, MPI_INT, IGNORE));
    int value = -1;
    CHECK_OK(MPI_File_read_at(file, rank * (MPI_Offset)sizeof rank, &value, 1, MPI_INT, IGNORE));
    CHECK_EQUAL(value, rank);
    /* Closing waits for nobody. */
    for (int turn = 1; turn < world_size(); turn++) {
        if (rank == turn) {
            close_failed(&file);
            close_failed(&scratch);
            close_failed(&split);
        }
        meet(WORLD);
    }
    for (int other = 1; other < world_size(); other++)
        CHECK_EQUAL(read_int("data", other), other);
    CHECK(access("scratch", F_OK) != 0);
}

/* Each int of the file is its own place plus one, or has not been written. */
static int place_of(MPI_Comm comm, int round, int i)
{
    return ((round * RUNS + i / RUN) * size_of(comm) + rank_in(comm)) * RUN + i % RUN;
}

static int interleave(MPI_File file, MPI_Comm comm)
{
    MPI_Datatype run, spaced;
    MPI_Type_contiguous(RUN, MPI_INT, &run);
    MPI_Type_create_resized(run, 0, (MPI_Aint)sizeof(int) * RUN * size_of(comm), &spaced);
    MPI_Type_commit(&spaced);
    const int rc = MPI_File_set_view(file, (MPI_Offset)sizeof(int) * RUN * rank_in(comm), MPI_INT,
                                     spaced, "native", MPI_INFO_NULL);
    MPI_Type_free(&run);
    MPI_Type_free(&spaced);
    return rc;
}

/* The nonblocking form has two accesses under way at once. */
static bool write_round(MPI_File file, int round, int form)
{
    const MPI_Offset offset = (MPI_Offset)round * COUNT;
    if (form == 0)
        return SUCCEEDS(MPI_File_write_at_all(file, offset, values, COUNT, MPI_INT, IGNORE));
    if (form == 1)
        return SUCCEEDS(MPI_File_write_at_all_begin(file, offset, values, COUNT, MPI_INT)
                            ?: MPI_File_write_at_all_end(file, values, IGNORE));
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    bool works = true;
    for (int half = 0; half < 2; half++)
        works &= SUCCEEDS(MPI_File_iwrite_at_all(file, offset + half * COUNT / 2,
                                                 values + half * COUNT / 2, COUNT / 2, MPI_INT,
                                                 &requests[half]));
    for (int half = 0; half < 2; half++)
        works &= SUCCEEDS(MPI_Wait(&requests[half], IGNORE));
    return works;
}

static void check_written(const char *name, MPI_Comm comm, int rounds)
{
    static int contents[MOST_ROUNDS * COUNT * 8];
    const int fd = open(name, O_RDONLY);
    const ssize_t count = fd < 0 ? 0 : read(fd, contents, sizeof contents) / (ssize_t)sizeof(int);
    for (int i = 0; i < count; i++)
        CHECK_THAT(contents[i] == i + 1 || !contents[i], "int %d is %d", i, contents[i]);
    for (int i = 0; i < rounds * COUNT; i++) {
        const int place = place_of(comm, i / COUNT, i % COUNT);
        CHECK_THAT(place < count && contents[place], "int %d was not written", place);
    }
    close(fd);
}

/* One file's life. It says whether all of that succeeded. */
static bool use_file(MPI_Comm comm, const char *name, int form, bool is_atomic)
{
    MPI_File file;
    if (!SUCCEEDS(open_file(comm, name, 0, &file)))
        return false;
    bool works = SUCCEEDS(interleave(file, comm) ?: MPI_File_set_atomicity(file, is_atomic));
    int written = 0;
    while (works && written < MOST_ROUNDS) {
        const int round = written;
        for (int i = 0; i < COUNT; i++)
            values[i] = place_of(comm, round, i) + 1;
        works = write_round(file, round, form);
        written += works;
        memset(values, -1, sizeof values);
        works = works && SUCCEEDS(MPI_File_sync(file)
                                      ?: MPI_File_read_at_all(file, (MPI_Offset)round * COUNT,
                                                              values, COUNT, MPI_INT, IGNORE));
        for (int i = 0; works && i < COUNT; i++)
            CHECK_EQUAL(values[i], place_of(comm, round, i) + 1);
        works = works && SUCCEEDS(MPI_File_get_position_shared(file, &(MPI_Offset){0})
                                      ?: MPI_File_read_ordered(file, values, 1, MPI_INT, IGNORE));
    }
    works &= SUCCEEDS(MPI_File_close(&file));
    CHECK(file == MPI_FILE_NULL);
    check_written(name, comm, written);
    return works;
}

/* While more than two ranks are left, one dies at a random time as all write files. */
static void random_deaths(void)
{
    uint64_t common = seed, own = seed * 8 + rank;
    MPI_Comm comm = WORLD;
    CHECK(world_size() <= 8);
    for (uint64_t turn = seed; size_of(comm) > 2; turn++) {
        if (rank_in(comm) == random_below(&common, size_of(comm)))
            die_within(&own, 20000);
        char name[40];
        int files = 0;
        do
            snprintf(name, sizeof name, "data-%d-%d", size_of(comm), files++);
        while (use_file(comm, name, (int)(turn % 3), turn % 4 == 3));
        revoke_and_shrink(&comm);
    }
    MPI_Comm_free(&comm);
}

/* Nobody dies. A rank revokes the communicator in place of opening a file, or just after that. */
static void revoked_parent(void)
{
    for (int round = 0; round < 2 * world_size(); round++) {
        MPI_Comm comm;
        MPI_File earlier, file = MPI_FILE_NULL;
        CHECK_OK(MPI_Comm_dup(WORLD, &comm));
        CHECK_OK(open_file(comm, "earlier", 0, &earlier));
        meet(comm);
        const bool revokes = rank == round / 2, stays_away = round % 2;
        if (!revokes || !stays_away)
            CHECK_CLASS(open_file(comm, "data", 0, &file),
                        stays_away ? MPIX_ERR_REVOKED : MPI_SUCCESS);
        if (revokes)
            CHECK_OK(MPIX_Comm_revoke(comm));
        if (!stays_away)
            CHECK_OK(MPI_File_close(&file));
        CHECK_OK(MPI_File_write_at_all(earlier, rank, values, 1, MPI_BYTE, IGNORE));
        CHECK_OK(MPI_File_close(&earlier));
        MPI_Comm_free(&comm);
    }
}

int main(int argc, char **argv)
{
    rank = start_tolerant(MPI_THREAD_SINGLE);
    seed = argc > 2 ? strtoull(argv[2], NULL, 10) : 0;
    RUN_NAMED(argv[1], CASE(dead_holder), CASE(random_deaths), CASE(revoked_parent));
    return end_tolerant();
}
