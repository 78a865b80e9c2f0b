/*
 * Shared locks that their origin keeps after MPI_Win_unlock. It needs four ranks. Ranks 0 and 1 may
 * share a node, but not with the others. Rank 0 is the target, and rank 2 the reader.
 */
#include "../p2p/stopped.h"
#include "io/flag_files.h"
#include "windows.h"

enum { READER = 2, ENOUGH_TO_CACHE = 40, STOP = 1000 };

static const enum kind kinds[] = {MALLOCED, ALLOCATED, DYNAMIC};
enum { KINDS_TRIED = sizeof kinds / sizeof *kinds };

static int rank;

static int get(const struct window *window, int word)
{
    int value;
    MPI_Get(&value, 1, MPI_INT, 0, window->starts[0] + word * (MPI_Aint)sizeof(int), 1, MPI_INT,
            window->win);
    MPI_Win_flush(0, window->win);
    return value;
}

/* The two words differ only while a writer holds the lock. */
static int read_both(const struct window *window)
{
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window->win);
    const int first = get(window, 0);
    CHECK_EQUAL(get(window, 1), first);
    MPI_Win_unlock(0, window->win);
    return first;
}

static void write_both(const struct window *window, int value)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->win);
    for (int word = 0; word < 2; word++) {
        MPI_Put(&value, 1, MPI_INT, 0, window->starts[0] + word * (MPI_Aint)sizeof(int), 1, MPI_INT,
                window->win);
        MPI_Win_flush(0, window->win);
        usleep(300);
    }
    MPI_Win_unlock(0, window->win);
}

static struct window open_with_cached_lock(enum kind kind)
{
    struct window window = open_window(kind, 2 * sizeof(int));
    for (int i = 0; i < ENOUGH_TO_CACHE && rank == READER; i++)
        CHECK_EQUAL(read_both(&window), 0);
    MPI_Barrier(window.comm);
    return window;
}

static void needs_no_target(enum kind kind)
{
    struct window window = open_with_cached_lock(kind);
    const int pid = pid_of(0);
    if (rank == READER)
        MPI_Send(NULL, 0, MPI_INT, 0, STOP, window.comm);
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_INT, READER, STOP, window.comm, MPI_STATUS_IGNORE);
        raise(SIGSTOP);
    } else if (rank == READER) {
        await_stop(pid);
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window.win);
        MPI_Win_unlock(0, window.win);
        kill(pid, SIGCONT);
    }
    close_window(&window);
}

/* With `later_hint`, the reader has promised meanwhile that nobody locks its own part. Each write
 * follows a pause, in which the progress threads fall asleep. If they then looked only once a
 * second, the writes would take longer than await_flag() allows. */
static void are_recalled_outside_mpi(int writer, bool later_hint)
{
    enum { WINDOWS = 40 };
    struct window windows[WINDOWS];
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "no_locks", later_hint && rank == READER ? "true" : "false");
    for (int i = 0; i < WINDOWS; i++) {
        windows[i] = open_with_cached_lock(kinds[i % KINDS_TRIED]);
        MPI_Win_set_info(windows[i].win, info);
    }
    MPI_Info_free(&info);
    for (int i = 0; i < WINDOWS && rank == writer; i++) {
        usleep(2000);
        write_both(&windows[i], 7);
    }
    if (rank == writer)
        raise_flag("written");
    await_flag("written");
    for (int i = 0; i < WINDOWS; i++) {
        CHECK_EQUAL(read_both(&windows[i]), 7);
        close_window(&windows[i]);
    }
    if (rank == 0)
        CHECK(unlink("written") == 0);
}

static void keeps_writer_out_while_in_use(enum kind kind, int writer)
{
    struct window window = open_with_cached_lock(kind);
    if (rank == READER) {
        /* This takes no lock, and so must give up none. */
        MPI_Win_lock(MPI_LOCK_SHARED, 0, MPI_MODE_NOCHECK, window.win);
        MPI_Win_unlock(0, window.win);
        MPI_Win_lock_all(0, window.win);
        CHECK_EQUAL(get(&window, 0), 0);
    }
    MPI_Barrier(window.comm);
    if (rank == READER) {
        for (double end = MPI_Wtime() + 0.03; MPI_Wtime() < end;)
            CHECK_EQUAL(get(&window, 0), 0);
        MPI_Win_unlock_all(window.win);
    } else if (rank == writer) {
        write_both(&window, 7);
    }
    MPI_Barrier(window.comm);
    CHECK_EQUAL(read_both(&window), 7);
    close_window(&window);
}

/* Each round's writer comes a little later, so some meet the readers as caching begins. */
static void meets_writer(enum kind kind, int round)
{
    struct window window = open_window(kind, 2 * sizeof(int));
    if (rank == round % 4) {
        for (int i = 0; i < round; i++)
            CHECK_EQUAL(read_both(&window), 0);
        write_both(&window, 7);
    }
    while (read_both(&window) != 7)
        continue;
    close_window(&window);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    CHECK_EQUAL(world_size(), 4);
    rank = world_rank();
    for (int writer = 0; writer < 4; writer++)
        are_recalled_outside_mpi(writer, false);
    are_recalled_outside_mpi(0, true);
    for (int i = 0; i < KINDS_TRIED; i++) {
        needs_no_target(kinds[i]);
        for (int writer = 0; writer < 4; writer++)
            if (writer != READER)
                keeps_writer_out_while_in_use(kinds[i], writer);
        for (int round = 0; round < ENOUGH_TO_CACHE; round++)
            meets_writer(kinds[i], round);
    }

    /* Programs do finalize with a window left. */
    struct window left = open_with_cached_lock(MALLOCED);
    if (rank == 0) {
        usleep(50000);
        write_both(&left, 7);
    }
    free(left.starts);
    MPI_Finalize();
}
