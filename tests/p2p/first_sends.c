/* Each rank in turn sends to every other, while those stay outside MPI with nothing pending. With
 * one connection a second, that would take minutes. */
#include "outside.h"

int main(void)
{
    MPI_Init(NULL, NULL);
    open_counter();
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    const struct ring ring = ring_of(comm);
    while (*finished < ring.rank)
        usleep(5000);
    for (int to = ring.rank + 1; to < ring.size; to++)
        MPI_Send(&ring.rank, 1, MPI_INT, to, 0, comm);
    (*finished)++;
    while (*finished < ring.size)
        usleep(5000);
    for (int from = 0, got; from < ring.rank; from++) {
        MPI_Recv(&got, 1, MPI_INT, from, 0, comm, MPI_STATUS_IGNORE);
        CHECK_EQUAL(got, from);
    }
    MPI_Comm_free(&comm);
    MPI_Finalize();
}
