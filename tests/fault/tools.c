/* Jobs for the tools to watch while ranks die. */
#include "fault/fault.h"

static int rank;

static void lose(int victim, int failures)
{
    if (rank == victim)
        die_now();
    await_failures(WORLD, failures);
}

/* Messages to and from the victims leave the counts of packets unbalanced. */
static void lose_first_and_fourth(void)
{
    int value = rank;
    (void)SUCCEEDS(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, WORLD));
    if (rank == 3)
        die_now();
    lose(0, 2);
}

/* The classic fault: some repair the communicator, and nobody has revoked it for the others. */
static void forgets_to_revoke(void)
{
    lose_first_and_fourth();
    dprintf(STDOUT_FILENO, "waiting %d\n", getpid());
    MPI_Comm shrunk;
    MPI_Request request;
    if (rank == 1) {
        MPI_Recv(NULL, 0, MPI_INT, 2, 7, WORLD, MPI_STATUS_IGNORE);
    } else if (rank == 2) {
        MPIX_Comm_ishrink(WORLD, &shrunk, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPIX_Comm_shrink(WORLD, &shrunk);
    }
}

/* Rank 0 waits in vain until the test has killed rank 1, which it has stopped first. */
static void waits_for_a_death(void)
{
    lose(2, 1);
    if (rank == 1) {
        announce_death();
        dprintf(STDOUT_FILENO, "waiting %d\n", getpid());
    }
    CHECK_CLASS(MPI_Recv(NULL, 0, MPI_INT, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE),
                MPIX_ERR_PROC_FAILED);
}

static void write_to_nowhere(void)
{
    *(volatile int *)(intptr_t)(rank + 8) = 0;
}

static void crashes_twice(void)
{
    for (int victim = 0; victim < 2; victim++) {
        if (rank == victim)
            write_to_nowhere();
        await_failures(WORLD, victim + 1);
    }
}

/* Correct, though the survivors' collective calls differ, and messages are left behind. */
static void recovers(void)
{
    MPI_Comm comm, copy;
    int value = 0;
    CHECK_OK(MPI_Comm_dup(WORLD, &comm));
    (void)SUCCEEDS(MPIX_Comm_agree(WORLD, &value));
    lose(0, 1);
    if (rank == 1) {
        (void)SUCCEEDS(MPI_Barrier(comm));
        (void)SUCCEEDS(MPI_Send(&value, 1, MPI_INT, 0, 0, comm));
        (void)SUCCEEDS(MPI_Send(&value, 1, MPI_INT, 2, 0, comm));
    } else {
        (void)SUCCEEDS(MPI_Bcast(&value, 1, MPI_INT, 0, comm));
    }
    if (rank == 2) {
        CHECK_OK(MPI_Probe(1, 0, comm, MPI_STATUS_IGNORE));
        CHECK_OK(MPIX_Comm_revoke(comm));
    }
    CHECK_OK(MPIX_Comm_shrink(comm, &copy));
    CHECK_OK(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, copy));
    MPI_Comm_free(&comm);
    MPI_Comm_free(&copy);
}

/* Both faults come after the failure. */
static void has_faults_of_its_own(void)
{
    MPI_Comm comm;
    int value = 0;
    lose(0, 1);
    CHECK_OK(MPIX_Comm_shrink(WORLD, &comm));
    CHECK_OK(MPI_Send(&value, 1, MPI_INT, 1 - rank_in(comm), 0, comm));
    CHECK_OK(MPI_Recv(&(float){0}, 1, MPI_FLOAT, 1 - rank_in(comm), 0, comm, MPI_STATUS_IGNORE));
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv)
{
    rank = start_tolerant(MPI_THREAD_SINGLE);
    RUN_NAMED(argv[1], CASE(forgets_to_revoke), CASE(waits_for_a_death), CASE(crashes_twice),
              CASE(recovers), CASE(has_faults_of_its_own), CASE(lose_first_and_fourth));
    return end_tolerant();
}
