/* The array is in scope at the first call, before its place and length have been set. */
#include <mpi.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int count = argc;
    MPI_Bcast(&count, 1, MPI_INT, 0, MPI_COMM_WORLD);
    double values[count];
    MPI_Bcast(values, 0, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    MPI_Finalize();
}
