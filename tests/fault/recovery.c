/* Revoking, agreeing and shrinking. */
#include <pthread.h>

#include "fault/fault.h"

enum { LONG = 1 << 20 };

static int rank, size;
static uint64_t seed;
static char big[LONG];

static void await_revocation(MPI_Comm comm)
{
    for (int is_revoked = 0; !is_revoked;)
        CHECK_OK(MPIX_Comm_is_revoked(comm, &is_revoked));
}

static void check_ring(MPI_Comm comm)
{
    const int own = rank_in(comm), members = size_of(comm),
              previous = (own + members - 1) % members;
    int value;
    CHECK_OK(MPI_Sendrecv(&own, 1, MPI_INT, (own + 1) % members, 0, &value, 1, MPI_INT, previous, 0,
                          comm, MPI_STATUS_IGNORE));
    CHECK_EQUAL(value, previous);
}

/* No rank dies. The halves share a context id, and only one is revoked. */
static void revoke_ends_operations(void)
{
    MPI_Comm half;
    MPI_Request requests[3];
    MPI_Status statuses[3];
    int value;
    CHECK_OK(MPI_Comm_split(WORLD, rank % 2, 0, &half));
    const int next = (rank_in(half) + 1) % size_of(half);
    if (rank % 2) {
        CHECK_OK(MPI_Send(&rank, 1, MPI_INT, next, 3, half));
        CHECK_OK(MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, half, &requests[0]));
        CHECK_OK(MPI_Isend(big, LONG, MPI_CHAR, next, 1, half, &requests[1]));
        CHECK_OK(MPI_Issend(&rank, 1, MPI_INT, next, 2, half, &requests[2]));
    }
    CHECK_OK(MPI_Barrier(WORLD));
    if (rank % 2) {
        if (rank == 1)
            CHECK_OK(MPIX_Comm_revoke(half));
        CHECK_CLASS(MPI_Probe(next, 4, half, statuses), MPIX_ERR_REVOKED);
        CHECK_CLASS(MPI_Waitall(3, requests, statuses), MPI_ERR_IN_STATUS);
        for (int i = 0; i < 3; i++)
            CHECK_CLASS(statuses[i].MPI_ERROR, MPIX_ERR_REVOKED);
        CHECK_CLASS(MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 3, half, statuses),
                    MPIX_ERR_REVOKED);
        CHECK_ERROR(MPI_Send(&rank, 1, MPI_INT, next, 0, half), MPIX_ERR_REVOKED, "revoked");
        CHECK_CLASS(MPI_Barrier(half), MPIX_ERR_REVOKED);
        CHECK_OK(MPIX_Comm_agree(half, &value));
    }
    CHECK_OK(MPI_Barrier(WORLD));
    CHECK_OK(MPIX_Comm_is_revoked(half, &value));
    CHECK_EQUAL(value, rank % 2);
    if (value)
        revoke_and_shrink(&half);
    check_ring(half);
    CHECK_OK(MPI_Comm_free(&half));
}

