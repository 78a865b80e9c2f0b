/* What each kind of synchronisation promises. */
#include <unistd.h>

#include "windows.h"

/* Long enough to travel in pieces, which another rank's update must not come between. */
enum { WORDS = 20000, TURNS = 3 };

static int words[WORDS];

static void locks_exclude(const struct window *window)
{
    for (int turn = 0; turn < 2 * TURNS; turn++) {
        bool writes = (turn + window->rank) % 2;
        if (writes)
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->win);
        else
            MPI_Win_lock_all(0, window->win);
        MPI_Get(words, WORDS, MPI_INT, 0, window->starts[0], WORDS, MPI_INT, window->win);
        if (writes)
            MPI_Win_flush(0, window->win);
        else
            MPI_Win_unlock_all(window->win);
        CHECK(memcmp(words, words + 1, sizeof words - sizeof *words) == 0);
        if (!writes)
            continue;
        for (int i = 0; i < WORDS; i++)
            words[i]++;
        MPI_Put(words, WORDS, MPI_INT, 0, window->starts[0], WORDS, MPI_INT, window->win);
        MPI_Win_unlock(0, window->win);
    }
    MPI_Barrier(window->comm);
    if (window->rank == 0)
        CHECK_EQUAL(((int *)window->base)[WORDS - 1], TURNS * window->size);
}

/* Every other rank polls under a lock, which must not keep the writer out. */
static void pollers_let_a_writer_in(const struct window *window, int lock_type)
{
    bool writes = window->rank == window->size - 1;
    for (int seen = 0; seen != lock_type;) {
        MPI_Win_lock(writes ? MPI_LOCK_EXCLUSIVE : lock_type, 0, 0, window->win);
        if (writes)
            MPI_Put(&lock_type, 1, MPI_INT, 0, window->starts[0], 1, MPI_INT, window->win);
        MPI_Win_flush(0, window->win);
        MPI_Get(&seen, 1, MPI_INT, 0, window->starts[0], 1, MPI_INT, window->win);
        MPI_Win_unlock(0, window->win);
    }
    MPI_Barrier(window->comm);
}

/* Rank 0 reads until rank 2 has read too, while rank 1 waits to write. */
static void waiting_writer_blocks_no_reader(const struct window *window)
{
    if (window->rank == 0)
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window->win);
    MPI_Barrier(window->comm);
    if (window->rank == 2)
        usleep(5000);
    if (window->rank == 1 || window->rank == 2) {
        MPI_Win_lock(window->rank == 1 ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, 0, 0, window->win);
        MPI_Win_unlock(0, window->win);
    }
    if (window->rank == 2)
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, window->comm);
    if (window->rank == 0) {
        MPI_Recv(NULL, 0, MPI_BYTE, 2, 0, window->comm, MPI_STATUS_IGNORE);
        MPI_Win_unlock(0, window->win);
    }
    MPI_Barrier(window->comm);
}

/* A token goes round, and each rank waits for it in no other call than MPI_Win_sync. */
static void sync_makes_progress(const struct window *window)
{
    volatile int *own = (int *)window->base + 1;
    int next = (window->rank + 1) % window->size, token = -1;
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window->win);
    while (window->rank > 0 && *own != token)
        MPI_Win_sync(window->win);
    MPI_Accumulate(&token, 1, MPI_INT, next, window->starts[next] + sizeof token, 1, MPI_INT,
                   MPI_REPLACE, window->win);
    while (*own != token)
        MPI_Win_sync(window->win);
    MPI_Win_unlock_all(window->win);
    /* No rank may post while another still has it locked. */
    MPI_Barrier(window->comm);
}

/* No operation may land before the target's post, nor after its wait. */
static void exposure_is_respected(const struct window *window)
{
    int rank = window->rank, *own = (int *)window->base + 2;
    int left = (rank + window->size - 1) % window->size, right = (rank + 1) % window->size;
    MPI_Group neighbors = group_of(window, 2, (int[]){left, right});
    for (int round = 0; round < 4; round++) {
        int assertion = round == 3 ? MPI_MODE_NOCHECK : 0, value = 100 * round + rank;
        own[0] = own[1] = -1;
        MPI_Win_post(neighbors, assertion, window->win);
        if (assertion)
            MPI_Barrier(window->comm);
        MPI_Win_start(neighbors, assertion, window->win);
        MPI_Put(&value, 1, MPI_INT, right, window->starts[right] + 2 * sizeof(int), 1, MPI_INT,
                window->win);
        MPI_Put(&value, 1, MPI_INT, left, window->starts[left] + 3 * sizeof(int), 1, MPI_INT,
                window->win);
        int done;
        MPI_Win_test(window->win, &done);
        CHECK(!done || window->size > 1);
        MPI_Win_complete(window->win);
        while (!done)
            MPI_Win_test(window->win, &done);
        CHECK_EQUAL(own[0], 100 * round + left);
        CHECK_EQUAL(own[1], 100 * round + right);
    }
    MPI_Group_free(&neighbors);
}

/* More datatypes than a target keeps for one origin, each used twice. */
static void many_datatypes(const struct window *window)
{
    enum { TYPES = 40 };
    int right = (window->rank + 1) % window->size, *own = window->base, pair[2] = {1, 1000};
    memset(own, 0, sizeof(int) * (TYPES + 2));
    MPI_Datatype types[TYPES];
    MPI_Win_fence(0, window->win);
    for (int i = 0; i < 2 * TYPES; i++) {
        MPI_Datatype *type = &types[i % TYPES];
        if (i < TYPES) {
            MPI_Type_vector(2, 1, i + 2, MPI_INT, type);
            MPI_Type_commit(type);
        }
        MPI_Accumulate(pair, 2, MPI_INT, right, window->starts[right], 1, *type, MPI_SUM,
                       window->win);
        if (i >= TYPES)
            MPI_Type_free(type);
    }
    MPI_Win_fence(0, window->win);
    for (int i = 0; i < TYPES + 2; i++)
        CHECK_EQUAL(own[i], i == 0 ? 2 * TYPES : i == 1 ? 0 : 2000);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    static const enum kind kinds[] = {MALLOCED, HALF_AND_HALF, ALLOCATED, DYNAMIC};
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        struct window window = open_window(kinds[i], sizeof words);
        locks_exclude(&window);
        pollers_let_a_writer_in(&window, MPI_LOCK_SHARED);
        pollers_let_a_writer_in(&window, MPI_LOCK_EXCLUSIVE);
        if (window.size == 3)
            waiting_writer_blocks_no_reader(&window);
        sync_makes_progress(&window);
        exposure_is_respected(&window);
        many_datatypes(&window);
        close_window(&window);
    }
    MPI_Finalize();
}
