/* Fault tolerance as MPICH's own header declares it. The last rank dies. */
#include <signal.h>

#include "check.h"

int main(void)
{
    MPI_Comm survivors;
    int size;
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (world_rank() == size - 1)
        raise(SIGKILL);
    CHECK_ERROR(MPIX_Comm_agree(MPI_COMM_WORLD, &(int){1}), MPIX_ERR_PROC_FAILED, "");
    MPIX_Comm_revoke(MPI_COMM_WORLD);
    CHECK_ERROR(MPI_Barrier(MPI_COMM_WORLD), MPIX_ERR_REVOKED, "");
    MPIX_Comm_shrink(MPI_COMM_WORLD, &survivors);
    MPI_Comm_size(survivors, &size);
    printf("%d are left\n", size);
    MPI_Finalize();
}
