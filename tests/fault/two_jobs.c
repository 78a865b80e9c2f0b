/* Without an argument it is the server, and prints its port; the client's argument is that port.
 * Each is one rank. They exchange a long message and a put, and the client dies. The server prints
 * the transport between them. */
#include "fabric/counters.h"
#include "fault/fault.h"

enum { COUNT = 1 << 17 };

static int sent[COUNT], got[COUNT];

static void check_got(int from)
{
    for (int i = 0; i < COUNT; i++)
        CHECK_EQUAL(got[i], 3 * i + from);
    memset(got, 0, sizeof got);
}

static const char *talk(MPI_Comm both)
{
    const int own = rank_in(both);
    for (int i = 0; i < COUNT; i++)
        sent[i] = 3 * i + own;
    struct counters counters = start_counting();
    CHECK_OK(MPI_Sendrecv(sent, COUNT, MPI_INT, !own, 0, got, COUNT, MPI_INT, !own, 0, both,
                          MPI_STATUS_IGNORE));
    check_got(!own);
    const char *used = stop_counting(counters);
    MPI_Win win;
    CHECK_OK(MPI_Win_create(got, sizeof got, sizeof *got, MPI_INFO_NULL, both, &win));
    MPI_Win_fence(0, win);
    MPI_Put(sent, COUNT, MPI_INT, !own, 0, COUNT, MPI_INT, win);
    MPI_Win_fence(0, win);
    check_got(!own);
    MPI_Win_free(&win);
    return used;
}

int main(int argc, char **argv)
{
    start_tolerant(MPI_THREAD_SINGLE);
    const bool is_client = argc > 1;
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm other, both;
    if (is_client) {
        CHECK_OK(MPI_Comm_connect(argv[1], MPI_INFO_NULL, 0, WORLD, &other));
    } else {
        CHECK_OK(MPI_Open_port(MPI_INFO_NULL, port));
        dprintf(STDOUT_FILENO, "%s\n", port);
        CHECK_OK(MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &other));
    }
    CHECK_OK(MPI_Intercomm_merge(other, is_client, &both));
    const char *used = talk(both);
    if (is_client) {
        CHECK_OK(MPI_Probe(0, 0, both, MPI_STATUS_IGNORE));
        die_now();
    }
    CHECK_CLASS(MPI_Send(sent, COUNT, MPI_INT, 1, 0, both), MPIX_ERR_PROC_FAILED);
    puts(used);
    return end_tolerant();
}
