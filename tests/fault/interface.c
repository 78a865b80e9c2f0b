/* Each call, class and attribute once, in whichever ABI this is built for. Rank 2 of 3 dies. */
#include "fault/fault.h"

static void check_attribute(int wanted)
{
#ifdef MPIX_FT
    int *value, is_set;
    CHECK_OK(MPI_Comm_get_attr(WORLD, MPIX_FT, &value, &is_set));
    CHECK(is_set && *value == wanted && MPI_FT == MPIX_FT);
    CHECK_CLASS(MPI_Comm_delete_attr(WORLD, MPIX_FT), MPI_ERR_KEYVAL);
#endif
}

static void check_group(MPI_Group group, int size)
{
    int found;
    MPI_Group_size(group, &found);
    CHECK_EQUAL(found, size);
    MPI_Group_free(&group);
}

static int handled_code;

static void handle_error(MPI_Comm *comm, int *code, ...)
{
    handled_code = *code;
}

static void revoke_and_shrink_at_leisure(int size)
{
    MPI_Comm shrunk;
    MPI_Request request;
    int is_revoked;
    CHECK_OK(MPIX_Comm_revoke(WORLD));
    CHECK_OK(MPIX_Comm_is_revoked(WORLD, &is_revoked));
    CHECK(is_revoked);
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(handle_error, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    MPI_Errhandler_free(&handler);
    CHECK_ERROR(MPI_Barrier(WORLD), MPIX_ERR_REVOKED, "the latest such error: MPI_Barrier");
    CHECK_EQUAL(handled_code, MPIX_ERR_REVOKED);
    CHECK_EQUAL(MPI_Send(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD), MPIX_ERR_REVOKED);
    CHECK_EQUAL(MPI_Bsend(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD), MPIX_ERR_REVOKED);
    CHECK_EQUAL(MPI_Recv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD, MPI_STATUS_IGNORE),
                MPIX_ERR_REVOKED);
    CHECK_OK(MPI_Isend(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request));
    handled_code = MPI_SUCCESS;
    CHECK_CLASS(MPI_Waitall(1, &request, MPI_STATUSES_IGNORE), MPI_ERR_IN_STATUS);
    CHECK_EQUAL(handled_code, MPIX_ERR_REVOKED);
    CHECK_OK(MPIX_Comm_ishrink(WORLD, &shrunk, &request));
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_EQUAL(size_of(shrunk), size);
    revoke_and_shrink(&shrunk);
    CHECK_OK(MPI_Barrier(shrunk));
    MPI_Comm_free(&shrunk);
}

static void receive_across_a_failure(void)
{
    const int rank = world_rank();
    int got = -1, acknowledged;
    MPI_Request request;
    MPI_Status status;
    MPI_Group failed;
    CHECK_OK(MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &request));
    /* Programs compare these codes with the classes. */
    CHECK_EQUAL(MPI_Wait(&request, &status), MPIX_ERR_PROC_FAILED_PENDING);
    CHECK_CLASS(MPI_Waitall(1, &request, &status), MPI_ERR_IN_STATUS);
    CHECK_EQUAL(status.MPI_ERROR, MPIX_ERR_PROC_FAILED_PENDING);

    int flag = 7 ^ 1 << rank;
    CHECK_ERROR(MPIX_Comm_agree(WORLD, &flag), MPIX_ERR_PROC_FAILED, "rank 2");
    CHECK_EQUAL(flag, 4);
    CHECK_OK(MPIX_Comm_failure_get_acked(WORLD, &failed));
    check_group(failed, 0);
    CHECK_OK(MPIX_Comm_failure_ack(WORLD));
    CHECK_OK(MPIX_Comm_failure_get_acked(WORLD, &failed));
    check_group(failed, 1);
    CHECK_OK(MPIX_Comm_ack_failed(WORLD, 0, &acknowledged));
    CHECK(acknowledged == 1 && failed_count(WORLD) == 1);

    CHECK_OK(MPI_Send(&rank, 1, MPI_INT, 1 - rank, 0, WORLD));
    CHECK_OK(MPI_Wait(&request, &status));
    CHECK(got == 1 - rank && status.MPI_SOURCE == got);
}

static void agree_at_leisure(int wanted)
{
    int flag = 7 ^ 1 << world_rank();
    MPI_Request request;
    CHECK_OK(MPIX_Comm_iagree(WORLD, &flag, &request));
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_EQUAL(flag, wanted);
}

static void with_a_death(void)
{
    check_attribute(true);
    if (world_rank() == 2)
        die_now();
    receive_across_a_failure();
    agree_at_leisure(4);
    revoke_and_shrink_at_leisure(2);
}

static void without_tolerance(void)
{
    check_attribute(false);
    CHECK_ERROR(MPIX_Comm_ack_failed(WORLD, -1, &(int){0}), MPI_ERR_ARG, "num_to_ack is -1");
    CHECK_ERROR(MPIX_Comm_agree(WORLD, NULL), MPI_ERR_ARG, "flag");
    CHECK_CLASS(MPIX_Comm_revoke(MPI_COMM_NULL), MPI_ERR_COMM);
    agree_at_leisure(0);
    revoke_and_shrink_at_leisure(3);
}

int main(int argc, char **argv)
{
    start_tolerant(MPI_THREAD_SINGLE);
    RUN_NAMED(argv[1], CASE(with_a_death), CASE(without_tolerance));
    return end_tolerant();
}
