/* Some ranks say "nothing" with a count of 0, and the others with a type of size 0. */
#include "check.h"

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm world = MPI_COMM_WORLD;
    const int rank = world_rank(), count = rank % 2;
    MPI_Datatype empty;
    MPI_Type_contiguous(0, MPI_INT, &empty);
    MPI_Type_commit(&empty);
    MPI_Datatype type = count ? empty : MPI_INT;
    int size, out, in;
    MPI_Comm_size(world, &size);
    for (int step = 0; step < 100; step++) {
        const int root = step / 5 % size;
        if (step % 5 == 0)
            MPI_Allgather(&out, count, type, &in, count, type, world);
        else if (step % 10 == 1)
            MPI_Alltoall(MPI_IN_PLACE, 1, MPI_DATATYPE_NULL, &in, count, type, world);
        else if (step % 5 == 1)
            MPI_Alltoall(&out, count, type, &in, count, type, world);
        else if (step % 5 == 2)
            MPI_Gather(&out, count, type, &in, count, type, root, world);
        else if (step % 5 == 3)
            MPI_Scatter(&out, count, type, &in, count, type, root, world);
        else
            MPI_Bcast(&in, count, type, root, world);
        int value = rank == 0 ? step : -1;
        MPI_Bcast(&value, 1, MPI_INT, 0, world);
        CHECK_EQUAL(value, step);
    }
    MPI_Type_free(&empty);
    MPI_Finalize();
}
