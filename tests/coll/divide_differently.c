/* Ranks give as many bytes as each other, but would divide them into other parts. Each call must
 * give the right sum or fail somewhere, and leave the ranks in step. */
#include "check.h"

enum { LONGEST = 40002, MOST_RANKS = 16 };

static float ones[LONGEST], sums[LONGEST];

static bool fails_somewhere(int error, int count)
{
    int failed = error != MPI_SUCCESS;
    MPI_Allreduce(MPI_IN_PLACE, &failed, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
    for (int i = 0; !failed && i < count; i++)
        CHECK_EQUAL(sums[i], world_size());
    memset(sums, 0, sizeof sums);
    return failed;
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    const int rank = world_rank(), size = world_size();
    CHECK(size > 2 && size <= MOST_RANKS);
    for (int i = 0; i < LONGEST; i++)
        ones[i] = 1;
    for (int call = 0; call < 20; call++)
        MPI_Barrier(MPI_COMM_WORLD);

    for (int count = LONGEST; count > LONGEST - 20; count -= 2)
        fails_somewhere(MPI_Allreduce(ones, sums, rank == 1 ? count / 2 : count,
                                      rank == 1 ? MPI_C_FLOAT_COMPLEX : MPI_FLOAT, MPI_SUM,
                                      MPI_COMM_WORLD),
                        count);

    int counts[MOST_RANKS];
    for (int i = 0; i < size; i++)
        counts[i] = 1000 + (rank == 1 ? (i == 0) - (i == 1) : 0);
    CHECK(fails_somewhere(
        MPI_Reduce_scatter(ones, sums, counts, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD), 0));
    CHECK(!fails_somewhere(MPI_Allreduce(ones, sums, LONGEST, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD),
                           LONGEST));
    MPI_Finalize();
}
