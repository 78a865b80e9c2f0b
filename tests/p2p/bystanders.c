/* Threads wait, each in another kind of call, while the main threads make round trips on the same
 * communicator. Each rank prints how often its other threads were woken for each round trip. Then
 * each is sent its message while the main thread is outside MPI. */
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include "traffic.h"

enum { TRIPS = 3000 };
enum way { RECEIVE = 1, PROBE, WAIT_ANY, SYNCHRONOUS_SEND, WAYS };

static void *stand_by(void *argument)
{
    const int way = (int)(intptr_t)argument, other = !world_rank();
    MPI_Request requests[2] = {MPI_REQUEST_NULL};
    if (way == PROBE)
        MPI_Probe(other, way, WORLD, MPI_STATUS_IGNORE);
    if (way == SYNCHRONOUS_SEND) {
        MPI_Ssend(NULL, 0, MPI_INT, other, way, WORLD);
    } else if (way == WAIT_ANY) {
        MPI_Irecv(NULL, 0, MPI_INT, other, way, WORLD, &requests[1]);
        MPI_Waitany(2, requests, &(int){0}, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(NULL, 0, MPI_INT, other, way, WORLD, MPI_STATUS_IGNORE);
    }
    return NULL;
}

static long sleeps_of_other_threads(void)
{
    struct rusage all, own;
    getrusage(RUSAGE_SELF, &all);
    getrusage(RUSAGE_THREAD, &own);
    return all.ru_nvcsw - own.ru_nvcsw;
}

int main(void)
{
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    const int rank = world_rank();
    pthread_t threads[WAYS];
    for (int way = RECEIVE; way < WAYS; way++)
        pthread_create(&threads[way], NULL, stand_by, (void *)(intptr_t)way);
    usleep(100000);
    const long before = sleeps_of_other_threads();
    for (int turn = 0; turn < 2 * TRIPS; turn++)
        if (turn % 2 == rank)
            MPI_Send(NULL, 0, MPI_INT, !rank, 0, WORLD);
        else
            MPI_Recv(NULL, 0, MPI_INT, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    printf("%f\n", (double)(sleeps_of_other_threads() - before) / TRIPS);

    for (int way = RECEIVE; way < WAYS; way++) {
        if (way == SYNCHRONOUS_SEND)
            MPI_Recv(NULL, 0, MPI_INT, !rank, way, WORLD, MPI_STATUS_IGNORE);
        else
            MPI_Send(NULL, 0, MPI_INT, !rank, way, WORLD);
        pthread_join(threads[way], NULL);
    }
    MPI_Finalize();
}
