/* On three ranks. Rank 0 holds its fill of unexpected messages, and the others send on. It then
 * probes for and receives those in a random order, which must match as if its queue were short. */
#include "traffic.h"

enum { BALLAST = 4200, BALLAST_BYTES = 16000, SENT = 3000, TAGS = 40, CANCELLED_EVERY = 7 };
enum { RANKS = 3, DONE = 1 << 14 };

static MPI_Comm ballast, signals;

static int tag_of(int message)
{
    return message % 5 ? message * message % TAGS : TAGS + message;
}

static int bytes_of(int message)
{
    return message % 100;
}

static void send_ballast(MPI_Request *requests)
{
    for (int i = 0; i < BALLAST; i++)
        MPI_Isend(payload(i, BALLAST_BYTES), BALLAST_BYTES, MPI_BYTE, 0, 0, ballast, &requests[i]);
}

static void send_and_cancel_some(int rank)
{
    static MPI_Request requests[SENT];
    /* Until it hears that rank 0 is full, this mixes eager messages with RTS. */
    for (int i = 0; i < SENT; i++)
        (i % CANCELLED_EVERY == 0 || i % 10 ? MPI_Issend : MPI_Isend)(
            payload(i + rank, bytes_of(i)), bytes_of(i), MPI_BYTE, 0, tag_of(i), WORLD,
            &requests[i]);
    for (int i = 0; i < SENT; i += CANCELLED_EVERY) {
        MPI_Status status;
        int was_cancelled;
        MPI_Cancel(&requests[i]);
        MPI_Wait(&requests[i], &status);
        MPI_Test_cancelled(&status, &was_cancelled);
        CHECK(was_cancelled);
    }
    MPI_Send(NULL, 0, MPI_BYTE, 0, DONE, signals);
    MPI_Waitall(SENT, requests, MPI_STATUSES_IGNORE);
}

static bool is_gone[RANKS][SENT];

/* SENT if there is none. */
static int oldest(int source, int tag)
{
    int i = 0;
    while (i < SENT && (is_gone[source][i] || (tag != MPI_ANY_TAG && tag != tag_of(i))))
        i++;
    return i;
}

static bool take_one(int source, int tag, bool by_handle)
{
    int found;
    MPI_Status probed, status;
    MPI_Message message;
    MPI_Iprobe(source, tag, WORLD, &found, &probed);
    CHECK_EQUAL(found,
                (source != 2 && oldest(1, tag) < SENT) || (source != 1 && oldest(2, tag) < SENT));
    if (!found)
        return false;
    const int sender = probed.MPI_SOURCE, i = oldest(sender, tag);
    CHECK(i < SENT && (source == MPI_ANY_SOURCE || source == sender));
    CHECK_STATUS(&probed, sender, tag_of(i), bytes_of(i));
    char *inbox = new_inbox(bytes_of(i));
    if (by_handle) {
        MPI_Mprobe(sender, tag, WORLD, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(inbox, bytes_of(i), MPI_BYTE, &message, &status);
    } else {
        MPI_Recv(inbox, bytes_of(i), MPI_BYTE, sender, tag, WORLD, &status);
    }
    CHECK_STATUS(&status, sender, tag_of(i), bytes_of(i));
    CHECK_INBOX(inbox, bytes_of(i), i + sender, bytes_of(i));
    return is_gone[sender][i] = true;
}

static void receive_in_any_order(void)
{
    int left = 2 * SENT;
    for (int source = 1; source < RANKS; source++) {
        MPI_Recv(NULL, 0, MPI_BYTE, source, DONE, signals, MPI_STATUS_IGNORE);
        for (int i = 0; i < SENT; i += CANCELLED_EVERY, left--)
            is_gone[source][i] = true;
    }
    for (uint64_t random = 1; left;) {
        const int source = (int)random_below(&random, RANKS),
                  like = (int)random_below(&random, SENT);
        left -= take_one(source ? source : MPI_ANY_SOURCE, like % 4 ? tag_of(like) : MPI_ANY_TAG,
                         random_below(&random, 2));
    }
    CHECK(!take_one(MPI_ANY_SOURCE, MPI_ANY_TAG, false));
}

int main(void)
{
    static MPI_Request requests[BALLAST];
    static char inbox[BALLAST_BYTES];
    MPI_Init(NULL, NULL);
    CHECK_EQUAL(world_size(), RANKS);
    MPI_Comm_dup(WORLD, &ballast);
    MPI_Comm_dup(WORLD, &signals);
    const int rank = world_rank();
    if (rank == 0) {
        /* Messages to itself are all here at once, whereas another rank's might be throttled. */
        send_ballast(requests);
        for (int other = 1; other < RANKS; other++)
            MPI_Send(NULL, 0, MPI_BYTE, other, 0, signals);
        receive_in_any_order();
        for (int i = 0; i < BALLAST; i++)
            MPI_Recv(inbox, BALLAST_BYTES, MPI_BYTE, 0, 0, ballast, MPI_STATUS_IGNORE);
        MPI_Waitall(BALLAST, requests, MPI_STATUSES_IGNORE);
    } else {
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, signals, MPI_STATUS_IGNORE);
        send_and_cancel_some(rank);
    }
    MPI_Comm_free(&ballast);
    MPI_Comm_free(&signals);
    MPI_Finalize();
}
