/* Messages after a death. The last rank is the victim. */
#include "fault/fault.h"

enum { LONG = 1 << 20 };

static int rank, victim;
static char big[LONG];

/* The victim dies once all others have come here. */
static void kill_victim(void)
{
    if (rank != victim) {
        CHECK_OK(MPI_Send(NULL, 0, MPI_INT, victim, 99, WORLD));
        return;
    }
    for (int other = 0; other < victim; other++)
        CHECK_OK(MPI_Recv(NULL, 0, MPI_INT, other, 99, WORLD, MPI_STATUS_IGNORE));
    die_now();
}

static void await_survivors(void)
{
    await_failures(WORLD, 1);
    SUCCEEDS(MPIX_Comm_agree(WORLD, &(int){0}));
}

static void named_peer(void)
{
    MPI_Request requests[4];
    MPI_Status statuses[4];
    int value = 0;
    if (rank != victim) {
        CHECK_OK(MPI_Irecv(&value, 1, MPI_INT, victim, 0, WORLD, &requests[0]));
        CHECK_OK(MPI_Isend(big, LONG, MPI_CHAR, victim, 0, WORLD, &requests[1]));
        CHECK_OK(MPI_Issend(&rank, 1, MPI_INT, victim, 0, WORLD, &requests[2]));
        CHECK_OK(MPI_Recv_init(&value, 1, MPI_INT, victim, 0, WORLD, &requests[3]));
        CHECK_OK(MPI_Start(&requests[3]));
    }
    kill_victim();
    CHECK_CLASS(MPI_Waitall(4, requests, statuses), MPI_ERR_IN_STATUS);
    for (int i = 0; i < 4; i++)
        CHECK_CLASS(statuses[i].MPI_ERROR, MPIX_ERR_PROC_FAILED);
    CHECK_EQUAL(failed_count(WORLD), 1);

    CHECK_OK(MPI_Start(&requests[3]));
    CHECK_CLASS(MPI_Wait(&requests[3], MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    CHECK_OK(MPI_Request_free(&requests[3]));
    CHECK_ERROR(MPI_Send(&rank, 1, MPI_INT, victim, 0, WORLD), MPIX_ERR_PROC_FAILED, "rank 3");
    CHECK_CLASS(MPI_Send(big, LONG, MPI_CHAR, victim, 0, WORLD), MPIX_ERR_PROC_FAILED);
    CHECK_CLASS(MPI_Recv(&value, 1, MPI_INT, victim, 0, WORLD, statuses), MPIX_ERR_PROC_FAILED);
    CHECK_CLASS(MPI_Probe(victim, 0, WORLD, statuses), MPIX_ERR_PROC_FAILED);
    CHECK_CLASS(MPI_Iprobe(victim, 0, WORLD, &value, statuses), MPIX_ERR_PROC_FAILED);
    CHECK_OK(MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0));
    CHECK_CLASS(MPI_Bsend(&rank, 1, MPI_INT, victim, 0, WORLD), MPIX_ERR_PROC_FAILED);
    CHECK_OK(MPI_Ibsend(&rank, 1, MPI_INT, victim, 0, WORLD, requests));
    CHECK_CLASS(MPI_Wait(requests, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    CHECK_OK(MPI_Bsend_init(&rank, 1, MPI_INT, victim, 0, WORLD, requests));
    CHECK_OK(MPI_Start(requests));
    CHECK_CLASS(MPI_Wait(requests, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    CHECK_OK(MPI_Request_free(requests));
    CHECK_OK(MPI_Precv_init(big, 2, 8, MPI_CHAR, victim, 0, WORLD, MPI_INFO_NULL, requests));
    CHECK_OK(MPI_Start(requests));
    CHECK_CLASS(MPI_Wait(requests, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    CHECK_OK(MPI_Request_free(requests));

    /* Also once the collectives have been given up. */
    CHECK_CLASS(MPI_Barrier(WORLD), MPIX_ERR_PROC_FAILED);
    usleep(80000);
    const int next = (rank + 1) % victim, previous = (rank + victim - 1) % victim;
    CHECK_OK(
        MPI_Sendrecv(&rank, 1, MPI_INT, next, 1, &value, 1, MPI_INT, previous, 1, WORLD, statuses));
    CHECK_EQUAL(value, previous);
}

static void any_source(void)
{
    MPI_Request request, pair;
    MPI_Status status;
    int value = -1, other, flag, index;
    CHECK_OK(MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &request));
    CHECK_OK(MPI_Isendrecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, &other, 1, MPI_INT, MPI_ANY_SOURCE,
                           1, WORLD, &pair));
    kill_victim();
    CHECK_CLASS(MPI_Recv(&other, 1, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, &status),
                MPIX_ERR_PROC_FAILED);
    CHECK_CLASS(MPI_Wait(&pair, &status), MPIX_ERR_PROC_FAILED);
    CHECK_CLASS(MPI_Probe(MPI_ANY_SOURCE, 1, WORLD, &status), MPIX_ERR_PROC_FAILED);
    CHECK_CLASS(MPI_Iprobe(MPI_ANY_SOURCE, 1, WORLD, &flag, &status), MPIX_ERR_PROC_FAILED);
    CHECK_CLASS(MPI_Wait(&request, &status), MPIX_ERR_PROC_FAILED_PENDING);
    CHECK_CLASS(MPI_Test(&request, &flag, &status), MPIX_ERR_PROC_FAILED_PENDING);
    CHECK(!flag);
    CHECK_CLASS(MPI_Waitany(1, &request, &index, &status), MPIX_ERR_PROC_FAILED_PENDING);
    CHECK_EQUAL(index, 0);
    CHECK_CLASS(MPI_Testany(1, &request, &index, &flag, &status), MPIX_ERR_PROC_FAILED_PENDING);
    CHECK(!flag);
    CHECK_CLASS(MPI_Waitsome(1, &request, &other, &index, &status), MPI_ERR_IN_STATUS);
    CHECK(other == 1 && class_of(status.MPI_ERROR) == MPIX_ERR_PROC_FAILED_PENDING);
    CHECK_CLASS(MPI_Waitall(1, &request, &status), MPI_ERR_IN_STATUS);
    CHECK_CLASS(status.MPI_ERROR, MPIX_ERR_PROC_FAILED_PENDING);
    CHECK_CLASS(MPI_Testall(1, &request, &flag, &status), MPI_ERR_IN_STATUS);
    CHECK(!flag && class_of(status.MPI_ERROR) == MPIX_ERR_PROC_FAILED_PENDING);
    CHECK(request != MPI_REQUEST_NULL);

    CHECK_OK(MPIX_Comm_ack_failed(WORLD, 0, &other));
    CHECK_EQUAL(other, 0);
    CHECK_OK(MPIX_Comm_ack_failed(WORLD, 9, &other));
    CHECK_EQUAL(other, 1);
    CHECK_OK(MPI_Test(&request, &flag, &status));
    CHECK(!flag);
    CHECK_OK(MPIX_Comm_agree(WORLD, &flag));
    CHECK_OK(MPI_Send(&rank, 1, MPI_INT, (rank + 1) % victim, 0, WORLD));
    CHECK_OK(MPI_Wait(&request, &status));
    CHECK(value == (rank + victim - 1) % victim && status.MPI_SOURCE == value);
}

/* The live neighbour sends only later, so a wait for all must not wait for it. */
static void waitall_returns(void)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int values[2];
    const int previous = (rank + victim - 1) % victim;
    kill_victim();
    CHECK_OK(MPI_Irecv(&values[0], 1, MPI_INT, previous, 0, WORLD, &requests[0]));
    CHECK_OK(MPI_Irecv(&values[1], 1, MPI_INT, victim, 0, WORLD, &requests[1]));
    CHECK_CLASS(MPI_Waitall(2, requests, statuses), MPI_ERR_IN_STATUS);
    CHECK_CLASS(statuses[0].MPI_ERROR, MPI_ERR_PENDING);
    CHECK_CLASS(statuses[1].MPI_ERROR, MPIX_ERR_PROC_FAILED);
    CHECK(requests[1] == MPI_REQUEST_NULL);
    await_survivors();
    CHECK_OK(MPI_Send(&rank, 1, MPI_INT, (rank + 1) % victim, 0, WORLD));
    CHECK_OK(MPI_Waitall(2, requests, statuses));
    CHECK_EQUAL(values[0], previous);
}

/* The second partition is never ready in time. */
static void unready_partitions(void)
{
    MPI_Request request;
    CHECK_OK(MPI_Psend_init(big, 2, 8, MPI_CHAR, rank + (rank != victim), 0, WORLD, MPI_INFO_NULL,
                            &request));
    CHECK_OK(MPI_Start(&request));
    CHECK_OK(MPI_Pready(0, request));
    kill_victim();
    if (rank == victim - 1)
        CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    await_survivors();
    CHECK_OK(MPIX_Comm_revoke(WORLD));
    if (rank < victim - 1)
        CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    CHECK_OK(MPI_Pready(1, request));
    CHECK_OK(MPI_Start(&request));
    CHECK(!SUCCEEDS(MPI_Wait(&request, MPI_STATUS_IGNORE)));
    CHECK_OK(MPI_Request_free(&request));
}

/* Each message that is received is whole and in order, whenever the sender dies. */
static void cut_short(void)
{
    uint64_t sizes = 1, moment = (uint64_t)getpid();
    if (rank == victim)
        die_within(&moment, 20000);
    for (int number = 0;; number++) {
        const int bytes = 1 + random_below(&sizes, 1 << random_below(&sizes, 21));
        if (rank == victim) {
            memset(big, number, (size_t)bytes);
            CHECK_OK(MPI_Send(big, bytes, MPI_CHAR, number % victim, 0, WORLD));
            CHECK_OK(MPI_Recv(big, bytes, MPI_CHAR, number % victim, 0, WORLD, MPI_STATUS_IGNORE));
        } else if (rank == number % victim) {
            if (!SUCCEEDS(MPI_Recv(big, bytes, MPI_CHAR, victim, 0, WORLD, MPI_STATUS_IGNORE)))
                return;
            CHECK(big[0] == (char)number && memcmp(big, big + 1, (size_t)bytes - 1) == 0);
            SUCCEEDS(MPI_Send(big, bytes, MPI_CHAR, victim, 0, WORLD));
        }
    }
}

static void default_handler(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    kill_victim();
    MPI_Recv(NULL, 0, MPI_INT, rank ? 0 : victim, 0, WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    rank = start_tolerant(MPI_THREAD_SINGLE);
    victim = world_size() - 1;
    RUN_NAMED(argv[1], CASE(named_peer), CASE(any_source), CASE(waitall_returns),
              CASE(unready_partitions), CASE(cut_short), CASE(default_handler));
    return end_tolerant();
}
