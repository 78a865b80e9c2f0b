/* Wrong arguments, and ranks that disagree on the amount of data. */
#include "check.h"

enum { MOST_RANKS = 64, SENTINEL = -7 };

static int rank, size;
static int out[4 * MOST_RANKS], in[4 * MOST_RANKS + 1], ones[MOST_RANKS], offsets[MOST_RANKS];

static void wrong_arguments(MPI_Comm comm)
{
    MPI_Request request;
    CHECK_ERROR(MPI_Bcast(in, 1, MPI_INT, size, comm), MPI_ERR_ROOT, "root is");
    CHECK_ERROR(MPI_Reduce(out, in, 1, MPI_INT, MPI_SUM, MPI_ROOT, comm), MPI_ERR_ROOT, "root is");
    CHECK_ERROR(MPI_Ibcast(in, -1, MPI_INT, 0, comm, &request), MPI_ERR_COUNT, "count is -1");
    CHECK_ERROR(MPI_Bcast(MPI_IN_PLACE, 1, MPI_INT, 0, comm), MPI_ERR_BUFFER, "MPI_IN_PLACE");
    CHECK_ERROR(MPI_Allreduce(NULL, in, 1, MPI_INT, MPI_SUM, comm), MPI_ERR_BUFFER, "sendbuf");
    CHECK_ERROR(MPI_Allreduce(out, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, comm), MPI_ERR_BUFFER,
                "recvbuf");
    CHECK_ERROR(MPI_Allreduce(out, in, 1, MPI_FLOAT, MPI_BAND, comm), MPI_ERR_OP, "MPI_BAND");
    CHECK_ERROR(MPI_Scan(out, in, 1, MPI_INT, MPI_REPLACE, comm), MPI_ERR_OP, "MPI_REPLACE");
    CHECK_ERROR(MPI_Allgather(out, 1, MPI_INT, in, 1, MPI_DATATYPE_NULL, comm), MPI_ERR_TYPE,
                "recvtype");
    CHECK_ERROR(MPI_Allgatherv(out, 1, MPI_INT, in, NULL, offsets, MPI_INT, comm), MPI_ERR_ARG,
                "recvcounts");
    CHECK_ERROR(MPI_Ibarrier(comm, NULL), MPI_ERR_ARG, "request");
    CHECK_ERROR(MPI_Neighbor_alltoall(out, 1, MPI_INT, in, 1, MPI_INT, comm), MPI_ERR_TOPOLOGY,
                "no topology");

    int negative[MOST_RANKS] = {-2};
    CHECK_ERROR(MPI_Alltoallv(out, negative, offsets, MPI_INT, in, ones, offsets, MPI_INT, comm),
                MPI_ERR_COUNT, "sendcounts[0] is -2");
    CHECK_ERROR(MPI_Reduce_scatter(out, in, negative, MPI_INT, MPI_SUM, comm), MPI_ERR_COUNT,
                "recvcounts[0] is -2");

    CHECK_EQUAL(MPI_Ibarrier(comm, &request), MPI_SUCCESS);
    CHECK_ERROR(MPI_Cancel(&request), MPI_ERR_REQUEST, "");
    CHECK_EQUAL(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
}

static void aliased_buffers(MPI_Comm comm)
{
/* The other MPIs' ABIs allow them. */
#if !defined(MPICH) && !defined(OPEN_MPI)
    const char *advice = "pass MPI_IN_PLACE";
    CHECK_ERROR(MPI_Allreduce(in, in, 1, MPI_INT, MPI_SUM, comm), MPI_ERR_BUFFER, advice);
    CHECK_ERROR(MPI_Scan(in, in, 1, MPI_INT, MPI_SUM, comm), MPI_ERR_BUFFER, advice);
    CHECK_ERROR(MPI_Reduce_scatter(in, in, ones, MPI_INT, MPI_SUM, comm), MPI_ERR_BUFFER, advice);
    CHECK_ERROR(MPI_Allgather(&in[rank], 1, MPI_INT, in, 1, MPI_INT, comm), MPI_ERR_BUFFER, advice);
    CHECK_ERROR(MPI_Alltoall(in, 1, MPI_INT, in, 1, MPI_INT, comm), MPI_ERR_BUFFER, advice);
    /* A call that one rank alone refuses has not taken place. */
    if (rank == 0) {
        CHECK_ERROR(MPI_Gather(in, 1, MPI_INT, in, 1, MPI_INT, 0, comm), MPI_ERR_BUFFER, advice);
        CHECK_ERROR(MPI_Scatter(in, 1, MPI_INT, in, 1, MPI_INT, 0, comm), MPI_ERR_BUFFER, advice);
        CHECK_ERROR(MPI_Reduce(in, in, 1, MPI_INT, MPI_SUM, 0, comm), MPI_ERR_BUFFER, advice);
    }
#endif
    CHECK_EQUAL(MPI_Gather(&rank, 1, MPI_INT, in, 1, MPI_INT, 0, comm), MPI_SUCCESS);
    CHECK(rank != 0 || memcmp(in, offsets, (size_t)size * sizeof *in) == 0);
}

/* Whichever ranks meet the fault report it, and the communicator is as good as before. */
static void check_outcome(int code, int written, MPI_Comm comm)
{
    int class, failures = code != MPI_SUCCESS;
    MPI_Error_class(code, &class);
    CHECK(class == MPI_SUCCESS || class == MPI_ERR_TRUNCATE || class == MPI_ERR_NOT_SAME);
    CHECK_EQUAL(in[written], SENTINEL);
    CHECK_EQUAL(MPI_Allreduce(MPI_IN_PLACE, &failures, 1, MPI_INT, MPI_SUM, comm), MPI_SUCCESS);
    CHECK(failures > 0);

    MPI_Request request;
    int sum;
    MPI_Iallreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm, &request);
    CHECK_EQUAL(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK_EQUAL(sum, size * (size - 1) / 2);
}

#define CHECK_DISAGREEMENT(call, written)                                                          \
    (in[written] = SENTINEL, check_outcome(call, written, comm))

static int broadcast_later(int count, MPI_Comm comm)
{
    MPI_Request request;
    CHECK_EQUAL(MPI_Ibcast(in, count, MPI_INT, 0, comm, &request), MPI_SUCCESS);
    return MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void disagreements(MPI_Comm comm, int last_count)
{
    const int count = rank == size - 1 ? last_count : 2;
#if defined(MPICH) || defined(OPEN_MPI)
    /* Their receivers may give a larger count than is sent. */
    const bool sends_wrongly = last_count > 2, receives_wrongly = last_count < 2;
#else
    const bool sends_wrongly = true, receives_wrongly = true;
#endif
    if (receives_wrongly) {
        CHECK_DISAGREEMENT(MPI_Bcast(in, count, MPI_INT, 0, comm), count);
        CHECK_DISAGREEMENT(broadcast_later(count, comm), count);
        CHECK_DISAGREEMENT(MPI_Scatter(out, 2, MPI_INT, in, count, MPI_INT, 0, comm), count);
    }
    if (!receives_wrongly) {
        in[1] = rank ? 0 : 42;
        CHECK_EQUAL(broadcast_later(count, comm), MPI_SUCCESS);
        CHECK_EQUAL(in[1], 42);
    }
    if (sends_wrongly)
        CHECK_DISAGREEMENT(MPI_Gather(out, count, MPI_INT, in, 2, MPI_INT, 0, comm), 2 * size);
    CHECK_DISAGREEMENT(MPI_Allgather(out, count, MPI_INT, in, 2, MPI_INT, comm), 2 * size);
    CHECK_DISAGREEMENT(MPI_Alltoall(out, count, MPI_INT, in, 2, MPI_INT, comm), 2 * size);
    CHECK_DISAGREEMENT(MPI_Reduce(out, in, count, MPI_INT, MPI_SUM, 0, comm), count);
    CHECK_DISAGREEMENT(MPI_Allreduce(out, in, count, MPI_INT, MPI_SUM, comm), count);
    CHECK_DISAGREEMENT(MPI_Scan(out, in, count, MPI_INT, MPI_SUM, comm), count);
}

static void on_an_intercommunicator(void)
{
    MPI_Comm half, inter;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, !(rank % 2), 0, &inter);
    CHECK_ERROR(MPI_Scan(out, in, 1, MPI_INT, MPI_SUM, inter), MPI_ERR_COMM, "intercommunicator");
    CHECK_ERROR(MPI_Allreduce(MPI_IN_PLACE, in, 1, MPI_INT, MPI_SUM, inter), MPI_ERR_BUFFER,
                "MPI_IN_PLACE");
    CHECK_ERROR(MPI_Bcast(in, 1, MPI_INT, size, inter), MPI_ERR_ROOT, "remote group");
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    rank = world_rank();
    size = world_size();
    CHECK(size <= MOST_RANKS);
    for (int i = 0; i < size; i++) {
        ones[i] = 1;
        offsets[i] = i;
    }
    /* The first calls on a communicator use messages, and later ones shared memory. */
    for (int pass = 0; pass < 3; pass++) {
        MPI_Comm comm;
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        for (int call = 0; pass == 2 && call < 20; call++) {
            MPI_Barrier(comm);
            CHECK_EQUAL(broadcast_later(1, comm), MPI_SUCCESS);
        }
        if (pass != 1) {
            wrong_arguments(comm);
            aliased_buffers(comm);
        }
        for (int count = 1; pass && size > 1 && count <= 3; count += 2)
            disagreements(comm, count);
        MPI_Comm_free(&comm);
    }
    if (size > 1)
        on_an_intercommunicator();
    MPI_Finalize();
}
