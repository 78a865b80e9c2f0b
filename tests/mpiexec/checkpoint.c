/* checkpoint: at SIGUSR1 or SIGTERM, rank 0 saves its state at once and the others take 4 s,
 * outside MPI. Each then exits without MPI_Finalize.
 *
 * checkpoint abort|signal CODE: rank 1 reads a line and ends in that way, and later ranks never
 * end. checkpoint barrier: rank 1 calls MPI again at once. */
#include <signal.h>
#include <unistd.h>

#include "check.h"

int main(int argc, char **argv)
{
    sigset_t warnings;
    sigemptyset(&warnings);
    sigaddset(&warnings, SIGUSR1);
    sigaddset(&warnings, SIGTERM);
    sigprocmask(SIG_BLOCK, &warnings, NULL);
    MPI_Init(&argc, &argv);
    int rank = world_rank(), number;
    MPI_Barrier(MPI_COMM_WORLD);
    puts("ready");
    sigwait(&warnings, &number);
    if (argc == 2 && rank == 1)
        MPI_Barrier(MPI_COMM_WORLD);
    if (argc == 3 && rank == 1 && getchar() != EOF) {
        if (strcmp(argv[1], "abort") == 0)
            MPI_Abort(MPI_COMM_WORLD, atoi(argv[2]));
        raise(atoi(argv[2]));
    }
    while (argc == 3 && rank)
        pause();
    sleep(rank ? 4 : 0);
    puts("saved");
    return 0;
}
