/* Collective cases. */
#include "bench.h"

static void barrier(struct trial *trial)
{
    (void)trial;
    MPI_Barrier(MPI_COMM_WORLD);
}

enum { DOUBLES_IN_LINE = LINE / sizeof(double) };

static size_t count_doubles(const struct trial *trial)
{
    return trial->bytes / sizeof(double);
}

/* The terms are whole numbers, so the sum is exact in any order. */
static void write_terms(struct trial *trial)
{
    const size_t count = count_doubles(trial);
    const long first = (long)trial->serial + trial->rank;
    double *terms = (double *)trial->out;
    for (size_t i = 0; i < count; i += DOUBLES_IN_LINE)
        terms[i] = (double)(first + (long)i);
}

/* Of the terms of the first `size` ranks. */
static void verify_sums(const struct trial *trial, long size)
{
    const size_t count = count_doubles(trial);
    const long serial = (long)trial->serial;
    const long sum_of_ranks = size * (size - 1) / 2;
    const double *sums = (const double *)trial->in;
    for (size_t i = 0; i < count; i += DOUBLES_IN_LINE)
        if (sums[i] != (double)((serial + (long)i) * size + sum_of_ranks))
            fail("wrong data");
}

static void allreduce(struct trial *trial)
{
    write_terms(trial);
    MPI_Allreduce(trial->out, trial->in, (int)count_doubles(trial), MPI_DOUBLE, MPI_SUM,
                  MPI_COMM_WORLD);
    verify_sums(trial, trial->size);
}

static void iallreduce(struct trial *trial)
{
    MPI_Request request;
    write_terms(trial);
    MPI_Iallreduce(trial->out, trial->in, (int)count_doubles(trial), MPI_DOUBLE, MPI_SUM,
                   MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    verify_sums(trial, trial->size);
}

/* The barrier keeps rank 0, which needs nothing, from running ahead. */
static void scan(struct trial *trial)
{
    write_terms(trial);
    MPI_Scan(trial->out, trial->in, (int)count_doubles(trial), MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    verify_sums(trial, trial->rank + 1);
    MPI_Barrier(MPI_COMM_WORLD);
}

/* The root rotates, or some ranks could run ahead of the others. */
static int root_of(const struct trial *trial)
{
    return (int)(trial->serial % (uint64_t)trial->size);
}

static void reduce(struct trial *trial)
{
    int root = root_of(trial);
    write_terms(trial);
    MPI_Reduce(trial->out, trial->in, (int)count_doubles(trial), MPI_DOUBLE, MPI_SUM, root,
               MPI_COMM_WORLD);
    if (trial->rank == root)
        verify_sums(trial, trial->size);
}

static void broadcast(struct trial *trial)
{
    int root = root_of(trial);
    if (trial->rank == root)
        stamp(trial->in, trial->bytes, key_of(trial, root));
    MPI_Bcast(trial->in, (int)trial->bytes, MPI_BYTE, root, MPI_COMM_WORLD);
    if (trial->rank != root)
        verify(trial->in, trial->bytes, key_of(trial, root));
}

static bool open_blocks(struct trial *trial)
{
    allocate_buffers(trial, trial->bytes * (size_t)trial->size);
    return true;
}

static void stamp_blocks(struct trial *trial)
{
    for (int to = 0; to < trial->size; to++)
        stamp(trial->out + (size_t)to * trial->bytes, trial->bytes,
              key_of(trial, trial->rank * trial->size + to));
}

static void verify_blocks(const struct trial *trial)
{
    for (int from = 0; from < trial->size; from++)
        verify(trial->in + (size_t)from * trial->bytes, trial->bytes,
               key_of(trial, from * trial->size + trial->rank));
}

static void alltoall(struct trial *trial)
{
    const int bytes = (int)trial->bytes;
    stamp_blocks(trial);
    MPI_Alltoall(trial->out, bytes, MPI_BYTE, trial->in, bytes, MPI_BYTE, MPI_COMM_WORLD);
    verify_blocks(trial);
}

static void alltoallv(struct trial *trial)
{
    const int counts[] = {(int)trial->bytes, (int)trial->bytes}, starts[] = {0, counts[0]};
    stamp_blocks(trial);
    MPI_Alltoallv(trial->out, counts, starts, MPI_BYTE, trial->in, counts, starts, MPI_BYTE,
                  MPI_COMM_WORLD);
    verify_blocks(trial);
}

/* Two ranks are each other's only neighbour. */
static bool open_graph(struct trial *trial)
{
    const int peer = !trial->rank, weight = 1;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &peer, &weight, 1, &peer, &weight,
                                   MPI_INFO_NULL, 0, &trial->comm);
    return open_plain(trial);
}

static void neighbours(struct trial *trial)
{
    const int bytes = (int)trial->bytes;
    stamp(trial->out, trial->bytes, key_of(trial, trial->rank));
    MPI_Neighbor_alltoall(trial->out, bytes, MPI_BYTE, trial->in, bytes, MPI_BYTE, trial->comm);
    verify(trial->in, trial->bytes, key_of(trial, !trial->rank));
}

static void close_graph(struct trial *trial)
{
    MPI_Comm_free(&trial->comm);
}

static void split(struct trial *trial)
{
    MPI_Comm reversed;
    int rank;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -trial->rank, &reversed);
    MPI_Comm_rank(reversed, &rank);
    if (rank != trial->size - 1 - trial->rank)
        fail("wrong rank");
    MPI_Comm_free(&reversed);
}

static void allgather(struct trial *trial)
{
    const int bytes = (int)trial->bytes;
    stamp(trial->out, trial->bytes, key_of(trial, trial->rank));
    MPI_Allgather(trial->out, bytes, MPI_BYTE, trial->in, bytes, MPI_BYTE, MPI_COMM_WORLD);
    for (int from = 0; from < trial->size; from++)
        verify(trial->in + (size_t)from * trial->bytes, trial->bytes, key_of(trial, from));
}

const struct kind collective_kinds[] = {
    {"barrier", false, 1, open_plain, barrier, NULL},
    {"allreduce", false, 1, open_plain, allreduce, NULL},
    {"reduce", false, 1, open_plain, reduce, NULL},
    {"broadcast", false, 1, open_plain, broadcast, NULL},
    {"alltoall", false, 1, open_blocks, alltoall, NULL},
    {"allgather", false, 1, open_blocks, allgather, NULL},
    {"iallreduce", false, 1, open_plain, iallreduce, NULL},
    {"scan", false, 1, open_plain, scan, NULL},
    {"alltoallv", true, 1, open_blocks, alltoallv, NULL},
    {"neighbours", true, 1, open_graph, neighbours, close_graph},
    {"comm-split", false, 1, open_plain, split, NULL},
    {0},
};
