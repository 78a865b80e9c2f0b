/* Each step makes a datatype and a buffer, and frees neither. */
#include <mpi.h>
#include <stdlib.h>

static void step(void)
{
    MPI_Datatype column;
    MPI_Type_vector(10, 1, 10, MPI_DOUBLE, &column);
    MPI_Type_commit(&column);
    double *grid = calloc(100, sizeof *grid);
    MPI_Bcast(grid, 1, column, 0, MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    for (int i = 0; i < 50; i++)
        step();
    MPI_Finalize();
}
