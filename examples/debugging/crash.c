/* The last rank sums an array that it never allocated. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static double sum(const double *values, int count)
{
    double total = 0;
    for (int i = 0; i < count; i++)
        total += values[i];
    return total;
}

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    double *values = rank < size - 1 ? calloc(100, sizeof *values) : NULL;
    double own = sum(values, 100), total;
    MPI_Allreduce(&own, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    printf("%g\n", total);
    free(values);
    MPI_Finalize();
}
