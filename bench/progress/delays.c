/* How long rank 0's operations take while rank 1, which they need, computes; and what a rank loses
 * to the library while it computes with nothing pending. Run it on two ranks of one machine. */
#include <mpi.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <time.h>

enum { REPEATS = 200, BYTES = 320 << 10, IDLE_SECONDS = 10 };

/* The round that rank 1 has started, and the one that rank 0 has finished. */
static struct {
    atomic_int started, finished;
} * rounds;

static int rank;
static char outgoing[BYTES], incoming[BYTES], exposed[BYTES];
static MPI_Datatype every_other_word;
static MPI_Request partitioned;
static MPI_Win window;
static MPI_File file;

static void short_synchronous_send(MPI_Request *request)
{
    if (rank == 0)
        MPI_Issend(outgoing, 8, MPI_BYTE, 1, 0, MPI_COMM_WORLD, request);
    else
        MPI_Irecv(incoming, 8, MPI_BYTE, 0, 0, MPI_COMM_WORLD, request);
}

static void strided_receive(MPI_Request *request)
{
    static char wide[2 * BYTES];
    if (rank == 0)
        MPI_Irecv(incoming, BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD, request);
    else
        MPI_Isend(wide, 1, every_other_word, 0, 0, MPI_COMM_WORLD, request);
}

static void partitioned_send(MPI_Request *request)
{
    *request = partitioned;
    MPI_Start(request);
    if (rank == 0)
        MPI_Pready(0, *request);
}

static void allreduce(MPI_Request *request)
{
    MPI_Iallreduce(outgoing, incoming, BYTES / sizeof(int), MPI_INT, MPI_SUM, MPI_COMM_WORLD,
                   request);
}

static void locked_get(MPI_Request *request)
{
    *request = MPI_REQUEST_NULL;
    if (rank != 0)
        return;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
    MPI_Get(incoming, 8, MPI_BYTE, 1, 0, 8, MPI_BYTE, window);
    MPI_Win_unlock(1, window);
}

static void collective_write(MPI_Request *request)
{
    MPI_File_iwrite_at_all(file, 0, outgoing, BYTES, MPI_BYTE, request);
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void time_operation(const char *name, void (*start)(MPI_Request *request))
{
    static int round;
    double times[REPEATS];
    for (int i = 0; i < REPEATS; i++) {
        MPI_Request request;
        MPI_Barrier(MPI_COMM_WORLD);
        round++;
        if (rank == 1) {
            start(&request);
            rounds->started = round;
            while (rounds->finished != round)
                continue;
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            continue;
        }
        while (rounds->started != round)
            continue;
        const double began = MPI_Wtime();
        start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        times[i] = (MPI_Wtime() - began) * 1e6;
        rounds->finished = round;
    }
    if (rank != 0)
        return;
    qsort(times, REPEATS, sizeof *times, compare);
    printf("%-24s %7.0f %7.0f %7.0f\n", name, times[REPEATS / 2], times[REPEATS / 20],
           times[REPEATS - 1 - REPEATS / 20]);
}

static double seconds_of(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static double other_threads_seconds(void)
{
    const double own = seconds_of(CLOCK_THREAD_CPUTIME_ID);
    return seconds_of(CLOCK_PROCESS_CPUTIME_ID) - own;
}

static long sleeps(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

static void compute_with_nothing_pending(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    const double before = other_threads_seconds();
    const long sleeps_before = sleeps();
    for (const double end = seconds_of(CLOCK_MONOTONIC) + IDLE_SECONDS;
         seconds_of(CLOCK_MONOTONIC) < end;)
        continue;
    if (rank == 0)
        printf("nothing pending: %.1f wake-ups a second, %.3f%% of a CPU\n",
               (double)(sleeps() - sleeps_before) / IDLE_SECONDS,
               100 * (other_threads_seconds() - before) / IDLE_SECONDS);
}

static void share_rounds(void)
{
    int id = rank == 0 ? shmget(IPC_PRIVATE, sizeof *rounds, 0600) : 0;
    MPI_Bcast(&id, 1, MPI_INT, 0, MPI_COMM_WORLD);
    rounds = shmat(id, NULL, 0);
    if ((intptr_t)rounds == -1) {
        perror("delays: the ranks cannot share memory");
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    shmctl(id, IPC_RMID, NULL);
}

/* The ranks' pieces of 1 KiB alternate, so the write needs both. */
static void open_interleaved_file(void)
{
    enum { PIECE = 1 << 10 };
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, "delays.tmp",
                  MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE,
                  MPI_INFO_NULL, &file);
    MPI_Datatype pieces;
    MPI_Type_vector(BYTES / PIECE, PIECE, 2 * PIECE, MPI_BYTE, &pieces);
    MPI_Type_commit(&pieces);
    MPI_File_set_view(file, (MPI_Offset)rank * PIECE, MPI_BYTE, pieces, "native", MPI_INFO_NULL);
    MPI_Type_free(&pieces);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    int size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size != 2) {
        fprintf(stderr, "delays: needs 2 ranks, not %d\n", size);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    share_rounds();
    if (rank == 0)
        printf("%-24s %7s %7s %7s\n", "microseconds", "median", "5%", "95%");
    time_operation("synchronous send", short_synchronous_send);

    MPI_Type_vector(BYTES / sizeof(double), 1, 2, MPI_DOUBLE, &every_other_word);
    MPI_Type_commit(&every_other_word);
    time_operation("receive of strided data", strided_receive);
    MPI_Type_free(&every_other_word);

    if (rank == 0)
        MPI_Psend_init(outgoing, 1, BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_INFO_NULL,
                       &partitioned);
    else
        MPI_Precv_init(incoming, 1, BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_INFO_NULL,
                       &partitioned);
    time_operation("partitioned send", partitioned_send);
    MPI_Request_free(&partitioned);

    time_operation("allreduce", allreduce);

    MPI_Win_create(exposed, BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    time_operation("lock, get, unlock", locked_get);
    MPI_Win_free(&window);

    open_interleaved_file();
    time_operation("collective write", collective_write);
    MPI_File_close(&file);

    compute_with_nothing_pending();
    MPI_Finalize();
    return 0;
}
