/* Threads that share a window, an epoch and their targets. */
#include <pthread.h>

#include "windows.h"

enum { THREADS = 3, ROUNDS = 6, WORDS = 5000 };

struct memory {
    long count;
    int rows[THREADS][WORDS];
};

static struct window window;

/* Each flush must complete this thread's operations, whatever the others issue or flush. */
static void *share_an_epoch(void *argument)
{
    int thread = (int)(intptr_t)argument, right = (window.rank + 1) % window.size;
    MPI_Aint row = window.starts[right] + (MPI_Aint)(sizeof(long) + thread * sizeof(int[WORDS]));
    int out[WORDS], in[WORDS];
    for (int round = 0; round < ROUNDS; round++) {
        int count = round % 2 ? WORDS : 3;
        for (int i = 0; i < count; i++)
            out[i] = (round * THREADS + thread) * WORDS + i;
        long one = 1, before = -1;
        MPI_Fetch_and_op(&one, &before, MPI_LONG, 0, window.starts[0], MPI_SUM, window.win);
        MPI_Put(out, count, MPI_INT, right, row, count, MPI_INT, window.win);
        MPI_Win_flush_all(window.win);
        CHECK(before >= round);
        MPI_Request request;
        MPI_Rget(in, count, MPI_INT, right, row, count, MPI_INT, window.win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(memcmp(in, out, count * sizeof *in) == 0);
    }
    return NULL;
}

static void *lock_a_rank_each(void *argument)
{
    int target = (int)(intptr_t)argument;
    for (int round = 0; round < ROUNDS && target < window.size; round++) {
        long count;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window.win);
        MPI_Get(&count, 1, MPI_LONG, target, window.starts[target], 1, MPI_LONG, window.win);
        MPI_Win_flush(target, window.win);
        count++;
        MPI_Put(&count, 1, MPI_LONG, target, window.starts[target], 1, MPI_LONG, window.win);
        MPI_Win_unlock(target, window.win);
    }
    return NULL;
}

static void run_threads(void *(*work)(void *))
{
    pthread_t threads[THREADS];
    for (intptr_t i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

int main(int argc, char **argv)
{
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    CHECK_EQUAL(level, MPI_THREAD_MULTIPLE);
    static const enum kind kinds[] = {MALLOCED, ALLOCATED};
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        window = open_window(kinds[i], sizeof(struct memory));
        MPI_Win_lock_all(0, window.win);
        run_threads(share_an_epoch);
        MPI_Win_unlock_all(window.win);
        run_threads(lock_a_rank_each);
        MPI_Barrier(window.comm);
        int updaters = window.rank == 0 ? THREADS + 1 : window.rank < THREADS;
        MPI_Win_lock(MPI_LOCK_SHARED, window.rank, 0, window.win);
        CHECK_EQUAL(((struct memory *)window.base)->count, updaters * ROUNDS * window.size);
        MPI_Win_unlock(window.rank, window.win);
        close_window(&window);
    }
    MPI_Finalize();
}
