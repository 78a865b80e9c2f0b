/* Races with MPI's use of a buffer, and between threads that only MPI could order. */
#include <pthread.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <unistd.h>

#include "memory_tools/cases.h"

enum { BYTES = 1 << 20 };

static MPI_Comm comms[2];
static char *shared;
/* Puts the threads in an order that ThreadSanitizer does not know. */
static atomic_int stage;

static void reach_stage(int number)
{
    atomic_store_explicit(&stage, number, memory_order_relaxed);
}

static void await_stage(int number)
{
    while (atomic_load_explicit(&stage, memory_order_relaxed) < number)
        usleep(100);
}

static void run_threads(void *(*first)(void *), void *(*second)(void *))
{
    shared = calloc(BYTES, 1);
    reach_stage(0);
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    for (int i = 0; i < 2; i++)
        CHECK(pthread_create(&threads[i], NULL, i ? second : first, NULL) == 0);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < 2; i++)
        MPI_Comm_free(&comms[i]);
    free(shared);
}

/* The sleep leaves the messages to the progress thread. */
CASE(store_to_pending_send)
{
    for (int round = 0; round < 4; round++) {
        char *out = calloc(BYTES, 1), *in = malloc(BYTES);
        MPI_Request requests[2];
        MPI_Irecv(in, BYTES, MPI_BYTE, !rank, 0, WORLD, &requests[0]);
        MPI_Isend(out, BYTES, MPI_BYTE, !rank, 0, WORLD, &requests[1]); /* FAULT */
        usleep(5000);
        if (is_faulty)
            *(volatile char *)out = 1;
        CHECK(out[1] == 0);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        out[0] = in[1];
        free(out);
        free(in);
    }
}

// NOLINTNEXTLINE(readability-non-const-parameter)
static void add(void *in, void *inout, int *count, MPI_Datatype *type)
{
    *(long *)inout += *(long *)in;
}

CASE(load_from_pending_result)
{
    long one = 1, sum = 0;
    MPI_Op op;
    MPI_Op_create(add, true, &op);
    MPI_Request request;
    MPI_Iallreduce(&one, &sum, 1, MPI_LONG, op, WORLD, &request); /* FAULT */
    CHECK(!is_faulty || *(volatile long *)&sum >= 0);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(sum == 2);
    MPI_Op_free(&op);
}

/* Rank 1 passes word from rank 0's first thread to its second, on another communicator. */
static void *store_and_tell(void *unused)
{
    if (rank == 0) {
        shared[0] = 1;
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, comms[0]);
        reach_stage(1);
    } else {
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, comms[0], MPI_STATUS_IGNORE);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, comms[1]);
    }
    return NULL;
}

static void *hear_and_store(void *unused)
{
    if (rank == 1)
        return NULL;
    await_stage(1);
    MPI_Send(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, comms[0]);
    if (is_faulty)
        shared[0]++; /* FAULT */
    MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, comms[1], MPI_STATUS_IGNORE);
    shared[0]++;
    return NULL;
}

CASE(order_through_another_rank)
{
    run_threads(store_and_tell, hear_and_store);
}

static void *receive_first_half(void *unused)
{
    char *half = shared;
    MPI_Sendrecv("a", 1, MPI_CHAR, !rank, 0, half, BYTES / 2, MPI_CHAR, !rank, 0, comms[0],
                 MPI_STATUS_IGNORE);
    reach_stage(1);
    return NULL;
}

static void *receive_second_half(void *unused)
{
    await_stage(1);
    char *half = shared + BYTES / 2 - is_faulty;
    MPI_Send("b", 1, MPI_CHAR, !rank, 0, comms[0]);
    MPI_Recv(half, BYTES / 2, MPI_CHAR, !rank, 0, comms[0], MPI_STATUS_IGNORE); /* FAULT */
    return NULL;
}

CASE(two_receives_into_one_buffer)
{
    run_threads(receive_first_half, receive_second_half);
}

static MPI_Win win;

static void *get_and_wait(void *unused)
{
    MPI_Request request;
    MPI_Rget(shared, 1, MPI_CHAR, !rank, 0, 1, MPI_CHAR, win, &request);
    reach_stage(1);
    await_stage(2);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    shared[0]++;
    return NULL;
}

static void *flush(void *unused)
{
    await_stage(1);
    MPI_Win_flush_all(win);
    reach_stage(2);
    return NULL;
}

CASE(request_that_another_thread_has_flushed)
{
    char part = 0;
    MPI_Win_create(&part, 1, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_lock_all(0, win);
    run_threads(get_and_wait, flush);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

static jmp_buf after_error;

// NOLINTNEXTLINE(readability-non-const-parameter)
static void jump(MPI_Comm *comm, int *code, ...)
{
    longjmp(after_error, 1);
}

/* The sanitizer fails a thread that ends while its accesses are ignored. */
static void *leave_by_handler(void *unused)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(jump, &handler);
    MPI_Comm_set_errhandler(comms[0], handler);
    MPI_Errhandler_free(&handler);
    if (!setjmp(after_error))
        MPI_Comm_call_errhandler(comms[0], MPI_ERR_OTHER);
    return NULL;
}

static void *end_job(void *unused)
{
    if (is_faulty)
        MPI_Abort(WORLD, 7);
    return NULL;
}

CASE(ending_within_a_call)
{
    run_threads(leave_by_handler, end_job);
}

int main(int argc, char **argv)
{
    return run_cases(argv + 1, MPI_THREAD_MULTIPLE);
}
