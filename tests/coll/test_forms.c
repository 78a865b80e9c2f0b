/* Nonblocking and persistent collectives before, while and after their shared memory is set up,
 * which happens at the seventeenth call or start. */
#include "check.h"

enum { CALLS = 150, LONGEST = 20000, MOST_RANKS = 64 };

static int rank, size;

static int count_of(int call)
{
    return call % 25 == 7 ? LONGEST : call % 5 == 1 ? 300 : 1;
}

/* The last rank begins only once all the others have made every call, so none of those may block.
 * The ranks then learn the outcome of the setup at different calls. */
static void calls_pile_up(void)
{
    static int *values[CALLS];
    static MPI_Request requests[CALLS];
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int other = 0; rank == size - 1 && other < rank; other++)
        MPI_Recv(NULL, 0, MPI_INT, other, 0, comm, MPI_STATUS_IGNORE);
    for (int call = 0, flag; call < CALLS; call++) {
        const int count = count_of(call);
        values[call] = malloc((size_t)count * sizeof(int));
        for (int i = 0; i < count; i++)
            values[call][i] = call + i + rank;
        if (call % 3)
            MPI_Iallreduce(MPI_IN_PLACE, values[call], count, MPI_INT, MPI_SUM, comm,
                           &requests[call]);
        else
            MPI_Ibcast(values[call], count, MPI_INT, call % size, comm, &requests[call]);
        if (rank == size - 1 && call < 20)
            MPI_Wait(&requests[call], MPI_STATUS_IGNORE);
        else
            MPI_Test(&requests[call], &flag, MPI_STATUS_IGNORE);
    }
    if (rank < size - 1)
        MPI_Send(NULL, 0, MPI_INT, size - 1, 0, comm);
    MPI_Comm_free(&comm);
    for (int call = CALLS - 1; call >= 0; call--) {
        MPI_Wait(&requests[call], MPI_STATUS_IGNORE);
        for (int i = 0; i < count_of(call); i++)
            CHECK_EQUAL(values[call][i], call % 3 ? size * (call + i) + size * (size - 1) / 2
                                                  : call + i + call % size);
        free(values[call]);
    }
}

/* Rank 0 starts and completes the requests one by one. The others have them all under way, in
 * another order. The arrays and the datatype that a request was made with are gone by then. */
static void persistent_requests_start_in_any_order(void)
{
    enum { REQUESTS = 3, STARTS = 24 };
    int sums[2][300], mine, all[MOST_RANKS], counts[MOST_RANKS], places[MOST_RANKS];
    MPI_Request requests[REQUESTS];
    MPI_Datatype type;
    MPI_Type_contiguous(1, MPI_INT, &type);
    MPI_Type_commit(&type);
    for (int i = 0; i < size; i++) {
        counts[i] = 1;
        places[i] = size - 1 - i;
    }
    for (int i = 0; i < 2; i++)
        MPI_Allreduce_init(MPI_IN_PLACE, sums[i], 300, MPI_INT, MPI_SUM, MPI_COMM_WORLD,
                           MPI_INFO_NULL, &requests[i]);
    MPI_Allgatherv_init(&mine, 1, type, all, counts, places, type, MPI_COMM_WORLD, MPI_INFO_NULL,
                        &requests[2]);
    MPI_Type_free(&type);
    memset(places, 0, sizeof places);
    for (int start = 0; start < STARTS; start++) {
        mine = start + rank;
        for (int i = 0; i < 600; i++)
            sums[i / 300][i % 300] = start + i;
        for (int i = 0; i < REQUESTS; i++) {
            MPI_Request *request = &requests[(start + (rank ? REQUESTS - 1 - i : i)) % REQUESTS];
            MPI_Start(request);
            if (rank == 0)
                MPI_Wait(request, MPI_STATUS_IGNORE);
        }
        MPI_Waitall(REQUESTS, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < 600; i++)
            CHECK_EQUAL(sums[i / 300][i % 300], size * (start + i));
        for (int i = 0; i < size; i++)
            CHECK_EQUAL(all[size - 1 - i], start + i);
    }
    for (int i = 0; i < REQUESTS; i++)
        MPI_Request_free(&requests[i]);
}

/* A sum whose bits show the order in which it was formed. */
static void all_forms_give_the_same_bits(int count)
{
    float *terms = malloc(4 * (size_t)count * sizeof *terms), *first = terms + count;
    float *sums = first + count, *repeated = sums + count;
    uint64_t random = (uint64_t)rank;
    for (int i = 0; i < count; i++)
        terms[i] = (float)random_below(&random, 1 << 24) / (float)(1 + random_below(&random, 999));
    MPI_Comm comm;
    MPI_Request persistent, request;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Allreduce(terms, first, count, MPI_FLOAT, MPI_SUM, comm);
    MPI_Allreduce_init(terms, repeated, count, MPI_FLOAT, MPI_SUM, comm, MPI_INFO_NULL,
                       &persistent);
    for (int call = 0; call < 19; call++) {
        memset(sums, 0, 2 * (size_t)count * sizeof *sums);
        MPI_Start(&persistent);
        if (call % 2)
            MPI_Iallreduce(terms, sums, count, MPI_FLOAT, MPI_SUM, comm, &request);
        else
            MPI_Allreduce(terms, sums, count, MPI_FLOAT, MPI_SUM, comm);
        if (call % 2)
            MPI_Barrier(comm);
        else
            MPI_Ibarrier(comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Wait(&persistent, MPI_STATUS_IGNORE);
        CHECK(memcmp(sums, (void *)first, (size_t)count * sizeof *sums) == 0);
        CHECK(memcmp(repeated, (void *)first, (size_t)count * sizeof *sums) == 0);
    }
    MPI_Request_free(&persistent);
    MPI_Comm_free(&comm);
    free(terms);
}

/* In every other call, the seventeenth too, the root alone fails at once, for its own block. */
static void a_call_that_fails_keeps_its_place(void)
{
    int mine[2] = {rank, rank}, all[MOST_RANKS], counts[MOST_RANKS], places[MOST_RANKS];
    MPI_Comm comm;
    MPI_Request request;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (int i = 0; i < size; i++) {
        counts[i] = 1;
        places[i] = i;
    }
    for (int call = 0, sum; call < 12; call++) {
        const int code = MPI_Igatherv(mine, rank ? 1 : 2, MPI_INT, all, counts, places, MPI_INT, 0,
                                      comm, &request);
        if (rank)
            CHECK_EQUAL(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
        else
            CHECK_ERROR(code, MPI_ERR_TRUNCATE, "rank 0 gave 8 bytes");
        MPI_Iallreduce(&call, &sum, 1, MPI_INT, MPI_SUM, comm, &request);
        CHECK_EQUAL(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
        CHECK_EQUAL(sum, call * size);
    }
    MPI_Comm_free(&comm);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    rank = world_rank();
    size = world_size();
    CHECK(size <= MOST_RANKS);
    calls_pile_up();
    persistent_requests_start_in_any_order();
    all_forms_give_the_same_bits(2);
    all_forms_give_the_same_bits(500);
    all_forms_give_the_same_bits(LONGEST);
    a_call_that_fails_keeps_its_place();
    MPI_Finalize();
}
