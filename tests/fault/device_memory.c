/* The last rank dies in the midst of long messages to and from device memory. The argument is a
 * seed. */
#include "fault/fault.h"
#include "gpu/cases.h"

enum { MESSAGES = 4, BYTES = 2 << 20 };

/* Says whether all of them arrived and left. */
static bool exchange(int peer, const struct box *out, struct box in[MESSAGES])
{
    MPI_Request sends[MESSAGES], receives[MESSAGES];
    for (int i = 0; i < MESSAGES; i++) {
        fill_box(&in[i], 2, BYTES);
        CHECK_OK(MPI_Irecv(ARGUMENTS(in[i]), peer, 0, WORLD, &receives[i]));
        CHECK_OK(MPI_Isend(ARGUMENTS(*out), peer, 0, WORLD, &sends[i]));
    }
    bool works = true;
    for (int i = 0; i < MESSAGES; i++) {
        works &= SUCCEEDS(MPI_Wait(&sends[i], MPI_STATUS_IGNORE));
        if (SUCCEEDS(MPI_Wait(&receives[i], MPI_STATUS_IGNORE)))
            CHECK_BOX(&in[i], 1, BYTES);
        else
            works = false;
    }
    CHECK(!has_counters() || cu.standin_count("pending_work") == 0);
    return works;
}

int main(int argc, char **argv)
{
    CHECK_EQUAL(argc, 2);
    uint64_t random = strtoull(argv[1], NULL, 10);
    const int rank = start_tolerant(MPI_THREAD_SINGLE), victim = 2;
    open_gpus();
    struct box out = full_box(DEVICE, CONTIGUOUS, BYTES, 1), in[MESSAGES];
    for (int i = 0; i < MESSAGES; i++)
        in[i] = empty_box(i == 2 ? HOST : DEVICE, CONTIGUOUS, BYTES);
    /* The first round chooses the path. */
    if (rank != 1)
        CHECK(exchange(victim - rank, &out, in) || rank == 0);
    if (rank == victim)
        die_within(&random, 50000);
    while (rank != 1 && exchange(victim - rank, &out, in))
        ;
    CHECK(exchange(!rank, &out, in));
    for (int i = 0; i < MESSAGES; i++)
        free_box(&in[i]);
    free_box(&out);
    return end_tolerant();
}
