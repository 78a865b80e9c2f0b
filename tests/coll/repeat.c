/* Usage: repeat blocking|nonblocking|persistent CALLS WORDS [mismatch]
 *
 * Sums that many integers so often. With "mismatch", the last rank then starts a broadcast where
 * the others start another sum. */
#include "check.h"

int main(int argc, char **argv)
{
    const int calls = (int)strtol(argv[2], NULL, 10), words = (int)strtol(argv[3], NULL, 10);
    int *values = calloc((size_t)words, sizeof *values);
    const bool is_persistent = strcmp(argv[1], "persistent") == 0;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Init(NULL, NULL);
    if (is_persistent)
        MPI_Allreduce_init(MPI_IN_PLACE, values, words, MPI_INT, MPI_SUM, MPI_COMM_WORLD,
                           MPI_INFO_NULL, &request);
    for (int call = 0; call < calls + (argc > 4); call++) {
        values[words - 1] = call;
        if (call == calls && world_rank() == world_size() - 1)
            MPI_Ibcast(values, words, MPI_INT, 0, MPI_COMM_WORLD, &request);
        else if (is_persistent)
            MPI_Start(&request);
        else if (strcmp(argv[1], "nonblocking") == 0)
            MPI_Iallreduce(MPI_IN_PLACE, values, words, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
        else
            MPI_Allreduce(MPI_IN_PLACE, values, words, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQUAL(values[words - 1], call * world_size());
    }
    if (is_persistent)
        MPI_Request_free(&request);
    free(values);
    MPI_Finalize();
}
