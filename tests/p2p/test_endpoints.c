/* With MPI_THREAD_MULTIPLE, communicators are on different endpoints. A call on one must still
 * advance the others, and requests of several can be completed together. */
#include <pthread.h>
#include <unistd.h>

#include "traffic.h"

enum { COMMS = 5, FLOOD = 3000, THREADS = 3, ROUNDS = 40 };

static struct ring rings[COMMS];

static void sends_advance_during_other_receives(struct ring world)
{
    MPI_Request sends[COMMS];
    for (int i = 0; i < COMMS; i++)
        sends[i] = send_next(rings[i], i, LONG);
    for (int i = 0; i < COMMS; i++) {
        const int turn = (i + world.rank) % COMMS;
        RECEIVE_PREVIOUS(rings[turn], world.previous, turn, turn, LONG);
    }
    MPI_Waitall(COMMS, sends, MPI_STATUSES_IGNORE);
}

static void *use_and_leave(void *ring)
{
    MPI_Barrier(((struct ring *)ring)->comm);
    return NULL;
}

/* The flood fills the rings of an endpoint that the waiting thread was not the last to use. */
static void flood_on_one_does_not_stop_another(struct ring world)
{
    for (int polls = 0; polls < 2; polls++) {
        pthread_t thread;
        pthread_create(&thread, NULL, use_and_leave, &rings[0]);
        pthread_join(thread, NULL);
        if (world.rank == 0) {
            for (int i = 0; i < FLOOD; i++)
                MPI_Send(&i, 1, MPI_INT, world.size - 1, 0, rings[0].comm);
            MPI_Send(NULL, 0, MPI_INT, world.size - 1, 0, rings[1].comm);
        }
        if (world.rank != world.size - 1)
            continue;
        while (polls && !anything_waits(rings[1].comm))
            continue;
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, rings[1].comm, MPI_STATUS_IGNORE);
        for (int i = 0, got; i < FLOOD; i++) {
            MPI_Recv(&got, 1, MPI_INT, 0, 0, rings[0].comm, MPI_STATUS_IGNORE);
            CHECK_EQUAL(got, i);
        }
    }
}

/* The sender is late enough for the receiver to sleep. */
static void any_request_ends_a_wait(struct ring world)
{
    int values[COMMS];
    MPI_Request receives[COMMS];
    for (int i = 0; i < COMMS; i++)
        MPI_Irecv(&values[i], 1, MPI_INT, world.previous, 0, rings[i].comm, &receives[i]);
    for (int due = COMMS - 1, index, count; due >= 0; due--) {
        if (world.rank == 0)
            usleep(3000);
        MPI_Send(&due, 1, MPI_INT, world.next, 0, rings[due].comm);
        if (due % 3 == 0)
            MPI_Waitany(COMMS, receives, &index, MPI_STATUS_IGNORE);
        else if (due % 3 == 1)
            MPI_Waitsome(COMMS, receives, &count, &index, MPI_STATUSES_IGNORE);
        else
            for (int flag = 0; !flag;)
                MPI_Testany(COMMS, receives, &index, &flag, MPI_STATUS_IGNORE);
        CHECK_EQUAL(index, due);
        CHECK_EQUAL(values[due], due);
        MPI_Barrier(WORLD);
    }
}

static void one_buffer_serves_all(struct ring world)
{
    static char buffer[COMMS * (LONG + MPI_BSEND_OVERHEAD)];
    MPI_Buffer_attach(buffer, sizeof buffer);
    for (int i = 0; i < COMMS; i++)
        MPI_Bsend(payload(i, LONG), LONG, MPI_BYTE, world.next, i, rings[i].comm);
    for (int i = 0; i < COMMS; i++)
        RECEIVE_PREVIOUS(rings[i], world.previous, i, i, LONG);
    int size;
    MPI_Buffer_detach(&(void *){NULL}, &size);
    CHECK_EQUAL(size, sizeof buffer);
}

static void add_ints(void *in, void *inout, int *count, MPI_Datatype *type)
{
    for (int i = 0; i < *count; i++)
        ((int *)inout)[i] += ((int *)in)[i];
}

struct reduction {
    MPI_Op op;
    int one, sum;
    MPI_Request request;
};

static void *start_reduction(void *argument)
{
    struct reduction *reduction = argument;
    MPI_Iallreduce(&reduction->one, &reduction->sum, 1, MPI_INT, reduction->op, rings[2].comm,
                   &reduction->request);
    return NULL;
}

/* The progress thread may not run the operation, so rank 0's wait on another endpoint must. */
static void users_operation_runs_during_another_wait(struct ring world)
{
    struct reduction reduction = {.one = 1};
    MPI_Op_create(add_ints, 1, &reduction.op);
    if (world.rank != 0)
        usleep(20000);
    pthread_t thread;
    pthread_create(&thread, NULL, start_reduction, &reduction);
    pthread_join(thread, NULL);
    if (world.rank != 0)
        finish(&reduction.request);
    MPI_Barrier(rings[3].comm);
    finish(&reduction.request);
    CHECK_EQUAL(reduction.sum, world.size);
    MPI_Op_free(&reduction.op);
}

/* The failure goes to the handler of a communicator that only the request still has. */
static void request_outlives_its_communicator(struct ring world)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    char byte;
    MPI_Request receive, send = send_next(ring_of(comm), 1, SHORT);
    MPI_Irecv(&byte, 1, MPI_BYTE, world.previous, 1, comm, &receive);
    MPI_Comm_free(&comm);
    CHECK_ERROR(MPI_Wait(&receive, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE, "24 bytes");
    finish(&send);
}

static void *construct_and_talk(void *parent)
{
    const struct ring *ring = parent;
    for (int round = 0; round < ROUNDS / ring->size + 2; round++) {
        MPI_Comm comm;
        MPI_Request request;
        if (round % 2) {
            MPI_Comm_split(ring->comm, 0, ring->rank, &comm);
        } else {
            MPI_Comm_idup(ring->comm, &comm, &request);
            finish(&request);
        }
        request = send_next(ring_of(comm), round, round % 3 ? SHORT : LONG);
        RECEIVE_PREVIOUS(ring_of(comm), MPI_ANY_SOURCE, round, round, round % 3 ? SHORT : LONG);
        MPI_Comm_free(&comm);
        finish(&request);
    }
    return NULL;
}

static void threads_construct_at_once(struct ring world)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, construct_and_talk, &rings[i]);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

int main(void)
{
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    payload(0, LONG);
    for (int i = 0; i < COMMS; i++) {
        MPI_Comm comm;
        MPI_Comm_dup(WORLD, &comm);
        rings[i] = ring_of(comm);
    }
    RUN_ON_ALL(sends_advance_during_other_receives, flood_on_one_does_not_stop_another,
               any_request_ends_a_wait, one_buffer_serves_all,
               users_operation_runs_during_another_wait, request_outlives_its_communicator,
               threads_construct_at_once);
    for (int i = 0; i < COMMS; i++)
        MPI_Comm_free(&rings[i].comm);
    MPI_Finalize();
}
