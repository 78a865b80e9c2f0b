/* On two ranks. A thread waits in a barrier while another makes many on a second communicator, and
 * must sleep through them. */
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include "check.h"

enum { BARRIERS = 400 };

static MPI_Comm quiet, busy;

static void *wait_in_barrier(void *wake_ups)
{
    struct rusage usage;
    MPI_Barrier(quiet);
    getrusage(RUSAGE_THREAD, &usage);
    *(long *)wake_ups = usage.ru_nvcsw;
    return NULL;
}

int main(void)
{
    int provided;
    long wake_ups = 0;
    pthread_t waiter;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    const int rank = world_rank();
    MPI_Comm_dup(MPI_COMM_WORLD, &quiet);
    MPI_Comm_dup(MPI_COMM_WORLD, &busy);
    for (int call = 0; call < 20; call++) {
        MPI_Barrier(quiet);
        MPI_Barrier(busy);
    }
    if (rank == 0)
        CHECK_EQUAL(pthread_create(&waiter, NULL, wait_in_barrier, &wake_ups), 0);
    usleep(100000);
    /* The pauses make the busy thread of rank 0 sleep, and be woken, in each barrier. */
    for (int call = 0; call < BARRIERS; call++) {
        if (rank == 1)
            usleep(1500);
        MPI_Barrier(busy);
    }
    if (rank == 0)
        pthread_join(waiter, NULL);
    else
        MPI_Barrier(quiet);
    CHECK_THAT(wake_ups < BARRIERS / 2, "the waiting thread woke %ld times", wake_ups);
    MPI_Comm_free(&quiet);
    MPI_Comm_free(&busy);
    MPI_Finalize();
}
