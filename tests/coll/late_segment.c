/* Makes enough calls to ask for a segment, and only then needs a buffer to its neighbour. */
#include "check.h"

int main(void)
{
    enum { CALLS = 40, COUNT = 1000 };
    static int sent[COUNT], got[COUNT];
    MPI_Init(NULL, NULL);
    for (int call = 0; call < CALLS; call++)
        MPI_Barrier(MPI_COMM_WORLD);
    const int next = (world_rank() + 1) % world_size();
    const int previous = (world_rank() + world_size() - 1) % world_size();
    sent[COUNT - 1] = world_rank() + 1;
    MPI_Sendrecv(sent, COUNT, MPI_INT, next, 0, got, COUNT, MPI_INT, previous, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    CHECK_EQUAL(got[COUNT - 1], previous + 1);
    MPI_Finalize();
    return 0;
}
