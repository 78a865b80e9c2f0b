/* busy_threads CASE
 *
 * Operations that must advance while their rank's threads are in MPI for something else. Each case
 * repeats so often that one step a second would outlast the test. */
#include <pthread.h>

#include "outside.h"

enum { REPEATS = 60, ASLEEP_MICROSECONDS = 25000 };
enum tag { DATA, WAKE, ANSWER };

static MPI_Comm other;
static int rank;

static void receive_while_outside(void)
{
    char *inbox = new_inbox(LONG);
    MPI_Request request;
    MPI_Irecv(inbox, LONG, MPI_BYTE, 0, DATA, WORLD, &request);
    MPI_Send(NULL, 0, MPI_BYTE, 0, ANSWER, other);
    stay_outside_until_other_finishes();
    finish(&request);
    CHECK_INBOX(inbox, LONG, DATA, LONG);
}

static MPI_Request send_to_absent_receiver(void)
{
    MPI_Recv(NULL, 0, MPI_BYTE, 1, ANSWER, other, MPI_STATUS_IGNORE);
    usleep(2000);
    return send_next(ring_of(WORLD), DATA, LONG);
}

/* The sender is never idle, since each of its polls finds a message from itself. */
static void polling_sender(void)
{
    if (rank == 1) {
        receive_while_outside();
        return;
    }
    MPI_Request request = send_to_absent_receiver();
    for (int flag = 0; !flag; MPI_Recv(NULL, 0, MPI_BYTE, 0, WAKE, WORLD, MPI_STATUS_IGNORE)) {
        MPI_Request own;
        MPI_Isendrecv(NULL, 0, MPI_BYTE, 0, WAKE, NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, WORLD, &own);
        MPI_Request_free(&own);
        MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
    }
    tell_finished();
}

static void *sleep_in_receive(void *comm)
{
    MPI_Recv(NULL, 0, MPI_BYTE, rank, WAKE, *(MPI_Comm *)comm, MPI_STATUS_IGNORE);
    return NULL;
}

static pthread_t start_sleeper(MPI_Comm *comm)
{
    pthread_t thread;
    pthread_create(&thread, NULL, sleep_in_receive, comm);
    usleep(ASLEEP_MICROSECONDS);
    return thread;
}

static void end_sleeper(pthread_t thread, MPI_Comm comm)
{
    MPI_Send(NULL, 0, MPI_BYTE, rank, WAKE, comm);
    pthread_join(thread, NULL);
}

/* No call may tell a rank that the bytes have come, so this looks at them. */
__attribute__((no_sanitize("thread"))) static bool has_come(const volatile char *inbox)
{
    return inbox[LONG - 1] == 0;
}

static void send_beside_sleeper(void)
{
    static const char zeros[LONG];
    MPI_Request request;
    if (rank == 0) {
        const pthread_t thread = start_sleeper(&(MPI_Comm){WORLD});
        MPI_Isend(zeros, LONG, MPI_BYTE, 1, DATA, WORLD, &request);
        stay_outside_until_other_finishes();
        finish(&request);
        end_sleeper(thread, WORLD);
        return;
    }
    char *inbox = new_inbox(LONG);
    MPI_Irecv(inbox, LONG, MPI_BYTE, 0, DATA, WORLD, &request);
    while (!has_come(inbox))
        usleep(100);
    tell_finished();
    finish(&request);
    discard(inbox, LONG);
}

static void *probe_once(void *unused)
{
    usleep(ASLEEP_MICROSECONDS);
    for (int i = 0; i < 2; i++)
        anything_waits(other);
    tell_finished();
    while (*finished == rounds)
        usleep(100);
    return NULL;
}

/* Another thread becomes the last to have used the communicator on which the message comes. */
static void wait_for_any(void)
{
    if (rank == 1) {
        stay_outside_until_other_finishes();
        MPI_Send(NULL, 0, MPI_BYTE, 0, DATA, other);
        stay_outside_until_other_finishes();
        return;
    }
    MPI_Request requests[2];
    MPI_Irecv(NULL, 0, MPI_BYTE, 1, DATA, WORLD, &requests[0]);
    MPI_Irecv(NULL, 0, MPI_BYTE, 1, DATA, other, &requests[1]);
    const int next = rounds + 2;
    pthread_t thread;
    pthread_create(&thread, NULL, probe_once, NULL);
    int index;
    MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
    CHECK_EQUAL(index, 1);
    *finished = next;
    pthread_join(thread, NULL);
    rounds = next;
    MPI_Cancel(&requests[0]);
    finish(&requests[0]);
}

static atomic_int additions;

static void add_ints(void *in, void *inout, int *count, MPI_Datatype *type)
{
    *(int *)inout += *(int *)in;
    additions++;
}

/* Rank 0 lets the progress thread take the reduction over, and then only tests on another
 * communicator. */
static void users_operation(void)
{
    MPI_Op op;
    MPI_Op_create(add_ints, 0, &op);
    int one = 1, sum = 0;
    MPI_Request request;
    if (rank == 1)
        usleep(3000);
    MPI_Ireduce(&one, &sum, 1, MPI_INT, op, 0, other, &request);
    if (rank == 0) {
        usleep(6000);
        for (; !additions; usleep(1000))
            anything_waits(WORLD);
        additions = 0;
        stay_outside_until_other_finishes();
    }
    finish(&request);
    if (rank == 1)
        tell_finished();
    CHECK(rank == 1 || sum == 2);
    MPI_Op_free(&op);
}

/* The answer shows that the buffer is free, while a sleeping thread has yet to learn that. */
static void buffer_for_one(void)
{
    static char buffer[LONG + MPI_BSEND_OVERHEAD];
    MPI_Buffer_attach(buffer, sizeof buffer);
    const pthread_t thread = start_sleeper(&other);
    for (int i = 0; i < 20; i++) {
        if (rank == 0) {
            MPI_Bsend(payload(DATA, LONG), LONG, MPI_BYTE, 1, DATA, other);
            MPI_Recv(NULL, 0, MPI_BYTE, 1, ANSWER, WORLD, MPI_STATUS_IGNORE);
        } else {
            RECEIVE_PREVIOUS(ring_of(other), 0, DATA, DATA, LONG);
            MPI_Send(NULL, 0, MPI_BYTE, 0, ANSWER, WORLD);
        }
    }
    end_sleeper(thread, other);
    MPI_Buffer_detach(&(void *){NULL}, &(int){0});
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"polling_sender", polling_sender},
                 {"send_beside_sleeper", send_beside_sleeper},
                 {"wait_for_any", wait_for_any},
                 {"users_operation", users_operation},
                 {"buffer_for_one", buffer_for_one}};
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    CHECK_EQUAL(world_size(), 2);
    open_counter();
    payload(0, LONG);
    rank = world_rank();
    MPI_Comm_dup(WORLD, &other);
    int chosen = 0;
    while (strcmp(cases[chosen].name, argv[1]) != 0)
        CHECK(++chosen < LENGTH(cases));
    for (int i = 0; i < REPEATS; i++) {
        cases[chosen].run();
        MPI_Barrier(WORLD);
    }
    MPI_Comm_free(&other);
    MPI_Finalize();
}
