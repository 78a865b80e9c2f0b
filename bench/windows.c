/* Windows over the program's own memory, between two ranks. */
#include "bench.h"

enum { GETS = 50 };

static MPI_Win window;

static void create(struct trial *trial)
{
    MPI_Win_create(trial->out, (MPI_Aint)(GETS * trial->bytes), 1, MPI_INFO_NULL, trial->comm,
                   &window);
}

static void free_window(struct trial *trial)
{
    (void)trial;
    MPI_Win_free(&window);
}

static bool open_memory(struct trial *trial)
{
    allocate_buffers(trial, GETS * trial->bytes);
    for (size_t i = 0; i < GETS; i++)
        stamp(trial->out + i * trial->bytes, trial->bytes, i);
    return true;
}

static bool open_window(struct trial *trial)
{
    open_memory(trial);
    create(trial);
    return true;
}

static void get_locked(struct trial *trial, size_t block)
{
    const int bytes = (int)trial->bytes;
    MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window);
    MPI_Get(trial->in, bytes, MPI_BYTE, 1, (MPI_Aint)(block * trial->bytes), bytes, MPI_BYTE,
            window);
    MPI_Win_unlock(1, window);
    verify(trial->in, trial->bytes, block);
}

/* The target waits in MPI, for the end of the batch. */
static void locked_get(struct trial *trial)
{
    if (trial->rank == 0)
        get_locked(trial, trial->serial % GETS);
}

/* Only the gets are timed. An MPI that needs the target's help waits out its work. */
static void gets_from_busy(struct trial *trial)
{
    if (trial->rank == 0) {
        const double start = now();
        for (size_t block = 0; block < GETS; block++)
            get_locked(trial, block);
        trial->timed_seconds += now() - start;
    } else {
        compute(1e-3);
    }
    MPI_Barrier(trial->comm);
}

static void create_and_free(struct trial *trial)
{
    create(trial);
    free_window(trial);
}

const struct kind window_kinds[] = {
    {"locked-get", true, 1, open_window, locked_get, free_window},
    {"busy-gets", true, 1, open_window, gets_from_busy, free_window},
    {"win-create", true, 1, open_memory, create_and_free, NULL},
    {0},
};
