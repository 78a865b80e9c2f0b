/* counted_puts [spawn]
 *
 * Each rank puts to one of another node, or of a job that this one spawns. Only its first put may
 * be a message. */
#include "counted_atomics.h"

enum { TURNS = 5 };

/* Of all processes; each of the first job's is followed by one of the second's. */
static MPI_Comm join(int argc, char **argv)
{
    MPI_Comm other, merged, all;
    MPI_Comm_get_parent(&other);
    const bool is_child = other != MPI_COMM_NULL;
    if (!is_child && argc == 1)
        return MPI_COMM_WORLD;
    if (!is_child)
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, world_size(), MPI_INFO_NULL, 0, MPI_COMM_WORLD,
                       &other, MPI_ERRCODES_IGNORE);
    MPI_Intercomm_merge(other, is_child, &merged);
    MPI_Comm_split(merged, 0, 2 * world_rank() + is_child, &all);
    return all;
}

int main(int argc, char **argv)
{
    MPI_Init(NULL, NULL);
    MPI_Comm comm = join(argc, argv);
    int rank, size;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    MPI_Win win;
    int64_t *word;
    MPI_Win_allocate(sizeof *word, sizeof *word, MPI_INFO_NULL, comm, &word, &win);
    const struct standin_atomics *nic = find_standin();
    CHECK(nic);
    for (int64_t turn = 1; turn <= TURNS; turn++) {
        MPI_Win_fence(0, win);
        const int before = nic->puts;
        MPI_Put(&turn, 1, MPI_INT64_T, (rank + 1) % size, 0, 1, MPI_INT64_T, win);
        CHECK(turn == 1 || nic->puts == before + 1);
        MPI_Win_fence(0, win);
        CHECK_EQUAL(*word, turn);
    }
    MPI_Win_free(&win);
    MPI_Finalize();
    return 0;
}
