/* checkpoint: at SIGUSR1 or SIGTERM, rank 0 saves its state at once and the others take 4 s,
 * outside MPI. Each then exits without MPI_Finalize. */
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
    sleep(rank ? 4 : 0);
    puts("saved");
    return 0;
}
