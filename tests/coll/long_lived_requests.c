/* On two ranks. Requests stay alive while 2^24 others come and go, and must not take the data of
 * the ones that follow. */
#include "check.h"

enum { OTHERS = (1 << 24) - 1 };

static void persistent(int rank)
{
    int values[2] = {0}, nothing;
    MPI_Request requests[2], other;
    MPI_Bcast_init(&values[0], 1, MPI_INT, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[0]);
    for (int i = 0; i < OTHERS; i++) {
        MPI_Bcast_init(&nothing, 0, MPI_INT, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &other);
        MPI_Request_free(&other);
    }
    MPI_Bcast_init(&values[1], 1, MPI_INT, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[1]);
    for (int i = 0; i < 2; i++) {
        values[i ^ rank] = rank ? 0 : 10 + i;
        MPI_Start(&requests[i ^ rank]);
    }
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(values[0] == 10 && values[1] == 11);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

/* Crosses the point at which the library's tags begin again. */
static void partitioned(int rank)
{
    enum { SENDS = (1 << 20) - 1 };
    int values[2] = {rank ? 0 : 20, rank ? 0 : 21};
    MPI_Request requests[2], other;
    for (int i = 0; i < 2; i++) {
        if (rank == 0)
            MPI_Psend_init(&values[i], 1, 1, MPI_INT, 1, i, MPI_COMM_WORLD, MPI_INFO_NULL,
                           &requests[i]);
        else
            MPI_Precv_init(&values[i], 1, 1, MPI_INT, 0, i, MPI_COMM_WORLD, MPI_INFO_NULL,
                           &requests[i]);
        for (int send = 0, flag; rank == 0 && i == 0 && send < SENDS; send++) {
            MPI_Psend_init(values, 1, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, MPI_INFO_NULL,
                           &other);
            MPI_Request_free(&other);
            MPI_Iprobe(0, 0, MPI_COMM_SELF, &flag, MPI_STATUS_IGNORE);
        }
    }
    MPI_Startall(2, requests);
    for (int i = 1; rank == 0 && i >= 0; i--)
        MPI_Pready(0, requests[i]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(values[0] == 20 && values[1] == 21);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    CHECK_EQUAL(world_size(), 2);
    persistent(world_rank());
    partitioned(world_rank());
    MPI_Finalize();
}
