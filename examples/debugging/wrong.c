/* Rank 0 sends an int, and rank 1 takes it for a float. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    int rank, steps = 100;
    float received;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        MPI_Send(&steps, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    } else if (rank == 1) {
        MPI_Recv(&received, 1, MPI_FLOAT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        printf("%g steps\n", received);
    }
    MPI_Finalize();
}
