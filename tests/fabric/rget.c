/* Long messages in the RGET rendezvous, and each way in which their RTS can end.
 * Every rank sends to the next. */
#include "check.h"

/* More messages than a block has work requests. */
enum { BYTES = 70 << 10, MESSAGES = 40, GUARD = 0xee };

static unsigned char sent[MESSAGES][BYTES], got[MESSAGES][2 * BYTES];
static int next, last;

static unsigned char byte_of(int rank, int message, int place)
{
    return (unsigned char)(place % 251 + 7 * message + rank);
}

static void check_message(int message, int bytes, int stride)
{
    for (int i = 0; i < bytes; i++)
        CHECK_EQUAL(got[message][(size_t)i * stride], byte_of(last, message, i));
    CHECK_EQUAL(got[message][(size_t)(bytes - 1) * stride + 1], GUARD);
    memset(got[message], GUARD, sizeof got[message]);
}

/* Once it returns, the last rank's RTS are all here. */
static void send_all(int count, MPI_Request *sends)
{
    for (int i = 0; i < count; i++)
        MPI_Isend(sent[i], BYTES, MPI_BYTE, next, i, MPI_COMM_WORLD, &sends[i]);
    MPI_Sendrecv(NULL, 0, MPI_BYTE, next, MESSAGES, NULL, 0, MPI_BYTE, last, MESSAGES,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void test_received_late_and_backwards(void)
{
    MPI_Request sends[MESSAGES];
    send_all(MESSAGES, sends);
    for (int i = MESSAGES - 1; i >= 0; i--) {
        MPI_Recv(got[i], 2 * BYTES, MPI_BYTE, last, i, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        check_message(i, BYTES, 1);
    }
    MPI_Waitall(MESSAGES, sends, MPI_STATUSES_IGNORE);
}

static void test_places_that_cannot_be_read_into(void)
{
    MPI_Datatype every_other;
    MPI_Type_vector(BYTES, 1, 2, MPI_BYTE, &every_other);
    MPI_Type_commit(&every_other);
    MPI_Request sends[3];
    send_all(3, sends);
    MPI_Recv(got[0], 1, every_other, last, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    check_message(0, BYTES, 2);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Recv(got[1], BYTES - 1, MPI_BYTE, last, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE),
                MPI_ERR_TRUNCATE, "the buffer holds");
    check_message(1, BYTES - 1, 1);
    CHECK_ERROR(MPI_Recv(NULL, 0, MPI_BYTE, last, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE),
                MPI_ERR_TRUNCATE, "the buffer holds 0");
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Waitall(3, sends, MPI_STATUSES_IGNORE);
    MPI_Type_free(&every_other);
}

/* The requests' handles serve again, so a key that stayed behind would be taken for a new one.
 */
static void test_cancelled(void)
{
    MPI_Request sends[MESSAGES];
    send_all(MESSAGES, sends);
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Status status;
        int is_cancelled;
        MPI_Cancel(&sends[i]);
        MPI_Wait(&sends[i], &status);
        MPI_Test_cancelled(&status, &is_cancelled);
        CHECK(is_cancelled);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    next = (world_rank() + 1) % world_size();
    last = (world_rank() + world_size() - 1) % world_size();
    memset(got, GUARD, sizeof got);
    for (int message = 0, rank = world_rank(); message < MESSAGES; message++)
        for (int i = 0; i < BYTES; i++)
            sent[message][i] = byte_of(rank, message, i);
    /* The first round also makes the connections. */
    test_received_late_and_backwards();
    test_places_that_cannot_be_read_into();
    test_cancelled();
    test_received_late_and_backwards();
    MPI_Finalize();
    return 0;
}
