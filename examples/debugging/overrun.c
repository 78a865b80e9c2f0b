/* Rank 1 allocates bytes where it means doubles. */
#include <mpi.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    int rank, count = 16;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    void *halo = calloc(count, rank == 0 ? sizeof(double) : 1);
    if (rank == 0)
        MPI_Send(halo, count, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
    else if (rank == 1)
        MPI_Recv(halo, count, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    free(halo);
    MPI_Finalize();
}
