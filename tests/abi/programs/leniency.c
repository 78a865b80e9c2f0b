/* Calls that the standard forbids, with the results that MPICH or Open MPI gives. For 2 ranks. */
#include "check.h"

#define WORLD MPI_COMM_WORLD

static int rank;

static void topologies(void)
{
    MPI_Comm grid, graph;
    int dims[] = {-1, -1}, periods[] = {-1, -1}, coords[] = {-1, -1}, size = -1;
    MPI_Cart_create(WORLD, 2, (int[]){2, 1}, (int[]){1, 0}, 0, &grid);
    MPI_Cart_get(grid, 1, dims, periods, coords);
    CHECK(dims[0] == 2 && periods[0] == 1 && coords[0] == rank);
    MPI_Comm_remote_size(WORLD, &size);
#ifdef OPEN_MPI
    CHECK(dims[1] == -1 && size == 0);
    MPI_Cart_coords(grid, !rank, 1, coords);
    CHECK(coords[0] == !rank && coords[1] == -1);
#else
    CHECK(dims[1] == 1 && coords[1] == 0 && size == 2);
#endif
    MPI_Comm_free(&grid);

    int other = !rank, in, out, weighted;
#ifdef OPEN_MPI
    int sources = rank, targets = !rank;
#else
    int sources = 0, targets = 0;
#endif
    MPI_Dist_graph_create_adjacent(
        WORLD, sources, &other, rank ? MPI_UNWEIGHTED : MPI_WEIGHTS_EMPTY, targets, &other,
        rank ? MPI_WEIGHTS_EMPTY : MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph);
    MPI_Dist_graph_neighbors_count(graph, &in, &out, &weighted);
    CHECK(in == sources && out == targets);
    MPI_Comm_free(&graph);
}

static void datatypes(void)
{
    MPI_Datatype share;
    int size, position = 0, got = -1;
    MPI_Type_create_darray(2, rank, 1, (int[]){4}, (int[]){MPI_DISTRIBUTE_NONE},
                           (int[]){MPI_DISTRIBUTE_DFLT_DARG}, (int[]){2}, MPI_ORDER_C, MPI_INT,
                           &share);
    MPI_Type_size(share, &size);
    CHECK_EQUAL(size, 2 * sizeof(int));
    MPI_Type_free(&share);
    MPI_Unpack(&size, 0, &position, &got, 1, MPI_INT, WORLD);
    CHECK(position == 0 && got == -1);
}

