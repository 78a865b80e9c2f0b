/* Accesses that run beside each other in one process: on its threads, and in the background. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "io/files.h"

enum { THREADS = 3, RECORDS = 100, WORDS = 100000 };

static MPI_File log_file;
static atomic_int next_thread;

/* Each thread has records of its own length, and its own file for collectives. */
static void *work(void *own_file)
{
    int thread = next_thread++, length = 1 + thread, record[THREADS], words[500], back[500];
    for (int i = 0; i < length; i++)
        record[i] = length;
    for (int i = 0; i < RECORDS; i++) {
        MPI_File_write_shared(log_file, record, length, MPI_INT, MPI_STATUS_IGNORE);
        if (i % 10)
            continue;
        for (int k = 0; k < 500; k++)
            words[k] = k + i * world_rank() + thread;
        MPI_File_write_at_all(own_file, 0, words, 500, MPI_INT, MPI_STATUS_IGNORE);
        MPI_File_read_at_all(own_file, 0, back, 500, MPI_INT, MPI_STATUS_IGNORE);
        CHECK(memcmp(words, back, sizeof words) == 0);
    }
    return NULL;
}

static MPI_File open_interleaved(const char *name)
{
    MPI_File file = open_file(MPI_COMM_WORLD, name, NEW_FILE, MPI_INFO_NULL);
    set_view(file, world_rank() * sizeof(int), MPI_INT, spaced(1, world_size(), MPI_INT), "native");
    return file;
}

static void threads_share_a_pointer(void)
{
    log_file = open_file(MPI_COMM_WORLD, "log", NEW_FILE, MPI_INFO_NULL);
    pthread_t threads[THREADS];
    MPI_File files[THREADS];
    for (int i = 0; i < THREADS; i++) {
        files[i] = open_interleaved((char[]){(char)('a' + i), 0});
        pthread_create(&threads[i], NULL, work, files[i]);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        MPI_File_close(&files[i]);
    }
    static int words[WORDS];
    int records = 0, end = (int)(read_plainly("log", words, sizeof words) / sizeof(int));
    for (int at = 0; at < end; at += words[at], records++)
        CHECK(words[at] > 0 && words[at + words[at] - 1] == words[at]);
    CHECK_EQUAL(records, THREADS * RECORDS * world_size());
    MPI_File_close(&log_file);
}

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;

/* The library's writes come here. */
__attribute__((visibility("default"))) ssize_t pwrite(int fd, const void *bytes, size_t size,
                                                      off_t offset)
{
    pthread_mutex_lock(&gate);
    pthread_mutex_unlock(&gate);
    return syscall(SYS_pwrite64, fd, bytes, size, offset);
}

/* The gate holds the write up, so the call returns only if the write runs apart from it. */
static void long_writes_go_on_without_the_program(void)
{
    static int words[WORDS], back[WORDS];
    memset(words, 7, sizeof words);
    MPI_File file = open_file(MPI_COMM_SELF, "late", NEW_FILE, MPI_INFO_NULL);
    pthread_mutex_lock(&gate);
    MPI_Request request;
    MPI_File_iwrite(file, words, WORDS, MPI_INT, &request);
    int over;
    MPI_Test(&request, &over, MPI_STATUS_IGNORE);
    CHECK(!over);
    pthread_mutex_unlock(&gate);
    while (read_plainly("late", back, sizeof back) < (long)sizeof back)
        usleep(100);
    MPI_Status status;
    MPI_Wait(&request, &status);
    CHECK_EQUAL(count_of(&status, MPI_INT), WORDS);
    MPI_File_close(&file);
}

static void closing_waits_for_freed_requests(void)
{
    static int words[4 * WORDS], back[4 * WORDS];
    for (int i = 0; i < 4 * WORDS; i++)
        words[i] = i + world_rank();
    MPI_File file = open_interleaved("freed");
    MPI_Request request;
    for (int i = 0; i < 4; i++) {
        MPI_File_iwrite(file, words + i * WORDS, WORDS, MPI_INT, &request);
        MPI_Request_free(&request);
    }
    MPI_File other = open_interleaved("freed");
    MPI_File_close(&file);
    MPI_File_iread(other, back, 4 * WORDS, MPI_INT, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(memcmp(words, back, sizeof words) == 0);
    MPI_File_close(&other);
}

int main(void)
{
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    threads_share_a_pointer();
    if (world_rank() == 0)
        long_writes_go_on_without_the_program();
    closing_waits_for_freed_requests();
    MPI_Finalize();
}
