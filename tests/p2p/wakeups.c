/* Usage: wakeups computing|waiting
 *
 * After some overlapped traffic, rank 0 computes with nothing pending, or waits for rank 1.
 * It prints how often its threads slept in each second of that. */
#include <sys/resource.h>
#include <unistd.h>

#include "traffic.h"

enum { SECONDS = 3 };

static long sleeps(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

int main(int argc, char **argv)
{
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    const struct ring ring = ring_of(comm);
    for (int tag = 0; tag < 10; tag++) {
        MPI_Request send = send_next(ring, tag, LONG);
        usleep(2000);
        RECEIVE_PREVIOUS(ring, ring.previous, tag, tag, LONG);
        finish(&send);
    }
    const bool waits = strcmp(argv[argc - 1], "waiting") == 0;
    MPI_Request request = MPI_REQUEST_NULL;
    if (waits)
        MPI_Irecv(NULL, 0, MPI_INT, ring.previous, 0, comm, &request);
    const long before = sleeps();
    if (!waits || ring.rank != 0)
        sleep(SECONDS);
    MPI_Barrier(WORLD);
    if (ring.rank == 0)
        printf("%f\n", (double)(sleeps() - before) / SECONDS);
    if (waits)
        MPI_Send(NULL, 0, MPI_INT, ring.next, 0, comm);
    finish(&request);
    MPI_Finalize();
}
