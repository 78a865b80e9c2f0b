/* Usage: failing_child exit|abort|crash [reconnect]
 *
 * Spawns two children, which disconnect. One then fails in that way, while the other waits for it.
 * The parent prints "saved" a while later. With "reconnect", the children first call it again. */
#include <signal.h>
#include <unistd.h>

#include "check.h"

static _Noreturn void fail(const char *how)
{
    if (world_rank() == 0)
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (strcmp(how, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, 3);
    if (strcmp(how, "crash") == 0)
        raise(SIGKILL);
    _exit(3);
}

int main(int argc, char **argv)
{
    MPI_Init(NULL, NULL);
    MPI_Comm other;
    MPI_Comm_get_parent(&other);
    const bool is_child = other != MPI_COMM_NULL;
    char port[MPI_MAX_PORT_NAME];
    if (!is_child) {
        MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Comm_spawn(argv[0], argv + 1, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other,
                       MPI_ERRCODES_IGNORE);
    }
    MPI_Bcast(port, sizeof port, MPI_CHAR, is_child ? 0 : MPI_ROOT, other);
    MPI_Comm_disconnect(&other);
    if (argc > 2)
        (is_child ? MPI_Comm_connect : MPI_Comm_accept)(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD,
                                                        &other);
    if (is_child)
        fail(argv[1]);
    /* Longer than an agent waits for mpiexec to end the job after MPI_Abort. */
    sleep(argc > 2 ? 60 : 6);
    puts("saved");
    MPI_Finalize();
}
