/* With an argument, integers are received as floats. */
#include <mpi.h>

int main(int argc, char **argv)
{
    int rank;
    union {
        int integer;
        float real;
    } data = {0};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Datatype type = argc > 1 ? MPI_FLOAT : MPI_INT;
    if (rank == 0)
        MPI_Send(&data, 1, MPI_INT, 1, 0, MPI_COMM_WORLD); /* SIDE */
    else if (rank == 1)
        MPI_Recv(&data, 1, type, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* SIDE */
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
