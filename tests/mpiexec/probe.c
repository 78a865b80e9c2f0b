/* Prints "rank/size host" after a reduction. With `probe RANK HOW CODE`, that rank instead ends by
 * exit, abort, signal, error or deadlock, or prints a line and then hangs or (with print) exits,
 * while the others wait. */
#include <signal.h>
#include <unistd.h>

#include "check.h"

static void end_badly(const char *how, int code)
{
    if (strcmp(how, "print") == 0)
        puts("unflushed");
    if (strcmp(how, "exit") == 0 || strcmp(how, "print") == 0)
        _exit(code);
    if (strcmp(how, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, code);
    if (strcmp(how, "signal") == 0)
        raise(code);
    if (strcmp(how, "error") == 0)
        MPI_Send(&code, 1, MPI_INT, world_size(), 0, MPI_COMM_WORLD);
    if (strcmp(how, "deadlock") == 0)
        MPI_Recv(&code, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    puts("hanging");
    for (;;)
        pause();
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank = world_rank(), sum;
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQUAL(sum, world_size() * (world_size() - 1) / 2);
    char host[256];
    gethostname(host, sizeof host);
    if (argc < 4)
        printf("%d/%d %s\n", rank, world_size(), host);
    else if (rank == atoi(argv[1]))
        end_badly(argv[2], atoi(argv[3]));
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
