/* Usage: run_ahead CALLS
 *
 * The root of short broadcasts completes just that many before the other ranks begin, which tells
 * whether the library takes them to have a CPU each. */
#include <stdatomic.h>
#include <unistd.h>

#include "check.h"

int main(int argc, char **argv)
{
    enum { CALLS = 200 };
    const int lead = (int)strtol(argv[1], NULL, 10);
    atomic_int *done;
    MPI_Win window;
    MPI_Init(NULL, NULL);
    const int rank = world_rank();
    MPI_Win_allocate_shared(rank ? 0 : sizeof *done, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &done,
                            &window);
    MPI_Win_shared_query(window, 0, &(MPI_Aint){0}, &(int){0}, &done);
    if (rank == 0)
        *done = 0;
    for (int call = 0; call < 20; call++)
        MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1) {
        for (const double start = MPI_Wtime(); *done < lead && MPI_Wtime() < start + 20;)
            usleep(1000);
        usleep(100000);
        CHECK_EQUAL(*done, lead);
    }
    for (int call = 0, value = 0; call < CALLS; call++) {
        MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);
        if (rank == 0)
            ++*done;
    }
    MPI_Win_free(&window);
    MPI_Finalize();
}