static void restart_without_wait(void)
{
    MPI_Request request;
    MPI_Send_init(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request);
#ifndef OPEN_MPI
    MPI_Start(&request);
    MPI_Startall(1, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
#elif OMPI_MAJOR_VERSION < 5
    MPI_Request_free(&request);
    int sent, got;
    MPI_Send_init(&sent, 1, MPI_INT, !rank, 0, WORLD, &request);
    for (sent = 0; sent < 3; sent++) {
        MPI_Start(&request);
        MPI_Recv(&got, 1, MPI_INT, !rank, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(got, sent);
        MPI_Barrier(WORLD);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
#endif
    MPI_Request_free(&request);
}

#ifdef OPEN_MPI

static void bytes_as_integers(void)
{
    const struct {
        MPI_Op op;
        unsigned char result;
    } rows[] = {{MPI_SUM, 0x88}, {MPI_PROD, 0x8f}, {MPI_MIN, 5}, {MPI_MAX, 0x83},
                {MPI_LAND, 1},   {MPI_LOR, 1},     {MPI_LXOR, 0}};
    for (int i = 0; i < 3 * 7; i++) {
        unsigned char mine[100], all[100];
        memset(mine, rank ? 0x83 : 5, sizeof mine);
        MPI_Allreduce(mine, all, i % 2 ? 100 : 1, MPI_BYTE, rows[i % 7].op, WORLD);
        CHECK_EQUAL(all[i % 2 ? 99 : 0], rows[i % 7].result);
    }
    int64_t truth = 1, count;
    MPI_Allreduce(&truth, &count, 1, MPI_LOGICAL8, MPI_SUM, WORLD);
    CHECK_EQUAL(count, 2);
}

static void types_that_are_not_committed(void)
{
    int mine[] = {rank, 5, rank + 2}, all[4] = {0};
    MPI_Datatype pair, spaced;
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Allgather(mine, 2, MPI_INT, all, 1, pair, WORLD);
    CHECK(all[0] == 0 && all[1] == 5 && all[2] == 1 && all[3] == 5);
    MPI_Type_free(&pair);
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Scatter((int[]){1, 2, 3, 4}, 1, pair, all, 1, pair, 0, WORLD);
    CHECK(all[0] == 2 * rank + 1 && all[1] == 2 * rank + 2);
    MPI_Type_free(&pair);

    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Sendrecv(mine, 2, spaced, !rank, 0, all, 2, MPI_INT, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(all[0] == !rank && all[1] == !rank + 2);
    MPI_Type_free(&spaced);
}

static void requests(void)
{
    int got, sent = 10 + rank;
    MPI_Request request;
    MPI_Recv_init(&got, 1, MPI_INT, 0, 0, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Request_free(&request);
#if OMPI_MAJOR_VERSION < 5
    MPI_Bsend(&sent, 1, MPI_INT, !rank, 0, WORLD);
    sent += 10;
    MPI_Ibsend(&sent, 1, MPI_INT, !rank, 0, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 1; i <= 2; i++) {
        MPI_Recv(&got, 1, MPI_INT, !rank, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(got, 10 * i + !rank);
    }
#endif
}

static void windows(void)
{
    double *base, old;
    MPI_Win win;
    MPI_Win_allocate_shared(sizeof *base, sizeof *base, MPI_INFO_NULL, WORLD, &base, &win);
    *base = 1.5;
    MPI_Win_flush(!rank, win);
    MPI_Win_flush_all(win);
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, win);
    MPI_Put(NULL, 1, MPI_DOUBLE, MPI_PROC_NULL, 0, 1, MPI_DOUBLE, win);
    MPI_Compare_and_swap(&(double){2.5}, &(double){1.5}, &old, MPI_DOUBLE, !rank, 0, win);
    MPI_Win_flush(!rank, win);
    MPI_Barrier(WORLD);
    MPI_Win_sync(win);
    CHECK(old == 1.5 && *base == 2.5);
    MPI_Win_free(&win);
}

static void own_cases(void)
{
    bytes_as_integers();
    types_that_are_not_committed();
    requests();
    windows();
}

#else

static void any_type_for_no_data(void)
{
    MPI_Datatype pair;
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Bcast(NULL, 0, pair, 0, WORLD);
    int counts[] = {rank, !rank}, places[] = {0, 0}, got = -1;
    MPI_Datatype types[] = {rank ? MPI_INT : pair, rank ? 0 : MPI_INT};
    MPI_Alltoallw(&rank, counts, places, types, &got, counts, places, types, WORLD);
    CHECK_EQUAL(got, !rank);
    MPI_Status status;
    MPI_Sendrecv(NULL, 0, 0, !rank, 3, NULL, 0, pair, !rank, MPI_ANY_TAG, WORLD, &status);
    CHECK_EQUAL(status.MPI_TAG, 3);
    MPI_Type_free(&pair);
}

static void communicators(void)
{
    MPI_Comm comm;
    int size, dims[] = {2, 2};
    for (int apart = 0; apart < 2; apart++) {
        MPI_Comm_split(WORLD, -1 - apart * rank, 0, &comm);
        MPI_Comm_size(comm, &size);
        CHECK_EQUAL(size, 2 - apart);
        MPI_Comm_free(&comm);
    }
    comm = WORLD;
    MPI_Cart_create(WORLD, 2, (int[]){2, 0}, (int[]){0, 0}, 0, &comm);
    CHECK(comm == MPI_COMM_NULL);
    MPI_Dims_create(8, 2, dims);
    CHECK(dims[0] == 2 && dims[1] == 2);
}

static void own_datatypes(void)
{
    MPI_Datatype type;
    int size, position = 0, got[] = {-1, -1};
    MPI_Type_create_subarray(1, (int[]){1}, (int[]){0}, (int[]){2}, MPI_ORDER_C, MPI_INT, &type);
    MPI_Type_size(type, &size);
    CHECK_EQUAL(size, 0);
    MPI_Type_free(&type);
    MPI_Unpack((int[]){7, 8}, sizeof(int), &position, got, 2, MPI_INT, WORLD);
    CHECK(position == sizeof(int) && got[0] == 7 && got[1] == -1);
}

static void own_cases(void)
{
    any_type_for_no_data();
    communicators();
    own_datatypes();

    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_detach(win, &win);
    MPI_Win_free(&win);

    char text[MPI_MAX_ERROR_STRING];
    int length = 0;
    MPI_Error_string(-1, text, &length);
    CHECK(length > 0);
}

#endif

int main(void)
{
    MPI_Init(NULL, NULL);
    rank = world_rank();
    topologies();
    datatypes();
    restart_without_wait();
    own_cases();
    MPI_Finalize();
}
