/* Several threads run collectives of all three forms at once, each on its own communicator, with
 * one datatype and one user's operation in common. */
#include <pthread.h>

#include "check.h"

enum { THREADS = 3, ROUNDS = 20, LONGEST = 40000 };

static int size;
static MPI_Datatype pair;
static MPI_Op add;

static void add_pairs(void *in, void *inout, int *count, MPI_Datatype *type)
{
    for (int i = 0; i < 2 * *count; i++)
        ((int *)inout)[i] += ((int *)in)[i];
}

static void *run(void *argument)
{
    MPI_Comm comm = *(MPI_Comm *)argument;
    int *blocking = malloc(2 * sizeof *blocking * LONGEST), *nonblocking = blocking + LONGEST;
    int repeated[2], by_user[2];
    MPI_Request requests[3];
    MPI_Allreduce_init(MPI_IN_PLACE, repeated, 1, pair, MPI_SUM, comm, MPI_INFO_NULL, &requests[0]);
    for (int round = 0; round < ROUNDS; round++) {
        const int count = round % 6 ? 2 : LONGEST;
        for (int i = 0; i < count; i++)
            blocking[i] = nonblocking[i] = round + i;
        repeated[0] = repeated[1] = by_user[0] = by_user[1] = round;
        MPI_Start(&requests[0]);
        MPI_Iallreduce(MPI_IN_PLACE, nonblocking, count / 2, pair, MPI_SUM, comm, &requests[1]);
        MPI_Iallreduce(MPI_IN_PLACE, by_user, 1, pair, add, comm, &requests[2]);
        MPI_Allreduce(MPI_IN_PLACE, blocking, count, MPI_INT, MPI_SUM, comm);
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
        CHECK(repeated[1] == size * round && by_user[1] == size * round);
        for (int i = 0; i < count; i++)
            CHECK(blocking[i] == size * (round + i) && nonblocking[i] == blocking[i]);
    }
    MPI_Request_free(&requests[0]);
    MPI_Comm_free(&comm);
    free(blocking);
    return NULL;
}

int main(void)
{
    int provided;
    MPI_Comm comms[THREADS];
    pthread_t threads[THREADS];
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    size = world_size();
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    MPI_Op_create(add_pairs, true, &add);
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        CHECK_EQUAL(pthread_create(&threads[i], NULL, run, &comms[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    MPI_Op_free(&add);
    MPI_Type_free(&pair);
    MPI_Finalize();
}
