/* overlap FOLDER
 *
 * Rank 0 starts operations and then stays outside MPI, until rank 1 makes a file to say that its
 * side of them is complete. Each case has a new communicator, so with several endpoints the
 * connection is made meanwhile too. A case takes so many dependent steps that a progress thread
 * which came only once a second would not finish it. */
#include <fcntl.h>
#include <unistd.h>

#include "p2p/traffic.h"

enum { STEPS = 100, MOST_BYTES = 9 << 20, PATIENCE_MS = 60000 };

static const char *folder;

static void meet_outside_mpi(struct ring ring)
{
    static int count;
    char path[4096];
    snprintf(path, sizeof path, "%s/%d", folder, count++);
    if (ring.rank == 1)
        CHECK(close(open(path, O_CREAT | O_WRONLY, 0600)) == 0);
    for (int waited = 0; access(path, F_OK) != 0; waited++) {
        CHECK_THAT(waited < PATIENCE_MS, "case %d stands still", count);
        usleep(1000);
    }
}

/* Rank 1 pauses between its steps, so that rank 0's progress thread goes back to sleep. */
static void run(bool is_sending, int steps, int bytes, MPI_Datatype type, int count)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    struct ring ring = ring_of(comm);
    MPI_Request requests[STEPS];
    char *inboxes[STEPS] = {0};
    for (int i = 0; i < steps; i++) {
        if (is_sending == (ring.rank == 0))
            MPI_Issend(payload(i, bytes), count, type, ring.next, 0, comm, &requests[i]);
        else
            MPI_Irecv(inboxes[i] = new_inbox(bytes), count, type, ring.next, 0, comm, &requests[i]);
        if (ring.rank == 1) {
            MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
            usleep(1500);
        }
    }
    meet_outside_mpi(ring);
    MPI_Waitall(steps, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < steps && inboxes[i]; i++)
        CHECK_INBOX(inboxes[i], bytes, i, bytes);
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK(argc == 2 && world_size() == 2);
    folder = argv[1];
    payload(0, MOST_BYTES);
    /* Its packed pieces fill the socket, and the rest of one is spilled. */
    MPI_Datatype swapped;
    int half = MOST_BYTES / 2;
    MPI_Type_indexed(2, (int[]){half, half}, (int[]){half, 0}, MPI_BYTE, &swapped);
    MPI_Type_commit(&swapped);
    for (int is_sending = 0; is_sending < 2; is_sending++) {
        run(is_sending, STEPS, SHORT, MPI_BYTE, SHORT);
        run(is_sending, STEPS, LONG, MPI_BYTE, LONG);
        run(is_sending, 2, MOST_BYTES, MPI_BYTE, MOST_BYTES);
        run(is_sending, 2, MOST_BYTES, swapped, 1);
    }
    MPI_Type_free(&swapped);
    MPI_Finalize();
    return 0;
}
