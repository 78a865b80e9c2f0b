/* Usage: closed_port FILE
 *
 * Once its ports are closed, a rank is not woken while it computes. A client is still rejected,
 * after which rank 1 creates the file that rank 0 waits for outside MPI. */
#include <fcntl.h>

#include "background_sleeps.h"

int main(int argc, char **argv)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    const bool serves = world_rank() == 0;
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm pair;
    if (serves)
        CHECK_EQUAL(MPI_Open_port(MPI_INFO_NULL, port), MPI_SUCCESS);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, MPI_COMM_WORLD);
    CHECK_EQUAL(
        (serves ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &pair),
        MPI_SUCCESS);
    MPI_Comm_disconnect(&pair);
    if (serves)
        CHECK_EQUAL(MPI_Close_port(port), MPI_SUCCESS);
    CHECK(pauses_are_undisturbed());
    MPI_Barrier(MPI_COMM_WORLD);
    if (!serves) {
        CHECK_ERROR(MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &pair), MPI_ERR_PORT,
                    "has been closed");
        CHECK_EQUAL(close(creat(argv[1], 0600)), 0);
    }
    while (access(argv[1], F_OK) != 0)
        usleep(10000);
    CHECK(pauses_are_undisturbed());
    MPI_Finalize();
}
