/* What the ranks of an open file share: its size, its pointer, its order and its errors. */
#include "io/files.h"

static const char name[] = "shared.dat";
static int rank, size;

static MPI_Offset shared_position(MPI_File file)
{
    MPI_Offset position;
    MPI_File_get_position_shared(file, &position);
    return position;
}

static void shared_pointer_gives_each_record_once(void)
{
    enum { EACH = 6 };
    MPI_File file = open_file(MPI_COMM_WORLD, name, NEW_FILE, MPI_INFO_NULL);
    set_view(file, 12, MPI_INT, spaced(2, 3, MPI_INT), "native");
    MPI_Request request;
    for (int record = rank * EACH; record < (rank + 1) * EACH; record += 2) {
        MPI_File_write_shared(file, &record, 1, MPI_INT, MPI_STATUS_IGNORE);
        int next = record + 1;
        MPI_File_iwrite_shared(file, &next, 1, MPI_INT, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_EQUAL(shared_position(file), EACH * size);
    MPI_File_seek_shared(file, -EACH * size, MPI_SEEK_END);

    int *seen = calloc(EACH * size, sizeof(int)), record;
    for (MPI_Status status;; seen[record]++) {
        if (rank % 2) {
            MPI_File_read_shared(file, &record, 1, MPI_INT, &status);
        } else {
            MPI_File_iread_shared(file, &record, 1, MPI_INT, &request);
            MPI_Wait(&request, &status);
        }
        if (!count_of(&status, MPI_INT))
            break;
    }
    MPI_Allreduce(MPI_IN_PLACE, seen, EACH * size, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < EACH * size; i++)
        CHECK_EQUAL(seen[i], 1);
    free(seen);
    MPI_File_close(&file);
}

/* Rank r has r % 3 letters. */
static void ordered_access_follows_the_ranks(void)
{
    char mine[2] = {(char)('a' + rank), (char)('A' + rank)}, expected[128], actual[128];
    int total = 0;
    for (int i = 0; i < 2 * size; i++)
        total +=
            sprintf(expected + total, "%c%c", 'a' + i % size, 'A' + i % size) - 2 + i % size % 3;
    MPI_File file =
        open_file(MPI_COMM_WORLD, name, MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL,
                  INFO("romio_cb_write", "enable"));
    MPI_File_write_ordered(file, mine, rank % 3, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_CHAR, MPI_CHAR, "native", MPI_INFO_NULL);
    MPI_File_write_ordered_begin(file, mine, rank % 3, MPI_CHAR);
    MPI_File_write_ordered_end(file, mine, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    CHECK(read_plainly(name, actual, sizeof actual) == total && !memcmp(actual, expected, total));

    file = open_file(MPI_COMM_WORLD, name,
                     MPI_MODE_RDONLY | MPI_MODE_APPEND | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL);
    MPI_Offset own;
    MPI_File_get_position(file, &own);
    CHECK(own == total && shared_position(file) == total);
    MPI_File_seek_shared(file, -total, MPI_SEEK_CUR);
    MPI_Status status;
    MPI_File_read_ordered(file, actual, rank % 3, MPI_CHAR, &status);
    MPI_File_read_ordered_begin(file, actual + 2, rank % 3, MPI_CHAR);
    MPI_File_read_ordered_end(file, actual + 2, &status);
    CHECK(!memcmp(actual, mine, rank % 3) && !memcmp(actual + 2, mine, rank % 3));
    CHECK(count_of(&status, MPI_CHAR) == rank % 3 && shared_position(file) == total);
    MPI_File_close(&file);
    CHECK(access(name, F_OK) != 0);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void size_is_the_same_everywhere(void)
{
    MPI_File file = open_file(MPI_COMM_WORLD, name, NEW_FILE, MPI_INFO_NULL);
    const MPI_Offset sizes[] = {5000, 10, 0}, reserved[] = {100, 70, 0}, results[] = {5000, 70, 0};
    for (int i = 0; i < 3; i++) {
        MPI_Offset actual;
        MPI_File_set_size(file, sizes[i]);
        MPI_File_preallocate(file, reserved[i]);
        MPI_File_get_size(file, &actual);
        CHECK_EQUAL(actual, results[i]);
    }
    MPI_File_close(&file);
}

/* Every rank writes the same runs, one call for each, while the others read them. */
static void atomic_accesses_do_not_mix(void)
{
    enum { RUNS = 40 };
    MPI_File file = open_file(MPI_COMM_WORLD, name, NEW_FILE,
                              INFO("romio_ds_write", "disable", "romio_ds_read", "disable"));
    set_view(file, 0, MPI_INT, spaced(1, 2, MPI_INT), "native");
    MPI_File_set_atomicity(file, true);
    int data[RUNS], flag;
    MPI_File_get_atomicity(file, &flag);
    CHECK(flag);
    for (int round = 0; round < 60 / size; round++) {
        for (int i = 0; i < RUNS; i++)
            data[i] = round * size + rank;
        MPI_File_write_at(file, 0, data, RUNS, MPI_INT, MPI_STATUS_IGNORE);
        MPI_File_read_at(file, 0, data, RUNS, MPI_INT, MPI_STATUS_IGNORE);
        CHECK(memcmp(data, data + 1, sizeof data - sizeof *data) == 0);
    }
    MPI_File_close(&file);
}

/* Rank 0 writes around the gaps that the others fill word by word: through opens of their own, or
 * without MPI. */
static void strided_writes_undo_no_other_write(void)
{
    enum { WORDS = 200 };
    MPI_File all = open_file(MPI_COMM_WORLD, name, NEW_FILE, MPI_INFO_NULL);
    MPI_File own = open_file(MPI_COMM_SELF, name, MPI_MODE_WRONLY, MPI_INFO_NULL);
    int *words = calloc(WORDS * size, sizeof(int));
    if (rank == 0)
        set_view(own, 0, MPI_INT, spaced(1, size, MPI_INT), "native");
    MPI_Barrier(MPI_COMM_WORLD);
    int plain = open(name, O_WRONLY);
    for (int i = 0; i < WORDS; i++) {
        off_t place = rank ? (off_t)((i * size + rank) * sizeof(int)) : 0;
        if (rank % 2)
            CHECK(pwrite(plain, &rank, sizeof rank, place) == sizeof rank);
        else
            MPI_File_write_at(own, place, rank ? &rank : words, rank ? 1 : WORDS, MPI_INT,
                              MPI_STATUS_IGNORE);
    }
    close(plain);
    MPI_File_close(&own);
    MPI_File_sync(all);
    MPI_File_read_at_all(all, 0, words, WORDS * size, MPI_INT, MPI_STATUS_IGNORE);
    for (int i = 0; i < WORDS * size; i++)
        CHECK_EQUAL(words[i], i % size);
    free(words);
    MPI_File_close(&all);
}

static void nonblocking_collectives_overlap(void)
{
    enum { REQUESTS = 5, WORDS = 300 };
    MPI_File file = open_file(MPI_COMM_WORLD, name, NEW_FILE, INFO("cb_buffer_size", "2048"));
    set_view(file, rank * sizeof(int), MPI_INT, spaced(1, size, MPI_INT), "native");
    static int out[REQUESTS * WORDS], in[REQUESTS * WORDS];
    for (int i = 0; i < REQUESTS * WORDS; i++)
        out[i] = i * size + rank;
    MPI_Request requests[REQUESTS];
    for (int i = 0; i < REQUESTS; i++)
        MPI_File_iwrite_all(file, out + i * WORDS, WORDS, MPI_INT, &requests[i]);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < REQUESTS; i++)
        MPI_Wait(&requests[(i + rank) % REQUESTS], MPI_STATUS_IGNORE);
    for (int i = 0; i < REQUESTS; i++)
        MPI_File_iread_at_all(file, i * WORDS, in + i * WORDS, WORDS, MPI_INT, &requests[i]);
    MPI_Waitall(REQUESTS, requests, MPI_STATUSES_IGNORE);
    CHECK(memcmp(in, out, sizeof in) == 0);
    MPI_File_close(&file);
}

static void one_ranks_mistake_leaves_nobody_waiting(void)
{
    bool last = rank == size - 1;
    MPI_File file;
    CHECK_ERROR(MPI_File_open(MPI_COMM_WORLD, "missing/file", NEW_FILE, MPI_INFO_NULL, &file),
                MPI_ERR_NO_SUCH_FILE, "cannot open \"missing/file\"");
    CHECK_ERROR(MPI_File_open(MPI_COMM_WORLD, name, last ? 0 : NEW_FILE, MPI_INFO_NULL, &file),
                MPI_ERR_AMODE, "amode is 0");
    file = open_file(MPI_COMM_WORLD, name, NEW_FILE | MPI_MODE_EXCL, MPI_INFO_NULL);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_File_set_view(file, last ? -4 : 4, MPI_INT, MPI_INT, "native", MPI_INFO_NULL),
                MPI_ERR_ARG, "disp is -4");
    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
    CHECK_ERROR(MPI_File_seek_shared(file, -1, MPI_SEEK_SET), MPI_ERR_ARG, "offset is -1");
    int code = MPI_File_write_at_all(file, last ? -1 : rank, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE);
    CHECK_ERROR(code, last ? MPI_ERR_ARG : MPI_SUCCESS, last ? "offset is -1" : "");
    if (size > 1) {
        CHECK_ERROR(MPI_File_set_size(file, last), MPI_ERR_NOT_SAME, "size differs");
        CHECK_ERROR(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, last ? "external32" : "native",
                                      MPI_INFO_NULL),
                    MPI_ERR_NOT_SAME, "datarep differs");
    }
    MPI_File_close(&file);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    rank = world_rank();
    size = world_size();
    shared_pointer_gives_each_record_once();
    ordered_access_follows_the_ranks();
    size_is_the_same_everywhere();
    atomic_accesses_do_not_mix();
    strided_writes_undo_no_other_write();
    nonblocking_collectives_overlap();
    one_ranks_mistake_leaves_nobody_waiting();
    MPI_Finalize();
}
