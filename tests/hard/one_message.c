/* Rank 1 sends to rank 0, which thus accepts a connection and makes none. */
#include "check.h"

int main(void)
{
    MPI_Init(NULL, NULL);
    int value = world_rank();
    if (value)
        MPI_Ssend(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    else
        MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_EQUAL(value, 1);
    MPI_Finalize();
}
