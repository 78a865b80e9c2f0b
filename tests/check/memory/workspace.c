/* A library keeps integers in the work array that it is given. This is that library, and a program
 * that calls it. */
#include <mpi.h>

void solve(void *work);

#ifdef LIBRARY
void solve(void *work)
{
    int *pivots = work;
    MPI_Bcast(pivots, 4, MPI_INT, 0, MPI_COMM_WORLD);
}
#else
int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    double work[2] = {0};
    solve(work);
    MPI_Finalize();
}
#endif
