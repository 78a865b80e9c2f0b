/* Threads that each have a window of their own, and then threads whose long operations on one
 * window run beside each other's short ones. No update may be lost. */
#include <pthread.h>

#include "windows.h"

enum { THREADS = 3, ROUNDS = 30, WORDS = 40000, WINDOWS = 4 };

static MPI_Comm comms[THREADS];
static struct window shared;
static int ones[WORDS];

/* Word 0 gains two for each round; the others gain one. */
static void add_to_every_rank(MPI_Win win, int size, int rounds)
{
    for (int round = 0; round < rounds; round++) {
        for (int target = 0, before; target < size; target++) {
            MPI_Fetch_and_op(ones, &before, MPI_INT, target, 0, MPI_SUM, win);
            MPI_Accumulate(ones, WORDS, MPI_INT, target, 0, WORDS, MPI_INT, MPI_SUM, win);
            MPI_Win_flush(target, win);
            CHECK(before >= 2 * round);
        }
    }
}

static void check_sums(MPI_Win win, int rank, int additions)
{
    int *sums = malloc(sizeof ones);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win);
    MPI_Get(sums, WORDS, MPI_INT, rank, 0, WORDS, MPI_INT, win);
    MPI_Win_unlock(rank, win);
    for (int i = 0; i < WORDS; i++)
        CHECK_EQUAL(sums[i], i ? additions : 2 * additions);
    free(sums);
}

/* Windows are made, mapped and freed while the other threads use theirs. */
static void *use_own_windows(void *argument)
{
    MPI_Comm comm = comms[(intptr_t)argument];
    const int size = world_size();
    for (int i = 0; i < WINDOWS; i++) {
        MPI_Win win;
        void *base, *own = i % 2 ? malloc(sizeof ones) : NULL;
        if (own)
            MPI_Win_create(base = own, sizeof ones, 1, MPI_INFO_NULL, comm, &win);
        else
            MPI_Win_allocate(sizeof ones, 1, MPI_INFO_NULL, comm, &base, &win);
        zero_own_part(win, world_rank(), base, sizeof ones);
        MPI_Barrier(comm);
        MPI_Win_lock_all(0, win);
        add_to_every_rank(win, size, 3);
        MPI_Win_unlock_all(win);
        MPI_Barrier(comm);
        check_sums(win, world_rank(), 3 * size);
        MPI_Win_free(&win);
        free(own);
    }
    return NULL;
}

static void *use_shared_window(void *unused)
{
    add_to_every_rank(shared.win, shared.size, ROUNDS);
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

int main(void)
{
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    for (int i = 0; i < WORDS; i++)
        ones[i] = 1;
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    run_threads(use_own_windows);
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_free(&comms[i]);

    static const enum kind kinds[] = {MALLOCED, ALLOCATED};
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        shared = open_window(kinds[i], sizeof ones);
        MPI_Win_lock_all(0, shared.win);
        run_threads(use_shared_window);
        MPI_Win_unlock_all(shared.win);
        MPI_Barrier(shared.comm);
        check_sums(shared.win, shared.rank, THREADS * ROUNDS * shared.size);
        close_window(&shared);
    }
    MPI_Finalize();
}
