/* Usage: buffering send|isend|polled|rest COUNT BYTES
 *
 * Rank 0 sends, and rank 1 receives only after a barrier, which the standard does not promise to
 * work. With "polled" it tests a nonblocking barrier. With "rest" it waits until rank 0 is held
 * back, and receives all but the last message before the barrier. Rank 1 prints by how many MiB its
 * peak memory grew. */
#include "traffic.h"

enum { TAGS = 3 };

static int count, bytes;

/* Some are of the next sizes that are held in other ways. */
static int bytes_of(int i)
{
    return i % 50000 == 49998 ? 600 : i % 50000 == 49999 ? 9000 : bytes;
}

static void send_all(bool blocking)
{
    MPI_Request *requests = calloc(blocking ? 1 : count, sizeof *requests);
    for (int i = 0; i < count; i++)
        if (blocking)
            MPI_Send(payload(i, bytes_of(i)), bytes_of(i), MPI_BYTE, 1, i % TAGS, WORLD);
        else
            MPI_Isend(payload(i, bytes_of(i)), bytes_of(i), MPI_BYTE, 1, i % TAGS, WORLD,
                      &requests[i]);
    MPI_Waitall(blocking ? 0 : count, requests, MPI_STATUSES_IGNORE);
    free(requests);
}

/* One tag first, and then the rest in order. */
static void receive_all(void)
{
    static char inbox[16000];
    for (int pass = 0; pass < 2; pass++)
        for (int i = 0; i < count; i++) {
            MPI_Status status;
            if ((i % TAGS == 1) == pass)
                continue;
            MPI_Recv(inbox, sizeof inbox, MPI_BYTE, i % 2 ? 0 : MPI_ANY_SOURCE,
                     pass ? MPI_ANY_TAG : 1, WORLD, &status);
            CHECK_STATUS(&status, 0, i % TAGS, bytes_of(i));
            CHECK(memcmp(inbox, payload(i, bytes_of(i)), (size_t)bytes_of(i)) == 0);
        }
}

static void barrier(bool polled)
{
    MPI_Request request;
    MPI_Ibarrier(WORLD, &request);
    for (int done = !polled; !done;)
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* A send that was held back must not go on waiting once the receiver has room again. */
static void send_after_a_flood(int rank)
{
    static char inbox[16000];
    if (rank == 0) {
        MPI_Request *requests = calloc(count + 1, sizeof *requests);
        for (int i = 0; i <= count; i++)
            MPI_Isend(payload(i, bytes), bytes, MPI_BYTE, 1, i == count, WORLD, &requests[i]);
        MPI_Waitall(count + 1, requests, MPI_STATUSES_IGNORE);
        free(requests);
    } else {
        MPI_Probe(0, 1, WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < count; i++)
            MPI_Recv(inbox, bytes, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(WORLD);
    if (rank == 1) {
        MPI_Recv(inbox, bytes, MPI_BYTE, 0, 1, WORLD, MPI_STATUS_IGNORE);
        CHECK(memcmp(inbox, payload(count, bytes), (size_t)bytes) == 0);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(NULL, NULL);
    CHECK(argc == 4 && world_size() == 2);
    count = (int)strtol(argv[2], NULL, 10);
    bytes = (int)strtol(argv[3], NULL, 10);
    const int rank = world_rank();
    const long before = process_status("VmHWM");
    if (strcmp(argv[1], "rest") == 0) {
        send_after_a_flood(rank);
    } else {
        if (rank == 0)
            send_all(strcmp(argv[1], "isend") != 0);
        barrier(strcmp(argv[1], "polled") == 0);
        if (rank == 1)
            receive_all();
    }
    if (rank == 1)
        printf("%ld\n", (process_status("VmHWM") - before) >> 10);
    MPI_Finalize();
}
