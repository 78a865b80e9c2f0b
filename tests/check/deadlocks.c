/* Deadlocks that no buffering would mend. */
#include "cases.h"

CASE(receive_with_no_send, "deadlock", "waits in MPI_Recv for a message from rank 1")
{
    int word = 0;
    if (rank == 0)
        MPI_Recv(&word, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE); /* SIDE */
    if (rank == 1 && !faulty)
        MPI_Send(&word, 1, MPI_INT, 0, 0, WORLD);
}

CASE(held_send_has_another_tag, "buffering deadlock", "but the receive wants tag 8")
{
    int word = 0;
    if (rank == 0)
        MPI_Send(&word, 1, MPI_INT, 1, faulty ? 7 : 8, WORLD); /* SIDE */
    if (rank == 1)
        MPI_Recv(&word, 1, MPI_INT, 0, 8, WORLD, MPI_STATUS_IGNORE); /* SIDE */
}
