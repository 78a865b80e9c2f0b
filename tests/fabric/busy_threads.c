/* Usage: busy_threads FILE
 *
 * Two threads of rank 1 exchange messages with two of rank 0, each on an endpoint of its own, until
 * the file exists. Meanwhile rank 2 waits. */
#include <pthread.h>
#include <unistd.h>

#include "check.h"

static const char *release;

static void *exchange(void *argument)
{
    MPI_Comm comm = *(MPI_Comm *)argument;
    const int other = 1 - world_rank();
    for (int is_over = 0, round = 0; !is_over; round++) {
        int own = access(release, F_OK) == 0;
        MPI_Sendrecv(&own, 1, MPI_INT, other, 0, &is_over, 1, MPI_INT, other, 0, comm,
                     MPI_STATUS_IGNORE);
        is_over |= own;
        if (!round && other == 1 && comm != MPI_COMM_WORLD)
            CHECK(puts("busy") >= 0 && fflush(stdout) == 0);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    release = argv[1];
    MPI_Comm world = MPI_COMM_WORLD, duplicate;
    MPI_Comm_dup(world, &duplicate);
    if (world_rank() < 2) {
        pthread_t thread;
        CHECK_EQUAL(pthread_create(&thread, NULL, exchange, &duplicate), 0);
        exchange(&world);
        pthread_join(thread, NULL);
    }
    MPI_Barrier(world);
    MPI_Comm_free(&duplicate);
    MPI_Finalize();
}
