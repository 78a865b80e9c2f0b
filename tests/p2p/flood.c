/*
 * Usage: flood send|isend COUNT BYTES
 *
 * Rank 0 floods rank 1, which is busy in other MPI calls. Rank 1 prints by how many MiB its peak
 * memory grew, once it has received everything.
 */
#include "traffic.h"

#include <sys/resource.h>

enum { FLOOD, LAST };
enum { WINDOW = 1000 };

static long peak_mib(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss >> 10;
}

static void flood(bool blocking, int count, int bytes)
{
    MPI_Request *requests = calloc(blocking ? 1 : count, sizeof *requests);
    for (int i = 0; i < count; i++)
        if (blocking)
            MPI_Send(payload(i, bytes), bytes, MPI_BYTE, 1, FLOOD, WORLD);
        else
            MPI_Isend(payload(i, bytes), bytes, MPI_BYTE, 1, FLOOD, WORLD, &requests[i]);
    MPI_Send(NULL, 0, MPI_BYTE, 1, LAST, WORLD);
    MPI_Waitall(blocking ? 0 : count, requests, MPI_STATUSES_IGNORE);
    free(requests);
}

/* Blocking sends may stall, so this polls only until no more of them are being taken in. */
static void poll_while_memory_grows(void)
{
    MPI_Probe(0, FLOOD, WORLD, MPI_STATUS_IGNORE);
    for (long before = -1; before != peak_mib();) {
        before = peak_mib();
        int flag;
        for (double start = MPI_Wtime(); MPI_Wtime() < start + 0.1;)
            MPI_Iprobe(0, LAST, WORLD, &flag, MPI_STATUS_IGNORE);
    }
}

static void endure(bool blocking, int count, int bytes)
{
    MPI_Request requests[WINDOW];
    char *inbox = new_inbox((size_t)WINDOW * bytes);
    const long start = peak_mib();
    /* Behind nonblocking sends, however many, the standard promises that the last one arrives. */
    if (blocking)
        poll_while_memory_grows();
    else
        MPI_Probe(0, LAST, WORLD, MPI_STATUS_IGNORE);
    /* A rendezvous takes a round trip, which is slow on a loaded machine, so many overlap. */
    for (int i = 0; i < count + WINDOW; i++) {
        char *place = inbox + (size_t)(i % WINDOW) * bytes;
        if (i >= WINDOW) {
            MPI_Wait(&requests[i % WINDOW], MPI_STATUS_IGNORE);
            CHECK_THAT(memcmp(place, payload(i - WINDOW, bytes), bytes) == 0, "message %d is wrong",
                       i - WINDOW);
        }
        if (i < count)
            MPI_Irecv(place, bytes, MPI_BYTE, 0, FLOOD, WORLD, &requests[i % WINDOW]);
    }
    MPI_Recv(NULL, 0, MPI_BYTE, 0, LAST, WORLD, MPI_STATUS_IGNORE);
    printf("%ld\n", peak_mib() - start);
    discard(inbox, (size_t)WINDOW * bytes);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK(argc == 4 && world_size() == 2);
    (world_rank() == 0 ? flood : endure)(strcmp(argv[1], "send") == 0,
                                         (int)strtol(argv[2], NULL, 10),
                                         (int)strtol(argv[3], NULL, 10));
    MPI_Finalize();
    return 0;
}
