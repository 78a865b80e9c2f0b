/* Correct programs for two ranks, which the checker must neither accuse nor slow to a crawl. */
#include "p2p/outside.h"

#define WORLD MPI_COMM_WORLD

enum { MANY = 100000, COLUMNS = 1500 };

static int rank, words[MANY];
static MPI_Request requests[MANY];

static void ignore_error(MPI_Session *session, int *code, ...)
{
}

static void handler_from_before_the_start(void)
{
    MPI_Errhandler handler, again;
    MPI_Session first, second;
    MPI_Session_create_errhandler(ignore_error, &handler);
    MPI_Session_init(MPI_INFO_NULL, handler, &first);
    MPI_Session_get_errhandler(first, &again);
    MPI_Errhandler_free(&again);
    MPI_Session_init(MPI_INFO_NULL, handler, &second);
    MPI_Errhandler_free(&handler);
    MPI_Session_finalize(&first);
    MPI_Session_finalize(&second);
}

static void add(void *in, void *inout, int *count, MPI_Datatype *type)
{
    MPI_Reduce_local(in, inout, *count, *type, MPI_SUM);
}

static void operation_that_calls_mpi(void)
{
    MPI_Op op;
    int one = 1, sum = 0;
    MPI_Op_create(add, 1, &op);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, op, WORLD);
    CHECK_EQUAL(sum, 2);
    MPI_Op_free(&op);
}

/* A held send needs an answer from the receiver's progress thread. */
static void receiver_outside_mpi(void)
{
    open_counter();
    for (int i = 0; i < 100; i++) {
        if (rank == 1)
            MPI_Irecv(words, 1, MPI_INT, 0, 0, WORLD, requests);
        MPI_Barrier(WORLD);
        if (rank == 1) {
            stay_outside_until_other_finishes();
            MPI_Wait(requests, MPI_STATUS_IGNORE);
            CHECK_EQUAL(words[0], i);
        } else {
            usleep(2000);
            MPI_Send(&i, 1, MPI_INT, 1, 0, WORLD);
            tell_finished();
        }
    }
}

/* The request is freed after its message has matched, and before the data has come. */
static void freed_receive(void)
{
    words[MANY - 1] = rank == 0;
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Issend(words, MANY, MPI_INT, 1, 0, WORLD, requests);
        MPI_Send(NULL, 0, MPI_INT, 1, 1, WORLD);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
        MPI_Send(NULL, 0, MPI_INT, 1, 2, WORLD);
    } else {
        MPI_Irecv(words, MANY, MPI_INT, 0, 0, WORLD, requests);
        MPI_Sendrecv(NULL, 0, MPI_INT, 0, 0, NULL, 0, MPI_INT, 0, 1, WORLD, MPI_STATUS_IGNORE);
        MPI_Request_free(requests);
        MPI_Recv(NULL, 0, MPI_INT, 0, 2, WORLD, MPI_STATUS_IGNORE);
    }
    CHECK_EQUAL(words[MANY - 1], 1);
}

static void many_wildcards_ended_backwards(void)
{
    for (int i = 0; rank == 1 && i < MANY; i++)
        MPI_Irecv(&words[i], 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[i]);
    for (int i = 0; rank == 0 && i < MANY; i++)
        MPI_Send(&i, 1, MPI_INT, 1, i, WORLD);
    for (int i = MANY - 1; rank == 1 && i >= 0; i--) {
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        CHECK_EQUAL(words[i], i);
    }
}

static void many_unexpected_tags(void)
{
    for (int i = 0; rank == 0 && i < MANY; i++)
        MPI_Isend(words, 1, MPI_INT, 1, i, WORLD, &requests[i]);
    MPI_Barrier(WORLD);
    for (int i = MANY - 1; rank == 1 && i >= 0; i--)
        MPI_Recv(words, 1, MPI_INT, MPI_ANY_SOURCE, i, WORLD, MPI_STATUS_IGNORE);
    MPI_Waitall(MANY, requests, MPI_STATUSES_IGNORE);
}

static void all_columns_at_once(void)
{
    static char matrix[COLUMNS][COLUMNS];
    MPI_Datatype column;
    MPI_Type_vector(COLUMNS, 1, COLUMNS, MPI_CHAR, &column);
    MPI_Type_commit(&column);
    for (int i = 0; i < COLUMNS; i++) {
        matrix[i][i] = rank == 0;
        if (rank == 0)
            MPI_Send(&matrix[0][i], 1, column, 1, 0, WORLD);
    }
    for (int i = 0; rank == 1 && i < COLUMNS; i++)
        MPI_Irecv(&matrix[0][i], 1, column, 0, 0, WORLD, &requests[i]);
    MPI_Waitall(COLUMNS, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < COLUMNS; i++)
        CHECK_EQUAL(matrix[i][i], 1);
    MPI_Type_free(&column);
}

static void short_messages_in_a_long_buffer(void)
{
    static int buffer[1 << 18];
    for (int i = 0; i < MANY; i++) {
        MPI_Irecv(buffer, 1 << 18, MPI_INT, 0, 0, MPI_COMM_SELF, requests);
        MPI_Send(&i, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
        CHECK_EQUAL(buffer[0], i);
    }
}

int main(int argc, char **argv)
{
    handler_from_before_the_start();
    MPI_Init(&argc, &argv);
    rank = world_rank();
    operation_that_calls_mpi();
    receiver_outside_mpi();
    freed_receive();
    many_wildcards_ended_backwards();
    many_unexpected_tags();
    all_columns_at_once();
    if (rank == 0)
        short_messages_in_a_long_buffer();
    return MPI_Finalize();
}
