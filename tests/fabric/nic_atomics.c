/* nic_atomics [CASE...]
 *
 * Accumulations on rank 0 where a NIC does atomics. Rank 1 should share its node, and the last rank
 * should not. */
#include <pthread.h>
#include <unistd.h>

#include "counted_atomics.h"

enum { LONG_RUN = 300, HUGE_RUN = 40000 };

static int rank, size;
static struct standin_atomics *nic;
static int64_t ones[HUGE_RUN];

static int64_t *open_locked(int count, MPI_Win *win)
{
    int64_t *words = open_words(count, NULL, NULL, win);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, *win);
    return words;
}

static void unlock_and_meet(MPI_Win win)
{
    MPI_Win_unlock_all(win);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void add(int count, int at, MPI_Win win)
{
    MPI_Accumulate(ones, count, MPI_INT64_T, 0, at, count, MPI_INT64_T, MPI_SUM, win);
}

static int64_t fetch(int at, MPI_Win win)
{
    int64_t value;
    MPI_Fetch_and_op(NULL, &value, MPI_INT64_T, 0, at, MPI_NO_OP, win);
    MPI_Win_flush_local(0, win);
    return value;
}

/* Returns the sum of the tickets, each of which must be later than the one before. */
static int64_t take_tickets(int count, MPI_Win win)
{
    int64_t *tickets = calloc(count, sizeof *tickets), sum = 0;
    for (int i = 0; i < count; i++) {
        MPI_Fetch_and_op(ones, &tickets[i], MPI_INT64_T, 0, 0, MPI_SUM, win);
        if (i % 7 == 0)
            MPI_Win_flush_local(0, win);
    }
    MPI_Win_flush(0, win);
    for (int i = 0; i < count; i++) {
        CHECK(!i || tickets[i] > tickets[i - 1]);
        sum += tickets[i];
    }
    free(tickets);
    return sum;
}

static void check_tickets(int64_t sum, int64_t each)
{
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQUAL(sum, each * size * (each * size - 1) / 2);
}

static void count(void)
{
    enum { TURNS = 100 };
    MPI_Win win;
    int64_t *words = open_locked(4, &win);
    const double half = 0.5;
    const int32_t pair[2] = {-3, 5};
    for (int64_t i = 0; i < TURNS; i++) {
        MPI_Accumulate(&half, 1, MPI_DOUBLE, 0, 1, 1, MPI_DOUBLE, MPI_SUM, win);
        MPI_Accumulate(pair, 2, MPI_INT32_T, 0, 2, 2, MPI_INT32_T, MPI_SUM, win);
        MPI_Accumulate(&(int64_t){i + rank}, 1, MPI_INT64_T, 0, 3, 1, MPI_INT64_T, MPI_MAX, win);
        if (i % 5 == 0)
            MPI_Win_flush(0, win);
    }
    check_tickets(take_tickets(TURNS, win), TURNS);
    unlock_and_meet(win);
    if (rank == 0) {
        double sum;
        int32_t sums[2];
        memcpy(&sum, &words[1], sizeof sum);
        memcpy(sums, &words[2], sizeof sums);
        CHECK(sum == half * TURNS * size);
        CHECK(sums[0] == pair[0] * TURNS * size && sums[1] == pair[1] * TURNS * size);
        CHECK_EQUAL(words[3], TURNS + size - 2);
    }
    MPI_Win_free(&win);
}

/* Each rank has a word to itself, so it knows every result. Half way, a long run includes it. */
static void keep_order(void)
{
    enum { STEPS = 3000 };
    static int64_t results[STEPS], expected[STEPS], operands[STEPS], run[LONG_RUN];
    const MPI_Op ops[] = {MPI_SUM, MPI_NO_OP, MPI_REPLACE, MPI_BXOR, MPI_MIN, MPI_OP_NULL};
    MPI_Win win;
    open_locked(LONG_RUN, &win);
    int64_t value = 0;
    unsigned seed = rank;
    for (int i = 0, kind = 0; i < STEPS; i++) {
        if (i == STEPS / 2) {
            MPI_Barrier(MPI_COMM_WORLD);
            run[rank] = 1000;
            MPI_Accumulate(run, LONG_RUN, MPI_INT64_T, 0, 0, LONG_RUN, MPI_INT64_T, MPI_SUM, win);
            value += run[rank];
        }
        kind = rand_r(&seed) % 3 ? kind : rand_r(&seed) % 6;
        const int64_t operand = operands[i] = rand_r(&seed) % 1000;
        const int64_t *guess = i % 2 ? &expected[i] : &operands[i];
        expected[i] = value;
        if (ops[kind] == MPI_OP_NULL)
            MPI_Compare_and_swap(&operands[i], guess, &results[i], MPI_INT64_T, 0, rank, win);
        else
            MPI_Fetch_and_op(&operands[i], &results[i], MPI_INT64_T, 0, rank, ops[kind], win);
        value = (int64_t[]){value + operand,
                            value,
                            operand,
                            value ^ operand,
                            value < operand ? value : operand,
                            *guess == value ? operand : value}[kind];
    }
    unlock_and_meet(win);
    for (int i = 0; i < STEPS; i++)
        CHECK_EQUAL(results[i], expected[i]);
    MPI_Win_free(&win);
}

static void use_requests(void)
{
    enum { RUN = 4 };
    MPI_Win win;
    open_locked(RUN * size, &win);
    int64_t before[2][RUN];
    MPI_Request requests[3];
    MPI_Raccumulate(ones, RUN, MPI_INT64_T, 0, RUN * rank, RUN, MPI_INT64_T, MPI_SUM, win,
                    &requests[2]);
    for (int i = 0; i < 2; i++)
        MPI_Rget_accumulate(ones, 1, MPI_INT64_T, before[i], RUN, MPI_INT64_T, 0, RUN * rank, RUN,
                            MPI_INT64_T, MPI_SUM, win, &requests[i]);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < RUN; i++)
        CHECK(before[0][i] == 1 && before[1][i] == 1 + !i);
    unlock_and_meet(win);
    MPI_Win_free(&win);
}

