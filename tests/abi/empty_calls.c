/* Every rank makes calls with no data between others, before and after those move to shared memory.
 * The ranks may have different ABIs. */
#include "check.h"

int main(void)
{
    MPI_Init(NULL, NULL);
    for (int call = 0; call < 40; call++) {
        int value = call, root = call % world_size();
        MPI_Bcast(&value, 0, MPI_INT, root, MPI_COMM_WORLD);
        MPI_Allreduce(MPI_IN_PLACE, &value, 0, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        CHECK_EQUAL(value, call * world_size());
    }
    MPI_Finalize();
}
