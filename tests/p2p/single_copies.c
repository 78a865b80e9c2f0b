/* Usage: single_copies fast|slow|failing|changing
 * Two ranks repeat long transfers. The kernel's single copy seems to take no time, or a long time,
 * or fails now and then. The data must be right, and the faster way the usual one. The last
 * mode is as the first, with data that changes throughout. */
#include <errno.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "io/flag_files.h"
#include "stopped.h"

enum { REPEATS = 100, EAGER = 4 << 10, LONG = 20 << 10, SECOND = 1000000000 };
enum pattern {
    STREAM,
    BLOCKING,
    SCATTERED,
    BCAST,
    REDUCE,
    GATHER,
    SCATTER,
    ALLGATHER,
    ALLTOALL,
    ALLTOALLV,
    REDUCE_IN_PLACE,
    ALLTOALL_IN_PLACE,
    PATTERNS
};

static const char *mode = "";
static int rank;
static bool is_changing;
static atomic_int reads;
static _Atomic int64_t clock_shift;
static int64_t out[2 * LONG], in[2 * LONG + 1];
static MPI_Datatype every_other;
/* Koine gives this one for every send that is complete at once. */
static MPI_Request eager_request;

static int64_t real_time(clockid_t clock)
{
    struct timespec now;
    syscall(SYS_clock_gettime, clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
    const int64_t now = real_time(clock) + (clock == CLOCK_MONOTONIC ? clock_shift : 0);
    *time = (struct timespec){now / SECOND, now % SECOND};
    return 0;
}

ssize_t process_vm_readv(pid_t process, const struct iovec *to, unsigned long to_count,
                         const struct iovec *from, unsigned long from_count, unsigned long flags)
{
    const int64_t began = real_time(CLOCK_MONOTONIC);
    const long bytes =
        syscall(SYS_process_vm_readv, process, to, to_count, from, from_count, flags);
    clock_shift += strcmp(mode, "slow") == 0 ? SECOND / 10 : began - real_time(CLOCK_MONOTONIC);
    if (++reads % 5 != 3 || strcmp(mode, "failing") != 0)
        return bytes;
    memset(to->iov_base, 0xee, to->iov_len);
    errno = EFAULT;
    return -1;
}

/* The first word of each line stays the same as a rule, so that the data seems unchanged. */
static int64_t value(int key, int owner, int index)
{
    const bool changes = index % 8 || is_changing;
    return (int64_t)(changes ? key : 0) << 32 | owner << 24 | index;
}

static void check_block(const int64_t *block, int count, int stride, int key, int owner, int first)
{
    for (int i = 0; i < count; i++)
        CHECK_EQUAL(block[(size_t)i * stride], value(key, owner, first + i));
}

/* Rank 1 reads in each. `count` is that of a block. */
static int run(enum pattern pattern, int count)
{
    MPI_Datatype type = MPI_INT64_T;
    MPI_Comm comm = MPI_COMM_WORLD;
    const int counts[] = {count, count}, places[] = {0, count};
    MPI_Request request = MPI_REQUEST_NULL;
    switch (pattern) {
    case STREAM:
        if (rank)
            MPI_Irecv(in, EAGER, type, 0, 0, comm, &request);
        MPI_Barrier(comm);
        if (!rank)
            MPI_Isend(out, EAGER, type, 1, 0, comm, &request);
        return MPI_Wait(&request, MPI_STATUS_IGNORE);
    case BLOCKING:
        return rank ? MPI_Recv(in, 2 * EAGER, type, 0, 0, comm, MPI_STATUS_IGNORE)
                    : MPI_Send(out, 2 * EAGER, type, 1, 0, comm);
    case SCATTERED:
        return rank ? MPI_Recv(in, 1, every_other, 0, 0, comm, MPI_STATUS_IGNORE)
                    : MPI_Send(out, LONG, type, 1, 0, comm);
    case BCAST:
        return MPI_Bcast(rank ? in : out, count, type, 0, comm);
    case REDUCE:
        return MPI_Reduce(out, in, count, type, MPI_SUM, 1, comm);
    case GATHER:
        return MPI_Gather(out, count, type, in, count, type, 1, comm);
    case SCATTER:
        return MPI_Scatter(out, count, type, in, count, type, 0, comm);
    case ALLGATHER:
        return MPI_Allgather(out, count, type, in, count, type, comm);
    case ALLTOALL:
        return MPI_Alltoall(out, count, type, in, count, type, comm);
    case ALLTOALLV:
        return MPI_Alltoallv(out, counts, places, type, in, counts, places, type, comm);
    case REDUCE_IN_PLACE:
        memcpy(in, out, sizeof out);
        return MPI_Reduce(rank ? MPI_IN_PLACE : out, in, count, type, MPI_SUM, 1, comm);
    default:
        memcpy(in, out, sizeof out);
        return MPI_Alltoall(MPI_IN_PLACE, 0, type, in, count, type, comm);
    }
}

static void run_and_check(enum pattern pattern)
{
    static int key;
    key++;
    for (int i = 0; i < 2 * LONG; i++)
        out[i] = value(key, rank, i);
    /* The reader comes first. */
    MPI_Barrier(MPI_COMM_WORLD);
    if (!rank)
        usleep(200);
    CHECK_EQUAL(run(pattern, LONG), MPI_SUCCESS);
    /* A call must not return while its data is still being read. */
    memset(out, 0, sizeof out);
    if (pattern == SCATTER) {
        check_block(in, LONG, 1, key, 0, rank * LONG);
    } else if (pattern == REDUCE || pattern == REDUCE_IN_PLACE) {
        for (int i = 0; rank && i < LONG; i++)
            CHECK_EQUAL(in[i], value(key, 0, i) + value(key, 1, i));
    } else if (pattern <= BCAST) {
        if (rank)
            check_block(in,
                        pattern == STREAM     ? EAGER
                        : pattern == BLOCKING ? 2 * EAGER
                                              : LONG,
                        pattern == SCATTERED ? 2 : 1, key, 0, 0);
    } else if (rank || pattern != GATHER) {
        for (int owner = 0; owner < 2; owner++)
            check_block(&in[(size_t)owner * LONG], LONG, 1, key, owner,
                        pattern >= ALLTOALL ? rank * LONG : 0);
    }
}

static void disagree(enum pattern pattern)
{
    const int counts[] = {LONG - 1, 100, 1};
    for (int trial = 0; trial < 6; trial++) {
        const int count = rank == trial % 2 ? counts[trial / 2] : LONG;
        int64_t *beyond = &in[pattern >= GATHER && pattern != SCATTER ? 2 * count : count];
        *beyond = -7;
        int failures = run(pattern, count) != MPI_SUCCESS;
        CHECK_EQUAL(*beyond, -7);
        MPI_Allreduce(MPI_IN_PLACE, &failures, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        CHECK_THAT(failures, "pattern %d, trial %d", pattern, trial);
        run_and_check(pattern);
    }
}

/* Programs count on the buffering of such a message, even where its receiver prefers to read. */
static bool send_before_receiving(void)
{
    MPI_Request other, send;
    int was_eager;
    if (rank)
        MPI_Irecv(NULL, 0, MPI_BYTE, 0, 1, MPI_COMM_WORLD, &other);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank) {
        MPI_Wait(&other, MPI_STATUS_IGNORE);
        MPI_Recv(in, EAGER, MPI_INT64_T, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        check_block(in, EAGER, 1, 0, 0, 0);
        return true;
    }
    for (int i = 0; i < EAGER; i++)
        out[i] = value(0, 0, i);
    MPI_Isend(out, EAGER, MPI_INT64_T, 1, 0, MPI_COMM_WORLD, &send);
    was_eager = send == eager_request;
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    memset(out, 0, sizeof out);
    MPI_Send(NULL, 0, MPI_BYTE, 1, 1, MPI_COMM_WORLD);
    return was_eager;
}

/* An invitation that leads to no read is withdrawn. */
static void send_unexpected_messages(void)
{
    int eager = 0;
    MPI_Isend(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &eager_request);
    for (int repeat = 0; repeat < 2 * REPEATS; repeat++)
        eager += send_before_receiving();
    CHECK_THAT(eager > REPEATS, "%d were eager", eager);
}

/* MPI_Send takes a single copy only to a receiver that polls, which on a busy machine is rare. */
static void send_until_read(void)
{
    const int before = reads;
    for (int has_read = strcmp(mode, "fast") != 0 || getenv("KOINE_SINGLE_COPY"), tries = 0;
         !has_read; tries++) {
        CHECK(tries < 100 * REPEATS);
        run_and_check(BLOCKING);
        has_read = reads - before > 10;
        MPI_Bcast(&has_read, 1, MPI_INT, 1, MPI_COMM_WORLD);
    }
}

/* A blocking send needs nothing of a receiver that has posted its receive and left MPI. */
static void send_to_stopped_receiver(void)
{
    const int pid = pid_of(1);
    MPI_Request request;
    for (int i = 0; i < 2 * EAGER; i++)
        out[i] = value(0, 0, i);
    if (rank) {
        MPI_Irecv(in, 2 * EAGER, MPI_INT64_T, 0, 0, MPI_COMM_WORLD, &request);
        raise(SIGSTOP);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        check_block(in, 2 * EAGER, 1, 0, 0, 0);
    } else {
        await_stop(pid);
        run(BLOCKING, 0);
        kill(pid, SIGCONT);
    }
}

/* Nor does a send need more than one poll from a receiver with many unexpected messages. */
static void send_behind_flood(void)
{
    enum { FLOOD = 60000, WORDS = 32, FLOOD_TAG = 9 };
    MPI_Request request;
    for (int i = 0; i < 2 * EAGER; i++)
        out[i] = value(0, 0, i);
    for (int i = 0; i < FLOOD && !rank; i++)
        MPI_Send(out, WORDS, MPI_INT64_T, 1, FLOOD_TAG, MPI_COMM_WORLD);
    if (rank)
        MPI_Irecv(NULL, 0, MPI_BYTE, 0, 1, MPI_COMM_WORLD, &request);
    MPI_Barrier(MPI_COMM_WORLD);
    if (!rank) {
        MPI_Isend(out, 2 * EAGER, MPI_INT64_T, 1, 0, MPI_COMM_WORLD, &request);
        MPI_Send(NULL, 0, MPI_BYTE, 1, 1, MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        raise_flag("sent");
        return;
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    await_flag("sent");
    run(BLOCKING, 0);
    check_block(in, 2 * EAGER, 1, 0, 0, 0);
    for (int i = 0; i < FLOOD; i++)
        MPI_Recv(in, WORDS, MPI_INT64_T, 0, FLOOD_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* A root whose reader is late runs ahead, if its buffer has room. */
static void broadcast_to_late_reader(void)
{
    for (int repeat = 0; repeat < 10; repeat++) {
        MPI_Barrier(MPI_COMM_WORLD);
        if (!rank)
            usleep(200);
        MPI_Bcast(rank ? in : out, EAGER, MPI_INT64_T, 0, MPI_COMM_WORLD);
    }
    if (rank)
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Bcast(rank ? in : out, EAGER, MPI_INT64_T, 0, MPI_COMM_WORLD);
    if (!rank)
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    mode = argv[1];
    is_changing = strcmp(mode, "changing") == 0;
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    rank = world_rank();
    MPI_Type_vector(LONG, 1, 2, MPI_INT64_T, &every_other);
    MPI_Type_commit(&every_other);
    for (int call = 0; call < 20; call++)
        MPI_Barrier(MPI_COMM_WORLD);

    for (enum pattern pattern = 0; pattern < PATTERNS; pattern++) {
        const int before = reads;
        for (int repeat = 0; repeat < REPEATS; repeat++)
            run_and_check(pattern);
        /* Data that is to be scattered is read in three parts. */
        if (rank)
            printf("%d ", (reads - before) / (pattern == SCATTERED ? 3 : 1));
        if (pattern == STREAM)
            send_unexpected_messages();
        if (pattern == BLOCKING) {
            send_until_read();
            send_to_stopped_receiver();
            send_behind_flood();
        }
        if (pattern >= BCAST && pattern <= ALLTOALLV)
            disagree(pattern);
    }
    broadcast_to_late_reader();
    MPI_Type_free(&every_other);
    MPI_Finalize();
}
