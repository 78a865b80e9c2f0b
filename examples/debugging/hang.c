/* Rank 2 waits for a file that nobody writes, and the others wait for rank 2. */
#include <mpi.h>
#include <unistd.h>

static void await_input(const char *path)
{
    while (access(path, R_OK) != 0)
        sleep(1);
}

static void step(int rank)
{
    if (rank == 2)
        await_input("boundary.dat");
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    step(rank);
    MPI_Finalize();
}
