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

/* Rank 2 is held too, in a call that would have waited anyway. */
CASE(held_send_has_another_tag, "deadlock", "but the receive wants tag 8")
{
    int word = 0;
    if (rank == 0)
        MPI_Send(&word, 1, MPI_INT, 1, faulty ? 7 : 8, WORLD);
    if (rank == 1)
        MPI_Recv(&word, 1, MPI_INT, 0, 8, WORLD, MPI_STATUS_IGNORE); /* SIDE */
    MPI_Barrier(WORLD);                                              /* SIDE */
}

/* The first fault is real, since its messages are received after all. */
CASE(after_relying_on_buffering, "buffering deadlock", "the job now goes on")
{
    int word = 0;
    if (rank == 0 && !faulty)
        MPI_Bcast(&word, 1, MPI_INT, 0, WORLD);
    if (rank == 0)
        MPI_Send(&word, 1, MPI_INT, 1, 0, WORLD); /* SIDE */
    if (rank != 0 || faulty)
        MPI_Bcast(&word, 1, MPI_INT, 0, WORLD);
    for (int i = 0; rank == 1 && i < 1 + faulty; i++)
        MPI_Recv(&word, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE); /* SIDE */
}