/* In one window after another, some rank makes the first long accumulation while the others count.
 */
static void race(void)
{
    enum { ADDS = 60, LONG_ADDS = 20 };
    for (int turn = 0; turn < 3 * size; turn++) {
        MPI_Win win;
        int64_t *words = open_locked(LONG_RUN, &win);
        const bool is_long = rank == turn % size;
        while (is_long && turn >= size && !fetch(0, win))
            continue;
        for (int i = 0; i < (is_long ? LONG_ADDS : ADDS); i++) {
            add(is_long ? LONG_RUN : 2, 0, win);
            if (i % 3 == 0)
                MPI_Win_flush(0, win);
        }
        unlock_and_meet(win);
        for (int i = 0; i < LONG_RUN && rank == 0; i++)
            CHECK_EQUAL(words[i], LONG_ADDS + (i < 2 ? ADDS * (size - 1) : 0));
        MPI_Win_free(&win);
    }
}

enum { THREADS = 3, THREADS_TICKETS = 100 };

struct thread {
    pthread_t id;
    MPI_Win shared, own;
    int64_t sums[2];
    bool ends_nic;
};

static void *run_thread(void *argument)
{
    struct thread *thread = argument;
    thread->sums[0] = take_tickets(THREADS_TICKETS / 2, thread->shared);
    if (thread->ends_nic)
        add(LONG_RUN - 1, 1, thread->shared);
    thread->sums[0] += take_tickets(THREADS_TICKETS / 2, thread->shared);
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, thread->own);
    thread->sums[1] = take_tickets(THREADS_TICKETS, thread->own);
    MPI_Win_unlock(0, thread->own);
    return NULL;
}

