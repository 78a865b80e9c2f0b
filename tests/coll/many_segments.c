/* Keeps many communicators busy. Prints rank 0's number of mappings: at first, with those that were
 * used once, with those that were used often, and once all are freed. */
#include "check.h"

enum { COUNT = 300 };

static void print_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    int shared = 0;
    for (char line[512]; fgets(line, sizeof line, maps);)
        shared += strstr(line, "memfd:") != NULL;
    fclose(maps);
    if (world_rank() == 0)
        printf("%d\n", shared);
}

static void reduce_on_each(const MPI_Comm *comms, int calls)
{
    for (int i = 0; i < COUNT; i++)
        for (int call = 0, sum; call < calls; call++) {
            MPI_Allreduce(&call, &sum, 1, MPI_INT, MPI_SUM, comms[i]);
            CHECK_EQUAL(sum, call * world_size());
        }
}

int main(void)
{
    static MPI_Comm comms[COUNT];
    MPI_Init(NULL, NULL);
    for (int i = 0; i < COUNT; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    reduce_on_each(comms, 1);
    print_mappings();
    reduce_on_each(comms, 1);
    print_mappings();
    reduce_on_each(comms, 20);
    print_mappings();
    for (int i = 0; i < COUNT; i++)
        MPI_Comm_free(&comms[i]);
    print_mappings();
    MPI_Finalize();
}
