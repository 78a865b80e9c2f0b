/* What the standard forbids, but programs rely on, and every ABI allows. */
#include "check.h"

static void sendrecv_with_one_buffer(int rank, int size)
{
    enum { MOST = 300000 };
    static int data[MOST];
    int left = (rank + size - 1) % size;
    for (int count = 3; count <= MOST; count *= 10) {
        for (int i = 0; i < count; i++)
            data[i] = i * size + rank;
        MPI_Sendrecv(data, count, MPI_INT, (rank + 1) % size, 0, data, count, MPI_INT, left, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < count; i++)
            CHECK_EQUAL(data[i], i * size + left);
    }

    /* This message is there before the call, so it is received before anything is sent. */
    MPI_Request early, late;
    static int incoming[MOST], sent[MOST];
    for (int i = 0; i < MOST; i++)
        data[i] = i, incoming[i] = -i;
    MPI_Isend(incoming, MOST, MPI_INT, 0, 1, MPI_COMM_SELF, &early);
    MPI_Irecv(sent, MOST, MPI_INT, 0, 2, MPI_COMM_SELF, &late);
    MPI_Sendrecv(data, MOST, MPI_INT, 0, 2, data, MOST, MPI_INT, 0, 1, MPI_COMM_SELF,
                 MPI_STATUS_IGNORE);
    MPI_Wait(&early, MPI_STATUS_IGNORE);
    MPI_Wait(&late, MPI_STATUS_IGNORE);
    for (int i = 0; i < MOST; i++)
        CHECK(sent[i] == i && data[i] == -i);
}

static void no_type_for_no_data(int rank, int size)
{
    int sendcounts[size], recvcounts[size], places[size];
    MPI_Datatype sendtypes[size], recvtypes[size];
    int left = (rank + size - 1) % size;
    for (int i = 0; i < size; i++) {
        places[i] = 0;
        sendcounts[i] = i == (rank + 1) % size;
        recvcounts[i] = i == left;
        sendtypes[i] = sendcounts[i] ? MPI_INT : MPI_DATATYPE_NULL;
        recvtypes[i] = recvcounts[i] ? MPI_INT : MPI_DATATYPE_NULL;
    }
    for (int call = 0; call < 20; call++) {
        int sent = call + rank, got = -1;
        MPI_Alltoallw(&sent, sendcounts, places, sendtypes, &got, recvcounts, places, recvtypes,
                      MPI_COMM_WORLD);
        CHECK_EQUAL(got, call + left);
    }

    MPI_Comm ring;
    MPI_Request request;
    int got = -1;
    MPI_Cart_create(MPI_COMM_WORLD, 1, &size, (int[]){1}, 0, &ring);
    MPI_Aint starts[] = {0, 0};
    int up[] = {0, 1}, down[] = {1, 0};
    MPI_Datatype up_types[] = {MPI_DATATYPE_NULL, MPI_INT};
    MPI_Datatype down_types[] = {MPI_INT, MPI_DATATYPE_NULL};
    MPI_Ineighbor_alltoallw(&rank, up, starts, up_types, &got, down, starts, down_types, ring,
                            &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(got, left);
    MPI_Comm_set_errhandler(ring, MPI_ERRORS_RETURN);
    CHECK_ERROR(
        MPI_Neighbor_alltoallw(&rank, up, starts, down_types, &got, down, starts, down_types, ring),
        MPI_ERR_TYPE, "sendtypes[1] is MPI_DATATYPE_NULL");
    MPI_Comm_free(&ring);
}

static void accumulated_bytes(int rank, int size)
{
    unsigned char bytes[] = {250, 1}, mine[] = {3, (unsigned char)(120 + rank)};
    MPI_Win win;
    MPI_Win_create(bytes, sizeof bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_fence(0, win);
    MPI_Accumulate(&mine[0], 1, MPI_BYTE, 0, 0, 1, MPI_BYTE, MPI_SUM, win);
    MPI_Accumulate(&mine[1], 1, MPI_BYTE, 0, 1, 1, MPI_BYTE, MPI_MAX, win);
    MPI_Win_fence(0, win);
    CHECK(rank || (bytes[0] == (250 + 3 * size) % 256 && bytes[1] == 119 + size));
    MPI_Win_free(&win);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    sendrecv_with_one_buffer(world_rank(), world_size());
    no_type_for_no_data(world_rank(), world_size());
    accumulated_bytes(world_rank(), world_size());
    MPI_Finalize();
}
