/* Usage: address_space WORDS
 *
 * Keeps twelve communicators busy with sums of that length. Rank 0 prints by how many MiB its
 * address space grew once the first was at work. */
#include "check.h"

enum { COMMS = 12 };

int main(int argc, char **argv)
{
    const int words = (int)strtol(argv[1], NULL, 10);
    int *values = calloc((size_t)words, sizeof *values);
    long before = 0;
    MPI_Init(NULL, NULL);
    for (int made = 0; made <= COMMS; made++) {
        MPI_Comm comm;
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        for (int call = 0; call < 20; call++) {
            const int count = call < 17 ? 1 : words;
            values[count - 1] = 1;
            MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, comm);
            CHECK_EQUAL(values[count - 1], world_size());
        }
        before = made ? before : process_status("VmSize");
    }
    if (world_rank() == 0)
        printf("%ld\n", (process_status("VmSize") - before) >> 10);
    free(values);
    MPI_Finalize();
}
