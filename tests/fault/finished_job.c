/* A job finalizes while its child is in an agreement with it. In a correct program that takes a
 * death which loses the agreement's last packet; here the parents never join. */
#include "fault/fault.h"

int main(int argc, char **argv)
{
    MPI_Comm inter, merged;
    start_tolerant(MPI_THREAD_SINGLE);
    MPI_Comm_get_parent(&inter);
    const bool is_child = inter != MPI_COMM_NULL;
    if (!is_child)
        CHECK_OK(MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, WORLD, &inter,
                                MPI_ERRCODES_IGNORE));
    CHECK_OK(MPI_Intercomm_merge(inter, is_child, &merged));
    CHECK_OK(MPIX_Comm_agree(merged, &(int){0}));
    if (is_child) {
        CHECK_CLASS(MPIX_Comm_agree(merged, &(int){0}), MPIX_ERR_PROC_FAILED);
        printf("%d absent\n", failed_count(merged));
    }
    return end_tolerant();
}
