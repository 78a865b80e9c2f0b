/* A long nonblocking read in external32 is converted by the I/O thread. The thread that converts
 * takes the page faults of the fresh buffer, so those that existed before must take few. */
#include <glob.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

enum { COUNT = 4 << 20 };

static long minor_faults(const glob_t *threads)
{
    long sum = 0;
    for (size_t i = 0; i < threads->gl_pathc; i++) {
        char line[1024], *field;
        FILE *stat = fopen(threads->gl_pathv[i], "r");
        CHECK(stat && fgets(line, sizeof line, stat) && (field = strrchr(line, ')')));
        fclose(stat);
        for (int skipped = 0; skipped < 8; skipped++)
            CHECK((field = strchr(field + 1, ' ')));
        sum += strtol(field, NULL, 10);
    }
    return sum;
}

static void read_back(MPI_File file, const glob_t *threads, bool is_collective)
{
    const size_t bytes = COUNT * sizeof(int);
    int *values = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(values != MAP_FAILED);
    madvise(values, bytes, MADV_NOHUGEPAGE);
    const long before = minor_faults(threads);
    MPI_Request request;
    MPI_Status status;
    int count;
    /* The file ends one element early. */
    (is_collective ? MPI_File_iread_at_all : MPI_File_iread_at)(file, 1, values, COUNT, MPI_INT,
                                                                &request);
    MPI_Wait(&request, &status);
    const long faults = minor_faults(threads) - before, pages = (long)bytes / getpagesize();
    /* In two phases, these threads also receive the data as it lies in the file. */
    CHECK_THAT(faults < pages / 2 + (is_collective ? pages : 0), "%ld faults", faults);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK_EQUAL(count, COUNT - 1);
    for (int i = 0; i < count; i++)
        CHECK_EQUAL(values[i], i + 1);
    munmap(values, bytes);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    glob_t threads;
    CHECK_EQUAL(glob("/proc/self/task/*/stat", 0, NULL, &threads), 0);
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "romio_cb_read", "enable");
    MPI_Info_set(info, "cb_buffer_size", "262144");
    MPI_File file;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_SELF, "numbers", MPI_MODE_CREATE | MPI_MODE_RDWR, info, &file);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "external32", MPI_INFO_NULL);
    static int values[COUNT];
    for (int i = 0; i < COUNT; i++)
        values[i] = i;
    MPI_File_write_at(file, 0, values, COUNT, MPI_INT, MPI_STATUS_IGNORE);
    read_back(file, &threads, false);
    read_back(file, &threads, true);
    globfree(&threads);
    MPI_Info_free(&info);
    MPI_File_close(&file);
    MPI_Finalize();
}
