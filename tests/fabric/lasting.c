/* Sums over all ranks for as many seconds as the argument says. */
#include <unistd.h>

#include "check.h"

int main(int argc, char **argv)
{
    MPI_Init(NULL, NULL);
    double end = MPI_Wtime() + atof(argv[1]);
    for (int sums[2] = {0, 0}; !sums[1];) {
        usleep(world_rank() ? 20000 : 0);
        MPI_Allreduce((int[]){1, MPI_Wtime() > end}, sums, 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        CHECK_EQUAL(sums[0], world_size());
    }
    return MPI_Finalize();
}