static void use_threads(void)
{
    struct thread threads[THREADS];
    MPI_Win shared;
    open_locked(LONG_RUN, &shared);
    for (int i = 0; i < THREADS; i++) {
        threads[i] = (struct thread){.shared = shared, .ends_nic = !i && rank == size - 1};
        open_words(1, NULL, NULL, &threads[i].own);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i].id, NULL, run_thread, &threads[i]);
    int64_t sum = 0;
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i].id, NULL);
        sum += threads[i].sums[0];
    }
    check_tickets(sum, (int64_t)THREADS * THREADS_TICKETS);
    for (int i = 0; i < THREADS; i++) {
        check_tickets(threads[i].sums[1], THREADS_TICKETS);
        MPI_Win_free(&threads[i].own);
    }
    unlock_and_meet(shared);
    MPI_Win_free(&shared);
}

static void *poll_word(void *win)
{
    while (!fetch(rank, *(MPI_Win *)win))
        continue;
    return NULL;
}

/* Threads that poll always have an atomic in flight, which must not hold up another's flush. */
static void flush_beside_pollers(void)
{
    MPI_Win win;
    open_locked(2 * size, &win);
    pthread_t pollers[2];
    fetch(rank, win);
    for (int i = 0; i < 2; i++)
        pthread_create(&pollers[i], NULL, poll_word, &win);
    for (int i = 0; i < 20; i++) {
        add(1, size + rank, win);
        MPI_Win_flush(0, win);
    }
    add(1, rank, win);
    for (int i = 0; i < 2; i++)
        pthread_join(pollers[i], NULL);
    unlock_and_meet(win);
    MPI_Win_free(&win);
}

/* No call waits for the NIC, and what queues behind one word leaves as one atomic. */
static void overlap(void)
{
    enum { WORDS = 32, REPEATS = 500 };
    MPI_Win win;
    int64_t *words = open_locked(WORDS, &win), results[WORDS];
    fetch(0, win);
    MPI_Barrier(MPI_COMM_WORLD);
    const int before = nic->started;
    nic->is_paused = true;
    for (int i = 0; i < WORDS; i++)
        MPI_Fetch_and_op(ones, &results[i], MPI_INT64_T, 0, i, MPI_SUM, win);
    for (int i = 0; i < REPEATS; i++)
        add(1, 0, win);
    CHECK_EQUAL(nic->kept, WORDS);
    nic->is_paused = false;
    unlock_and_meet(win);
    CHECK_EQUAL(nic->started - before, WORDS + 1);
    if (rank == 0)
        CHECK(words[0] == (int64_t)(REPEATS + 1) * size && words[WORDS - 1] == size);
    MPI_Win_free(&win);
}

/* While the last rank has an atomic in flight, no processor may touch the word. What the other rank
 * sends after its accumulation must wait too, and then be right. */
static void drain_for(int other)
{
    MPI_Win win;
    volatile int64_t *words = open_locked(2 * HUGE_RUN, &win);
    MPI_Datatype gaps;
    MPI_Type_vector(HUGE_RUN / 2, 1, 2, MPI_INT64_T, &gaps);
    MPI_Type_commit(&gaps);
    if (rank == size - 1) {
        fetch(0, win);
        nic->is_paused = true;
        add(1, 0, win);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == other) {
        add(HUGE_RUN, 0, win);
        MPI_Put(ones, HUGE_RUN / 2, MPI_INT64_T, 0, HUGE_RUN, 1, gaps, win);
        MPI_Win_flush(0, win);
    } else if (rank == size - 1) {
        int64_t seen;
        usleep(100000);
        MPI_Get(&seen, 1, MPI_INT64_T, 0, 1, 1, MPI_INT64_T, win);
        MPI_Win_flush_local(0, win);
        CHECK_EQUAL(seen, 0);
        nic->is_paused = false;
    }
    unlock_and_meet(win);
    for (int i = 0; i < 2 * HUGE_RUN && rank == 0; i++)
        CHECK_EQUAL(words[i], !i ? 2 : i < HUGE_RUN || i % 2 == 0);
    MPI_Type_free(&gaps);
    MPI_Win_free(&win);
}