/* Of 2 ranks. Rank 1 does not receive what it has probed until rank 0's sends have ended. */
static void revoke_after_matched_probe(void)
{
    MPI_Comm comm = WORLD;
    MPI_Request requests[2];
    MPI_Message messages[2];
    if (rank == 0) {
        CHECK_OK(MPI_Isend(big, LONG, MPI_CHAR, 1, 0, comm, &requests[0]));
        CHECK_OK(MPI_Issend(big, 1, MPI_CHAR, 1, 1, comm, &requests[1]));
        for (int i = 0; i < 2; i++)
            CHECK_CLASS(MPI_Wait(&requests[i], MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    } else {
        for (int i = 0; i < 2; i++)
            CHECK_OK(MPI_Mprobe(0, i, comm, &messages[i], MPI_STATUS_IGNORE));
    }
    revoke_and_shrink(&comm);
    for (int i = 0; rank == 1 && i < 2; i++)
        CHECK_CLASS(MPI_Mrecv(big, LONG, MPI_CHAR, &messages[i], MPI_STATUS_IGNORE),
                    MPIX_ERR_REVOKED);
    check_ring(comm);
}

/* Of 8 ranks, all that rank 0 tells are dead or have freed the communicator. */
static void revoke_finds_a_way(void)
{
    MPI_Comm comm;
    CHECK_OK(MPI_Comm_dup(WORLD, &comm));
    if (rank == 2 || rank == 3)
        CHECK_OK(MPI_Comm_free(&comm));
    SUCCEEDS(MPIX_Comm_agree(WORLD, &(int){0}));
    if (rank == 1 || rank == 4)
        die_now();
    if (rank == 0) {
        CHECK_OK(MPIX_Comm_revoke(comm));
        CHECK_OK(MPI_Comm_free(&comm));
    } else if (comm != MPI_COMM_NULL) {
        await_revocation(comm);
    }
}

static void revoke_before_creation_ends(void)
{
    for (int round = 0; round < 50; round++) {
        MPI_Comm comm;
        CHECK_OK(MPI_Comm_dup(WORLD, &comm));
        if (rank == 0)
            CHECK_OK(MPIX_Comm_revoke(comm));
        await_revocation(comm);
        CHECK_OK(MPI_Comm_free(&comm));
    }
}

/* As if the constructor had failed on rank 1, which then has no use for the endpoint either. */
static void revoke_of_what_one_lacks(void)
{
    MPI_Comm comm;
    MPI_Group all;
    MPI_Request request;
    MPI_Comm_group(WORLD, &all);
    CHECK_OK(MPI_Comm_create(WORLD, rank ? MPI_GROUP_EMPTY : all, &comm));
    MPI_Group_free(&all);
    if (rank)
        return;
    CHECK_OK(MPI_Isend(big, LONG, MPI_CHAR, 1, 0, comm, &request));
    CHECK_OK(MPIX_Comm_revoke(comm));
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
}

static void unreceived_messages_are_freed(void)
{
    enum { ROUNDS = 200, KIB = 60 };
    MPI_Comm comm = WORLD;
    const long before = process_status("RssAnon");
    for (int round = 0; round < ROUNDS; round++) {
        SUCCEEDS(MPI_Send(big, KIB << 10, MPI_CHAR, (rank + 1) % size, 0, comm));
        SUCCEEDS(MPIX_Comm_agree(comm, &(int){0}));
        revoke_and_shrink(&comm);
    }
    CHECK(process_status("RssAnon") - before < ROUNDS * KIB / 4);
}

/* A partitioned send's number picks its context, and the last one here has another than the first.
 */
static void revoke_reaches_later_contexts(void)
{
    MPI_Comm comm;
    MPI_Request send, receive;
    CHECK_OK(MPI_Comm_dup(MPI_COMM_SELF, &comm));
    for (int i = 0; i < 1 << 20; i++) {
        MPI_Psend_init(big, 1, 1, MPI_CHAR, MPI_PROC_NULL, 0, comm, MPI_INFO_NULL, &send);
        MPI_Request_free(&send);
        MPI_Iprobe(0, 0, comm, &(int){0}, MPI_STATUS_IGNORE);
    }
    CHECK_OK(MPI_Psend_init(big, 2, 1, MPI_CHAR, 0, 0, comm, MPI_INFO_NULL, &send));
    CHECK_OK(MPI_Precv_init(big + 2, 2, 1, MPI_CHAR, 0, 0, comm, MPI_INFO_NULL, &receive));
    CHECK_OK(MPI_Start(&send));
    CHECK_OK(MPI_Start(&receive));
    CHECK_OK(MPI_Pready(0, send));
    for (int has_arrived = 0; !has_arrived;)
        CHECK_OK(MPI_Parrived(receive, 0, &has_arrived));
    CHECK_OK(MPIX_Comm_revoke(comm));
    CHECK_CLASS(MPI_Wait(&receive, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    CHECK_CLASS(MPI_Wait(&send, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    CHECK_OK(MPI_Comm_free(&comm));
    CHECK_OK(MPI_Request_free(&send));
    CHECK_OK(MPI_Request_free(&receive));
}

static void agree_reports_failures(void)
{
    MPI_Group group;
    int flag = ~(1 << rank), count;
    CHECK_OK(MPIX_Comm_agree(WORLD, &flag));
    CHECK_EQUAL(flag, ~((1 << size) - 1));
    if (rank == 0)
        die_now();
    for (int acknowledged = 1; acknowledged <= size; acknowledged++) {
        flag = ~(1 << rank);
        CHECK_CLASS(MPIX_Comm_agree(WORLD, &flag),
                    acknowledged < size ? MPIX_ERR_PROC_FAILED : MPI_SUCCESS);
        CHECK_EQUAL(flag, ~((1 << size) - 2));
        CHECK_EQUAL(failed_count(WORLD), 1);
        CHECK_OK(MPIX_Comm_failure_get_acked(WORLD, &group));
        MPI_Group_size(group, &count);
        CHECK_EQUAL(count, rank < acknowledged);
        MPI_Group_free(&group);
        if (rank == acknowledged)
            CHECK_OK(MPIX_Comm_failure_ack(WORLD));
    }
}

static void several_at_once(void)
{
    MPI_Request requests[3];
    MPI_Comm shrunk;
    int flags[2] = {~(1 << rank), rank ? 6 : 3};
    /* Rank 0 begins before the others do, so its flags must stay as they are. */
    if (rank)
        CHECK_OK(MPI_Barrier(WORLD));
    CHECK_OK(MPIX_Comm_iagree(WORLD, &flags[0], &requests[0]));
    CHECK_OK(MPIX_Comm_ishrink(WORLD, &shrunk, &requests[1]));
    CHECK_OK(MPIX_Comm_iagree(WORLD, &flags[1], &requests[2]));
    if (!rank) {
        int is_over;
        CHECK_OK(MPI_Testall(3, requests, &is_over, MPI_STATUSES_IGNORE));
        CHECK(!is_over && flags[0] == ~1 && flags[1] == 3);
        CHECK_OK(MPI_Barrier(WORLD));
    }
    for (int i = 3; i-- > 0;)
        CHECK_OK(MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
    CHECK(flags[0] == ~((1 << size) - 1) && flags[1] == 2 && size_of(shrunk) == size);
    check_ring(shrunk);
    CHECK_OK(MPI_Comm_free(&shrunk));
}

static int remote_size_of(MPI_Comm comm)
{
    int count;
    CHECK_OK(MPI_Comm_remote_size(comm, &count));
    return count;
}

/* Of 4 ranks, the odd ones die in turn. */
static void intercommunicator(void)
{
    MPI_Comm half, inter;
    int flag = ~(1 << rank), value;
    CHECK_OK(MPI_Comm_split(WORLD, rank % 2, 0, &half));
    CHECK_OK(MPI_Intercomm_create(half, 0, WORLD, !(rank % 2), 0, &inter));
    CHECK_OK(MPIX_Comm_agree(inter, &flag));
    CHECK_EQUAL(flag, rank % 2 ? ~5 : ~10);
    if (rank == 1)
        die_now();
    CHECK_CLASS(MPIX_Comm_agree(inter, &flag), MPIX_ERR_PROC_FAILED);
    revoke_and_shrink(&inter);
    CHECK(size_of(inter) == 2 - rank % 2 && remote_size_of(inter) == 1 + rank % 2);
    CHECK_OK(MPI_Allreduce(&rank, &value, 1, MPI_INT, MPI_SUM, inter));
    CHECK_EQUAL(value, rank % 2 ? 2 : 3);
    CHECK_OK(MPIX_Comm_agree(inter, &flag));
    if (rank == 3)
        die_now();
    revoke_and_shrink(&inter);
    CHECK(size_of(inter) == 2 && remote_size_of(inter) == 0);
    CHECK_CLASS(MPI_Barrier(inter), MPIX_ERR_REVOKED);
    CHECK_OK(MPI_Comm_free(&inter));
}

/* Returns a hash of all that was agreed. */
static uint64_t repair_until_two_are_left(MPI_Comm comm)
{
    uint64_t history = 0;
    while (size_of(comm) > 2) {
        int flag = ~(1 << rank);
        const bool is_whole = SUCCEEDS(MPIX_Comm_agree(comm, &flag));
        CHECK(!(flag >> rank & 1) && (!is_whole || __builtin_popcount(~flag) == size_of(comm)));
        revoke_and_shrink(&comm);
        history = ((history * 31 + (unsigned)flag) * 31 + is_whole) * 31 + (unsigned)size_of(comm);
    }
    check_ring(comm);
    CHECK_OK(MPI_Comm_free(&comm));
    return history;
}

static void doom_all_but_two(void)
{
    uint64_t random = seed;
    const int first = random_below(&random, size);
    const int second = (first + 1 + random_below(&random, size - 1)) % size;
    random += (uint64_t)rank;
    if (rank != first && rank != second)
        die_within(&random, 10000);
}

static void deaths_during_recovery(void)
{
    doom_all_but_two();
    printf("%llx\n", (unsigned long long)repair_until_two_are_left(WORLD));
}

static void *repair_in_thread(void *comm)
{
    return (void *)(uintptr_t)repair_until_two_are_left(*(MPI_Comm *)comm);
}

static void deaths_with_threads(void)
{
    enum { THREADS = 3 };
    MPI_Comm comms[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        CHECK_OK(MPI_Comm_dup(WORLD, &comms[i]));
    SUCCEEDS(MPIX_Comm_agree(WORLD, &(int){0}));
    doom_all_but_two();
    for (int i = 0; i < THREADS; i++)
        CHECK_EQUAL(pthread_create(&threads[i], NULL, repair_in_thread, &comms[i]), 0);
    void *histories[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], &histories[i]);
    printf("%p %p %p\n", histories[0], histories[1], histories[2]);
}

static void deaths_during_finalize(void)
{
    uint64_t random = seed + (uint64_t)rank;
    SUCCEEDS(MPIX_Comm_agree(WORLD, &(int){0}));
    if (rank < size - 1 && random_below(&random, 3))
        die_within(&random, 600);
}

static void abort_of_half(void)
{
    MPI_Comm half;
    CHECK_OK(MPI_Comm_split(WORLD, rank % 2, 0, &half));
    if (rank % 2)
        announce_death();
    SUCCEEDS(MPIX_Comm_agree(WORLD, &(int){0}));
    if (rank == 1)
        MPI_Abort(half, 7);
    while (rank % 2)
        pause();
    await_failures(WORLD, size / 2);
    check_ring(half);
}

static void abort_of_all_survivors(void)
{
    MPI_Comm comm = WORLD;
    if (rank == 0)
        die_now();
    revoke_and_shrink(&comm);
    if (rank == 1)
        MPI_Abort(comm, 7);
    pause();
}

int main(int argc, char **argv)
{
    rank = start_tolerant(MPI_THREAD_MULTIPLE);
    size = world_size();
    seed = argc > 2 ? strtoull(argv[2], NULL, 10) * 1000003 : 0;
    RUN_NAMED(argv[1], CASE(revoke_ends_operations), CASE(revoke_after_matched_probe),
              CASE(revoke_finds_a_way), CASE(revoke_of_what_one_lacks),
              CASE(revoke_before_creation_ends), CASE(unreceived_messages_are_freed),
              CASE(agree_reports_failures), CASE(revoke_reaches_later_contexts),
              CASE(several_at_once), CASE(intercommunicator), CASE(deaths_during_recovery),
              CASE(deaths_with_threads), CASE(deaths_during_finalize), CASE(abort_of_half),
              CASE(abort_of_all_survivors));
    return end_tolerant();
}
