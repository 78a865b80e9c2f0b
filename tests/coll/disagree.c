/* Ranks of one node give lengths so different that they choose different algorithms. Each call must
 * fail somewhere, write nothing beyond a buffer, and leave the ranks in step. */
#include "check.h"

enum { KINDS = 10, MOST_RANKS = 16, LONGEST = 70000, SENTINEL = -7 };

static int rank, size, *out, *in;

/* Returns the error, and how many integers the receive buffer has. */
static int run(int kind, int count, int *length)
{
    MPI_Comm comm = MPI_COMM_WORLD;
    *length = kind < 6 ? count : count * size;
    in[*length] = SENTINEL;
    int counts[MOST_RANKS], places[MOST_RANKS];
    for (int i = 0; i < size; i++) {
        counts[i] = count;
        places[i] = i * count;
    }
    switch (kind) {
    case 0:
        return MPI_Bcast(in, count, MPI_INT, 0, comm);
    case 1:
        return MPI_Reduce(out, in, count, MPI_INT, MPI_SUM, 0, comm);
    case 2:
        return MPI_Allreduce(out, in, count, MPI_INT, MPI_SUM, comm);
    case 3:
        return MPI_Reduce_scatter_block(out, in, count, MPI_INT, MPI_SUM, comm);
    case 4:
        return MPI_Scan(out, in, count, MPI_INT, MPI_SUM, comm);
    case 5:
        return MPI_Scatter(out, count, MPI_INT, in, count, MPI_INT, 0, comm);
    case 6:
        return MPI_Alltoallv(out, counts, places, MPI_INT, in, counts, places, MPI_INT, comm);
    case 7:
        return MPI_Gather(out, count, MPI_INT, in, count, MPI_INT, 0, comm);
    case 8:
        return MPI_Allgather(out, count, MPI_INT, in, count, MPI_INT, comm);
    default:
        return MPI_Alltoall(out, count, MPI_INT, in, count, MPI_INT, comm);
    }
}

static void check_in_step(int key)
{
    enum { COUNT = 100 };
    for (int i = 0; i < COUNT * size; i++)
        out[i] = key + rank * COUNT * size + i;
    CHECK_EQUAL(MPI_Alltoall(out, COUNT, MPI_INT, in, COUNT, MPI_INT, MPI_COMM_WORLD), MPI_SUCCESS);
    for (int i = 0; i < COUNT * size; i++)
        CHECK_EQUAL(in[i], key + i / COUNT * COUNT * size + rank * COUNT + i % COUNT);
}

int main(void)
{
    static const int counts[] = {1, 5, 200, LONGEST};
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    rank = world_rank();
    size = world_size();
    CHECK(size <= MOST_RANKS);
    out = calloc((size_t)size * LONGEST + 1, sizeof *out);
    in = calloc((size_t)size * LONGEST + 1, sizeof *in);
    for (int call = 0; call < 20; call++)
        MPI_Barrier(MPI_COMM_WORLD);

    for (int trial = 0; trial < KINDS * 16; trial++) {
        const int usual = counts[trial % 4], odd = counts[trial / 4 % 4];
        int length, failures = run(trial / 16, rank == trial % size ? odd : usual, &length) != 0;
        CHECK_EQUAL(in[length], SENTINEL);
        MPI_Allreduce(MPI_IN_PLACE, &failures, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        CHECK_EQUAL(failures > 0, usual != odd);
        check_in_step(trial);
    }
    free(out);
    free(in);
    MPI_Finalize();
}
