/* Rank 1 stops with all its threads. Rank 0 locks a window over its private memory, gets from it,
 * and only then lets it go on. */
#include "../p2p/stopped.h"

enum { WORDS = 100000, FEW = 100 };

static int memory[WORDS], in[WORDS];

static void check_and_clear(int count, int first, int stride)
{
    for (int i = 0; i < count; i++)
        CHECK_EQUAL(in[i], first + i * stride);
    CHECK_EQUAL(in[count], 0);
    memset(in, 0, sizeof in);
}

static void get_all(MPI_Win win)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
    MPI_Get(in, WORDS - 1, MPI_INT, 1, 1, WORDS - 1, MPI_INT, win);
    MPI_Win_unlock(1, win);
    check_and_clear(WORDS - 1, 1, 1);

    MPI_Win_lock_all(0, win);
    for (int i = 0; i < FEW; i++)
        MPI_Get(&in[i], 1, MPI_INT, 1, 5 + 7 * (MPI_Aint)i, 1, MPI_INT, win);
    MPI_Win_flush_local_all(win);
    check_and_clear(FEW, 5, 7);

    MPI_Datatype column;
    MPI_Request request;
    MPI_Type_vector(FEW, 1, 900, MPI_INT, &column);
    MPI_Type_commit(&column);
    MPI_Rget(in, FEW, MPI_INT, 1, 3, 1, column, win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_and_clear(FEW, 3, 900);
    MPI_Type_free(&column);

    /* Gets keep their order, so the later one is what stays. */
    MPI_Get(in, 2, MPI_INT, 1, 77, 2, MPI_INT, win);
    MPI_Get(in, WORDS / 2, MPI_INT, 1, 9, WORDS / 2, MPI_INT, win);
    MPI_Win_flush(1, win);
    check_and_clear(WORDS / 2, 9, 1);

    MPI_Get(in, 2, MPI_INT, 1, 40, 2, MPI_INT, win);
    MPI_Win_unlock_all(win);
    check_and_clear(2, 40, 1);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    for (int i = 0; i < WORDS; i++)
        memory[i] = world_rank() ? i : -1;
    MPI_Win win;
    MPI_Win_create(memory, sizeof memory, sizeof *memory, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    const int pid = pid_of(1);
    if (world_rank()) {
        raise(SIGSTOP);
    } else {
        await_stop(pid);
        get_all(win);
        kill(pid, SIGCONT);
    }
    MPI_Win_free(&win);
    MPI_Finalize();
}
