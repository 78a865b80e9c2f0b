/* Usage: stopped first|sender|receivers|target
 *
 * What must go on, and what must not, while ranks are stopped with all their threads. They share
 * the current directory. Rank 0 ends by printing the transport to rank 1. */
#include <signal.h>
#include <unistd.h>

#include "fabric/counters.h"

enum { MESSAGES = 40, LONG = 70 << 10, LONGEST = (9 << 20) + 1, FLOOD = 200, PAGE = 4096 };

static unsigned char data[LONGEST];

static void fill(void)
{
    for (int i = 0; i < LONGEST; i++)
        data[i] = i % 251;
}

static void receive(int bytes, int tag)
{
    memset(data, 255, bytes);
    MPI_Recv(data, bytes, MPI_BYTE, 0, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < bytes; i++)
        CHECK_EQUAL(data[i], i % 251);
}

static void stop(void)
{
    char name[16], pid[16];
    sprintf(name, "%d", world_rank());
    sprintf(pid, "%d", getpid());
    CHECK(symlink(pid, name) == 0);
    raise(SIGSTOP);
}

/* Returns its process id. */
static int await_stop(int rank)
{
    char name[64], pid[16] = "", state = 0;
    sprintf(name, "%d", rank);
    while (readlink(name, pid, sizeof pid - 1) < 0)
        usleep(1000);
    for (sprintf(name, "/proc/%s/stat", pid); state != 'T'; usleep(1000)) {
        FILE *file = fopen(name, "r");
        CHECK(file && fscanf(file, "%*d %*s %c", &state) == 1);
        fclose(file);
    }
    return atoi(pid);
}

/* A short send does not wait for the first contact, and silence alone does not condemn the path. */
static void before_first_contact(int rank)
{
    if (rank == 1) {
        stop();
        receive(PAGE, 0);
        receive(8, 0);
        return;
    }
    int pid = await_stop(1);
    MPI_Send(data, PAGE, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    MPI_Send(data, 8, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    sleep(4);
    kill(pid, SIGCONT);
}

static void sender(int rank)
{
    MPI_Request sends[MESSAGES];
    if (rank == 0) {
        for (int tag = 0; tag < MESSAGES; tag++)
            MPI_Isend(data, tag ? LONG : LONGEST, MPI_BYTE, 1, tag, MPI_COMM_WORLD, &sends[tag]);
        MPI_Ssend(NULL, 0, MPI_BYTE, 1, MESSAGES, MPI_COMM_WORLD);
        stop();
        MPI_Waitall(MESSAGES, sends, MPI_STATUSES_IGNORE);
        return;
    }
    receive(0, MESSAGES);
    int pid = await_stop(0);
    for (int tag = MESSAGES - 1; tag >= 0; tag--)
        receive(tag ? LONG : LONGEST, tag);
    kill(pid, SIGCONT);
}

/* All but ranks 0 and 1 leave a flood of messages unread. */
static void receivers(int rank, int size)
{
    MPI_Alltoall(MPI_IN_PLACE, 1, MPI_BYTE, data + LONGEST - size, 1, MPI_BYTE, MPI_COMM_WORLD);
    if (rank > 1)
        stop();
    for (int i = 0; rank && i < FLOOD; i++)
        receive(PAGE, 0);
    if (rank == 1)
        for (int other = 2; other < size; other++)
            kill(await_stop(other), SIGCONT);
    if (rank)
        return;
    MPI_Request *sends = calloc((size_t)size * FLOOD, sizeof *sends), *next = sends;
    for (int other = size - 1; other > 0; other--) {
        if (other > 1)
            await_stop(other);
        for (int i = 0; i < FLOOD; i++)
            MPI_Isend(data, PAGE, MPI_BYTE, other, 0, MPI_COMM_WORLD, next++);
    }
    MPI_Waitall((int)(next - sends), sends, MPI_STATUSES_IGNORE);
    free(sends);
}

static volatile sig_atomic_t stopped_pid;

static void go_on(int signal)
{
    int pid = stopped_pid;
    stopped_pid = 0;
    kill(pid, SIGCONT);
}

/* For a provider in software, whose target must take a put from its socket. */
static void target(int rank)
{
    MPI_Win win;
    char *base;
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
    for (int round = 0; round < 2; round++) {
        MPI_Put(data, 8, MPI_BYTE, !rank, 0, 8, MPI_BYTE, win);
        MPI_Win_flush_all(win);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    if (rank == 1) {
        stop();
    } else {
        stopped_pid = await_stop(1);
        signal(SIGALRM, go_on);
        alarm(1);
        MPI_Put(data, 8, MPI_BYTE, 1, 0, 8, MPI_BYTE, win);
        MPI_Win_flush(1, win);
        CHECK_THAT(!stopped_pid, "the flush has returned before the put could arrive");
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

int main(int argc, char **argv)
{
    MPI_Init(NULL, NULL);
    CHECK(argc == 2);
    fill();
    int rank = world_rank();
    if (strcmp(argv[1], "first") == 0)
        before_first_contact(rank);
    else if (strcmp(argv[1], "sender") == 0)
        sender(rank);
    else if (strcmp(argv[1], "receivers") == 0)
        receivers(rank, world_size());
    else
        target(rank);
    MPI_Barrier(MPI_COMM_WORLD);
    struct counters counters = start_counting();
    if (rank == 0)
        MPI_Ssend(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    else if (rank == 1)
        receive(0, 0);
    const char *used = stop_counting(counters);
    if (rank == 0)
        puts(used);
    MPI_Finalize();
}
