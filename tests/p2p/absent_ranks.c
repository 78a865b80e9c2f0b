/* Transfers between ranks that stay outside MPI until their bytes are in place, or the other has
 * finished. Each case repeats so often that one step a second would take minutes. */
#include "outside.h"

enum { REPEATS = 150, PARTITIONS = 4 };

/* With `is_late`, the sender is asleep by the time that the receive is posted. */
static void receiver_is_outside(struct ring ring, int bytes, bool is_late)
{
    if (ring.rank == 0) {
        MPI_Ssend(payload(rounds, bytes), bytes, MPI_BYTE, 1, 0, WORLD);
        tell_finished();
        return;
    }
    const int seed = rounds;
    char *inbox = new_inbox(bytes);
    MPI_Request request;
    if (is_late)
        usleep(seed % 50 ? 2000 : 30000);
    MPI_Irecv(inbox, bytes, MPI_BYTE, 0, 0, WORLD, &request);
    stay_outside_until_other_finishes();
    finish(&request);
    CHECK_INBOX(inbox, bytes, seed, bytes);
}

static void short_receive(struct ring ring)
{
    receiver_is_outside(ring, SHORT, false);
}

static void long_receive(struct ring ring)
{
    receiver_is_outside(ring, LONG, false);
}

static void late_receive(struct ring ring)
{
    receiver_is_outside(ring, SHORT, true);
}

static void send_of(struct ring ring, bool is_buffered)
{
    if (ring.rank == 1) {
        RECEIVE_PREVIOUS(ring, 0, rounds, rounds, LONG);
        tell_finished();
        return;
    }
    MPI_Request request = MPI_REQUEST_NULL;
    if (is_buffered)
        MPI_Bsend(payload(rounds, LONG), LONG, MPI_BYTE, 1, rounds, WORLD);
    else
        request = send_next(ring, rounds, LONG);
    stay_outside_until_other_finishes();
    finish(&request);
}

static void long_send(struct ring ring)
{
    send_of(ring, false);
}

static void buffered_send(struct ring ring)
{
    send_of(ring, true);
}

/* No call may tell a rank that the bytes have come, so this looks at the last of them. */
__attribute__((no_sanitize("thread"))) static bool has_last_byte(const volatile char *inbox)
{
    return inbox[LONG - 1] == 0;
}

static void both_are_outside(struct ring ring)
{
    static const char zeros[LONG];
    MPI_Request request;
    char *inbox = new_inbox(LONG);
    if (ring.rank == 0) {
        MPI_Isend(zeros, LONG, MPI_BYTE, 1, 0, WORLD, &request);
        stay_outside_until_other_finishes();
    } else {
        MPI_Irecv(inbox, LONG, MPI_BYTE, 0, 0, WORLD, &request);
        while (!has_last_byte(inbox))
            usleep(100);
        tell_finished();
    }
    finish(&request);
    CHECK(ring.rank == 0 || memcmp(inbox, zeros, LONG) == 0);
    discard(inbox, LONG);
}

static void partitioned(struct ring ring)
{
    const int seed = rounds;
    const size_t bytes = (size_t)PARTITIONS * LONG;
    char *buffer = ring.rank == 0 ? new_message(seed, bytes) : new_inbox(bytes);
    MPI_Request request;
    if (ring.rank == 0)
        MPI_Psend_init(buffer, PARTITIONS, LONG, MPI_BYTE, 1, 0, WORLD, MPI_INFO_NULL, &request);
    else
        MPI_Precv_init(buffer, PARTITIONS, LONG, MPI_BYTE, 0, 0, WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    for (int i = 0; ring.rank == 0 && i < PARTITIONS; i++)
        MPI_Pready(i, request);
    const bool is_outside = ring.rank == seed % 2;
    if (is_outside)
        stay_outside_until_other_finishes();
    finish(&request);
    if (!is_outside)
        tell_finished();
    MPI_Request_free(&request);
    CHECK_INBOX(buffer, bytes, seed, bytes);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    CHECK_EQUAL(world_size(), 2);
    open_counter();
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int i = 0; i < REPEATS; i++)
        RUN_ON_ALL(short_receive, long_receive, late_receive, long_send, buffered_send,
                   both_are_outside, partitioned);
    MPI_Finalize();
}
