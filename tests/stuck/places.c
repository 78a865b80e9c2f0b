/* Usage: places CALM RELEASE
 * Each of 7 ranks stays at a place of its own until the file RELEASE exists, and ends well only if
 * nothing has disturbed it meanwhile. Those that compute stop once CALM exists. Each rank first
 * prints a line. It is built without optimisation. */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "check.h"

static const char *calm, *release;
static volatile bool is_calm, is_released;
static int ends[2], rank;

static void *watch(void *unused)
{
    for (; access(release, F_OK) != 0; is_calm = access(calm, F_OK) == 0)
        CHECK(poll(NULL, 0, 50) == 0);
    is_calm = is_released = true;
    CHECK(write(ends[1], "abc", 3) == 3);
    return NULL;
}

static void go_deep(int depth)
{
    if (depth)
        go_deep(depth - 1);
}

/* Nothing that it calls saves its frame pointer, and its buffer holds the frames of go_deep(). */
static void *read_pipe(void *unused)
{
    char buffer[100000];
    CHECK(read(ends[0], buffer, 1) == 1);
    return NULL;
}

static void block_in_read(void)
{
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, read_pipe, NULL);
    go_deep(100);
    read_pipe(NULL); /* the main thread's */
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
}

static void compute(void)
{
    while (!is_calm)
        continue;
    while (!is_released)
        CHECK(usleep(10000) == 0);
}

static void poll_mpi(void)
{
    for (int flag; !is_released; usleep(1000))
        MPI_Iprobe(0, 0, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
}

static void refuse(int signal)
{
    abort();
}

static void with_own_handler(void)
{
    signal(SIGURG, refuse);
    compute();
    CHECK(signal(SIGURG, SIG_DFL) == refuse);
}

static void meet(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    pthread_t watcher;
    calm = argv[1];
    release = argv[2];
    MPI_Init(NULL, NULL);
    rank = world_rank();
    CHECK(pipe(ends) == 0);
    const bool is_outside = rank == 1 || rank > 3;
    if (is_outside)
        pthread_create(&watcher, NULL, watch, NULL);
    puts("ready");
    fflush(stdout);
    if (rank == 1)
        block_in_read();
    if (rank == 4)
        compute(); /* unhindered */
    if (rank == 5)
        poll_mpi();
    if (rank == 6)
        with_own_handler();
    meet(); /* everyone */
    if (is_outside)
        pthread_join(watcher, NULL);
    CHECK(signal(SIGURG, SIG_DFL) == SIG_DFL);
    MPI_Finalize();
}
