/* nic_locks [CASE...]
 *
 * Locks where a NIC does atomics. Rank 1 should share rank 0's node, and the last rank should not.
 */
#include <unistd.h>

#include "counted_atomics.h"

static int rank, size;
static struct standin_atomics *nic;

static void lock_and_unlock(int type, MPI_Win win)
{
    MPI_Win_lock(type, 0, 0, win);
    MPI_Win_unlock(0, win);
}

/* Writers raise two words, one after the other. Every third ends with a long put with gaps, which
 * travels as messages that its unlock must not overtake. */
static void exclude(void)
{
    enum { TURNS = 30, RUN = 20000, LAST = 2 * RUN - 1 };
    static int64_t run[RUN];
    MPI_Win win;
    int64_t *words = open_words(LAST + 1, NULL, NULL, &win);
    const int before = nic ? nic->started : 0;
    MPI_Datatype gaps;
    MPI_Type_vector(RUN, 1, 2, MPI_INT64_T, &gaps);
    MPI_Type_commit(&gaps);
    for (int turn = 0; turn < 2 * TURNS; turn++) {
        const bool writes = (turn + rank) % 2;
        int64_t seen[2];
        MPI_Win_lock(writes ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, 0, 0, win);
        for (int i = 1; i >= 0; i--) {
            MPI_Get(&seen[i], 1, MPI_INT64_T, 0, i ? LAST : 0, 1, MPI_INT64_T, win);
            MPI_Win_flush(0, win);
        }
        CHECK_EQUAL(seen[0]++, seen[1]++);
        if (writes) {
            MPI_Put(&seen[0], 1, MPI_INT64_T, 0, 0, 1, MPI_INT64_T, win);
            MPI_Win_flush(0, win);
            run[RUN - 1] = seen[1];
            if (turn % 3)
                MPI_Put(&seen[1], 1, MPI_INT64_T, 0, LAST, 1, MPI_INT64_T, win);
            else
                MPI_Put(run, RUN, MPI_INT64_T, 0, 1, 1, gaps, win);
        }
        MPI_Win_unlock(0, win);
        if (turn / 10 % 2)
            usleep(500);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_EQUAL(words[LAST], rank ? 0 : TURNS * size);
    CHECK(!nic || rank || nic->started - before >= 2 * TURNS);
    MPI_Type_free(&gaps);
    MPI_Win_free(&win);
}

/* A rank that has the address of a neighbour's memory may load from it under MPI_Win_lock_all. */
static void load_under_lock_all(void)
{
    for (int queries_first = 0; queries_first < 2; queries_first++) {
        MPI_Win win;
        int64_t *own = open_words(1, NULL, NULL, &win), *other = NULL;
        MPI_Aint bytes;
        int unit;
        if (rank == 0)
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 0) {
            usleep(50000);
            *own = 1;
            MPI_Win_unlock(0, win);
        } else if (rank == 1) {
            if (queries_first)
                MPI_Win_shared_query(win, 0, &bytes, &unit, &other);
            MPI_Win_lock_all(0, win);
            if (!queries_first)
                MPI_Win_shared_query(win, 0, &bytes, &unit, &other);
            CHECK(!bytes || *other == 1);
            MPI_Win_unlock_all(win);
        }
        MPI_Win_free(&win);
    }
}

/* One rank at a time takes the lock, with one atomic each way and none of the owner's. */
static void take_unopposed(void)
{
    enum { TURNS = 10 };
    MPI_Win win;
    open_words(1, NULL, NULL, &win);
    for (int origin = 0; origin < size; origin++) {
        if (rank == origin)
            lock_and_unlock(MPI_LOCK_EXCLUSIVE, win);
        MPI_Barrier(MPI_COMM_WORLD);
        const int before = nic->started;
        MPI_Barrier(MPI_COMM_WORLD);
        for (int turn = 0; turn < TURNS && rank == origin; turn++)
            lock_and_unlock(turn % 2 ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, win);
        MPI_Barrier(MPI_COMM_WORLD);
        CHECK_EQUAL(nic->started - before, rank == origin ? 2 * TURNS : 0);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Win_free(&win);
}

/* However long they wait, each origin costs itself and the owner a few atomics. */
static void wait_quietly(void)
{
    enum { FOR_ITSELF = 3, FOR_THE_OWNER = 4 };
    MPI_Win win;
    open_words(1, NULL, NULL, &win);
    lock_and_unlock(MPI_LOCK_SHARED, win);
    MPI_Barrier(MPI_COMM_WORLD);
    const int before = nic->started;
    if (rank == size - 1)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == size - 1) {
        usleep(200000);
        MPI_Win_unlock(0, win);
    } else {
        lock_and_unlock(rank % 2 ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, win);
    }
    MPI_Win_free(&win);
    CHECK(nic->started - before <= FOR_ITSELF + (rank ? 0 : FOR_THE_OWNER * size));
}

/* The last rank's atomic, on a word of its own, makes the target hold back rank 2's long
 * accumulation. Rank 2's unlock must not let rank 1 in before that. */
static void unlock_behind_messages(void)
{
    enum { RUN = 100 };
    int64_t run[RUN] = {1}, seen = 0;
    MPI_Win win;
    open_words(RUN + 1, NULL, NULL, &win);
    lock_and_unlock(MPI_LOCK_SHARED, win);
    CHECK_EQUAL(size, 4);
    if (rank == size - 1) {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, MPI_MODE_NOCHECK, win);
        nic->is_paused = true;
        MPI_Accumulate(run, 1, MPI_INT64_T, 0, RUN, 1, MPI_INT64_T, MPI_SUM, win);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 2)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1) {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
        MPI_Get(&seen, 1, MPI_INT64_T, 0, 0, 1, MPI_INT64_T, win);
    } else if (rank == 2) {
        MPI_Accumulate(run, RUN, MPI_INT64_T, 0, 0, RUN, MPI_INT64_T, MPI_SUM, win);
    } else if (rank == size - 1) {
        usleep(100000);
        nic->is_paused = false;
    }
    if (rank)
        MPI_Win_unlock(0, win);
    CHECK(rank != 1 || seen == 1);
    MPI_Win_free(&win);
}

/* Each rank holds its own lock and wants the next one's, so this never returns. */
static void make_cycle(void)
{
    MPI_Win win;
    open_words(1, NULL, NULL, &win);
    MPI_Win_lock_all(0, win);
    MPI_Get(&(int64_t){0}, 1, MPI_INT64_T, (rank + 1) % size, 0, 1, MPI_INT64_T, win);
    MPI_Win_unlock_all(win);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(rank % 2 ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, (rank + 1) % size, 0, win);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"exclusion", exclude, false},
                                             {"loads", load_under_lock_all, false},
                                             {"unopposed", take_unopposed, true},
                                             {"waiting", wait_quietly, true},
                                             {"behind", unlock_behind_messages, true},
                                             {"cycle", make_cycle, true}};
    MPI_Init(NULL, NULL);
    rank = world_rank();
    size = world_size();
    nic = find_standin();
    run_cases(cases, sizeof cases / sizeof *cases, argc, argv);
    MPI_Finalize();
    return 0;
}
