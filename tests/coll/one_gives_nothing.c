/* Usage: one_gives_nothing bcast|allreduce BARRIERS
 *
 * In its first call, rank 1 gives a count of 0 where rank 0 does not. No rank may then get the data
 * of one call in another. */
#include "check.h"

int main(int argc, char **argv)
{
    MPI_Init(NULL, NULL);
    const int rank = world_rank();
    for (long call = strtol(argv[2], NULL, 10); call > 0; call--)
        MPI_Barrier(MPI_COMM_WORLD);
    for (int call = 1; call <= 2; call++) {
        const int count = rank == 0 || call == 2;
        int value = rank == 0 ? call : 0;
        if (strcmp(argv[1], "bcast") == 0) {
            MPI_Bcast(&value, count, MPI_INT, 0, MPI_COMM_WORLD);
        } else {
            value = call;
            MPI_Allreduce(MPI_IN_PLACE, &value, count, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
        }
        if (count)
            CHECK_EQUAL(value, call);
    }
    MPI_Finalize();
}