static void drain(void)
{
    for (int other = 0; other < size - 1; other++)
        drain_for(other);
}

/* How many atomics this rank starts for an accumulation of so many words. */
static int atomics_for(int words_added, bool has_fences, const char *hint, const char *value)
{
    MPI_Win win;
    int64_t *words = open_words(LONG_RUN, hint, value, &win);
    const int before = nic->started;
    if (has_fences)
        MPI_Win_fence(0, win);
    else
        MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
    add(words_added, 0, win);
    if (has_fences)
        MPI_Win_fence(0, win);
    else
        unlock_and_meet(win);
    CHECK_EQUAL(words[words_added - 1], rank ? 0 : size);
    MPI_Win_free(&win);
    return nic->started - before;
}

static void choose(void)
{
    CHECK_EQUAL(atomics_for(1, false, NULL, NULL), 1);
    CHECK_EQUAL(atomics_for(8, false, NULL, NULL), 8);
    CHECK_EQUAL(atomics_for(9, false, NULL, NULL), 0);
    CHECK_EQUAL(atomics_for(1, true, NULL, NULL), 0);
    CHECK_EQUAL(atomics_for(1, true, "acc_single_intrinsic", "true"), 1);
    CHECK_EQUAL(atomics_for(100, true, "mpi_accumulate_granularity", "8"), 100);
    CHECK_EQUAL(atomics_for(1, false, "mpi_accumulate_granularity", "4096"), 0);
}

/* The owner and each other rank in turn hold grants, wherever the owner's map puts the two. */
static void revoke_pairs(void)
{
    for (int other = 1; other < size; other++) {
        MPI_Win win;
        const int64_t *words = open_locked(HUGE_RUN, &win);
        for (int turn = 0; turn < 2; turn++) {
            if (rank == (turn ? other : 0))
                fetch(0, win);
            MPI_Barrier(MPI_COMM_WORLD);
        }
        if (rank == 1)
            add(HUGE_RUN, 0, win);
        unlock_and_meet(win);
        CHECK(rank || words[0] == 1);
        MPI_Win_free(&win);
    }
}

static void narrow_after_wide(void)
{
    MPI_Win win;
    const int64_t *words = open_locked(1, &win);
    if (rank == size - 1) {
        fetch(0, win);
        MPI_Accumulate(&(int64_t){INT64_C(1) << 40}, 1, MPI_INT64_T, 0, 0, 1, MPI_INT64_T,
                       MPI_REPLACE, win);
        MPI_Accumulate(&(float){1}, 1, MPI_FLOAT, 0, 0, 1, MPI_FLOAT, MPI_SUM, win);
    }
    unlock_and_meet(win);
    float sum;
    memcpy(&sum, words, sizeof sum);
    CHECK(rank || sum == 1);
    MPI_Win_free(&win);
}

static void wait_for_ever(void)
{
    MPI_Win win;
    open_locked(1, &win);
    MPI_Recv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void use_none(void)
{
    CHECK_EQUAL(atomics_for(1, false, NULL, NULL), 0);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"count", count, false},           {"order", keep_order, false},
        {"requests", use_requests, false}, {"race", race, false},
        {"threads", use_threads, false},   {"pollers", flush_beside_pollers, false},
        {"overlap", overlap, true},        {"drain", drain, true},
        {"choice", choose, true},          {"none", use_none, true},
        {"pairs", revoke_pairs, true},     {"narrow", narrow_after_wide, true},
        {"stuck", wait_for_ever, true}};
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    rank = world_rank();
    size = world_size();
    nic = find_standin();
    for (int i = 0; i < HUGE_RUN; i++)
        ones[i] = 1;
    run_cases(cases, sizeof cases / sizeof *cases, argc, argv);
    MPI_Finalize();
    return 0;
}
