/* A library with a serial part and a parallel part, for a program of another ABI. */
#include "check.h"

int serial(void)
{
    int initialized;
    MPI_Initialized(&initialized);
    return initialized && MPI_Wtick() > 0 ? 0 : 1;
}

/* It names no handle of its own, so the other ABI's checks find nothing wrong with it. But the
 * constants mean something else there. */
int parallel(MPI_Comm comm)
{
    int found;
    MPI_Iprobe(MPI_PROC_NULL, MPI_ANY_TAG, comm, &found, MPI_STATUS_IGNORE);
    return !found;
}

int on_world(void)
{
    return MPI_Barrier(MPI_COMM_WORLD);
}

int start(void)
{
    MPI_Init(NULL, NULL);
    return world_size();
}

int finish(void)
{
    return MPI_Finalize();
}
