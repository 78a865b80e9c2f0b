/*
 * Usage: overlap [target|origin|grant|answers|exposure|hint|reader]
 *
 * In each case a rank makes no MPI call until another has finished, so the job only ends if
 * one-sided operations advance outside MPI. It needs three ranks. Where they are on two nodes,
 * ranks 0 and 1 share one.
 */
#include "io/flag_files.h"
#include "windows.h"

/* Each round begins with a pause, in which the progress thread falls asleep. If it then looked only
 * once a second, the rounds would take longer than await_flag() allows. */
enum { ROUNDS = 40, PAUSE_MICROSECONDS = 3000, WORDS = 1 << 20 };

static int rank;

/* It reads memory that the progress thread is writing, on purpose. */
__attribute__((no_sanitize("thread"))) static void await_value(const volatile int *word, int value)
{
    for (int waited = 0; *word != value; waited++) {
        CHECK_THAT(waited < 300000, "the value %d did not arrive", value);
        usleep(100);
    }
}

static void count_under_lock(const struct window *window)
{
    if (rank == 0)
        await_flag("finished");
    if (rank != 2)
        return;
    for (int i = 0, one = 1, before; i < ROUNDS; i++) {
        usleep(PAUSE_MICROSECONDS);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->win);
        MPI_Fetch_and_op(&one, &before, MPI_INT, 0, window->starts[0], MPI_SUM, window->win);
        MPI_Win_unlock(0, window->win);
        CHECK_EQUAL(before, i);
    }
    raise_flag("finished");
}

/* Taking back the promise of no_locks makes the target answer again. */
static void after_changing_hint(const struct window *window)
{
    MPI_Info info;
    MPI_Info_create(&info);
    for (int i = 0; i < 2; i++) {
        MPI_Info_set(info, "no_locks", i ? "false" : "true");
        MPI_Win_set_info(window->win, info);
        MPI_Barrier(window->comm);
    }
    MPI_Info_free(&info);
    count_under_lock(window);
}

static const char *round_name(int round)
{
    static char name[32];
    snprintf(name, sizeof name, "round%d", round);
    return name;
}

/* Short puts wait in a batch. Neither the origin nor the target calls MPI until each has landed. */
static void unsent_batches(const struct window *window)
{
    static int values[ROUNDS];
    if (rank == 2)
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window->win);
    for (int i = 0; i < ROUNDS && rank == 2; i++) {
        values[i] = i + 1;
        MPI_Put(&values[i], 1, MPI_INT, 0, window->starts[0] + i * (MPI_Aint)sizeof(int), 1,
                MPI_INT, window->win);
        await_flag(round_name(i));
        unlink(round_name(i));
    }
    for (int i = 0; i < ROUNDS && rank == 0; i++) {
        await_value((int *)window->base + i, i + 1);
        raise_flag(round_name(i));
    }
    if (rank == 1)
        await_flag("finished");
    if (rank == 2) {
        MPI_Win_unlock(0, window->win);
        raise_flag("finished");
    }
}

/* Rank 1 unlocks in shared memory, with no packet, while rank 2's request waits at rank 0. */
static void grant_after_unlock(const struct window *window)
{
    if (rank == 0) {
        await_flag("finished");
        return;
    }
    for (int i = 0; i < ROUNDS; i++) {
        int value = i + 1;
        if (rank == 1)
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->win);
        MPI_Sendrecv(NULL, 0, MPI_INT, 3 - rank, 0, NULL, 0, MPI_INT, 3 - rank, 0, window->comm,
                     MPI_STATUS_IGNORE);
        if (rank == 1) {
            usleep(PAUSE_MICROSECONDS);
            MPI_Put(&value, 1, MPI_INT, 0, window->starts[0], 1, MPI_INT, window->win);
        } else {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->win);
            MPI_Get(&value, 1, MPI_INT, 0, window->starts[0], 1, MPI_INT, window->win);
        }
        MPI_Win_unlock(0, window->win);
        CHECK_EQUAL(value, i + 1);
        MPI_Sendrecv(NULL, 0, MPI_INT, 3 - rank, 0, NULL, 0, MPI_INT, 3 - rank, 0, window->comm,
                     MPI_STATUS_IGNORE);
    }
    if (rank == 2)
        raise_flag("finished");
}

/* Rank 0 reads until rank 2 has read too, while rank 1 waits to write. */
static void reader_behind_writer(const struct window *window)
{
    if (rank == 0)
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window->win);
    MPI_Barrier(window->comm);
    if (rank == 0) {
        await_flag("finished");
        MPI_Win_unlock(0, window->win);
    } else if (rank == 1) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->win);
        MPI_Win_unlock(0, window->win);
    } else {
        for (int i = 0; i < ROUNDS; i++) {
            usleep(PAUSE_MICROSECONDS);
            MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window->win);
            MPI_Win_unlock(0, window->win);
        }
        raise_flag("finished");
    }
}

/* A get that is longer than any transport's buffers arrives while both ranks are outside MPI. */
static void long_answers(const struct window *window)
{
    static int results[WORDS];
    ((int *)window->base)[WORDS - 1] = 7;
    MPI_Barrier(window->comm);
    if (rank != 2) {
        await_flag("finished");
        return;
    }
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window->win);
    for (int i = 0; i < ROUNDS; i++) {
        MPI_Request request;
        usleep(PAUSE_MICROSECONDS);
        results[WORDS - 1] = 0;
        MPI_Rget(results, WORDS, MPI_INT, 0, window->starts[0], WORDS, MPI_INT, window->win,
                 &request);
        await_value(&results[WORDS - 1], 7);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Win_unlock(0, window->win);
    raise_flag("finished");
}

/* With no_locks, a target still answers between MPI_Win_post and MPI_Win_wait. */
static void exposure_epoch(const struct window *window)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "no_locks", "true");
    MPI_Win_set_info(window->win, info);
    MPI_Info_free(&info);
    MPI_Group other = group_of(window, 1, &(int){2 - rank});
    if (rank == 0) {
        MPI_Win_post(other, 0, window->win);
        await_flag("finished");
        MPI_Win_wait(window->win);
    } else if (rank == 2) {
        MPI_Win_start(other, 0, window->win);
        for (int i = 0, one = 1, before; i < ROUNDS; i++) {
            usleep(PAUSE_MICROSECONDS);
            MPI_Request request;
            MPI_Rget_accumulate(&one, 1, MPI_INT, &before, 1, MPI_INT, 0, window->starts[0], 1,
                                MPI_INT, MPI_SUM, window->win, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            CHECK_EQUAL(before, i);
        }
        MPI_Win_complete(window->win);
        raise_flag("finished");
    }
    MPI_Group_free(&other);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        enum kind kind;
        void (*run)(const struct window *window);
    } cases[] = {
        {"target", MALLOCED, count_under_lock},     {"target", DYNAMIC, count_under_lock},
        {"origin", MALLOCED, unsent_batches},       {"grant", MALLOCED, grant_after_unlock},
        {"grant", ALLOCATED, grant_after_unlock},   {"answers", MALLOCED, long_answers},
        {"exposure", MALLOCED, exposure_epoch},     {"hint", MALLOCED, after_changing_hint},
        {"reader", MALLOCED, reader_behind_writer},
    };
    MPI_Init(&argc, &argv);
    CHECK_EQUAL(world_size(), 3);
    rank = world_rank();
    int ran = 0;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        if (argc > 1 && strcmp(argv[1], cases[i].name) != 0)
            continue;
        struct window window = open_window(cases[i].kind, WORDS * sizeof(int));
        cases[i].run(&window);
        close_window(&window);
        if (rank == 0)
            CHECK(unlink("finished") == 0);
        ran++;
    }
    CHECK(ran);
    MPI_Finalize();
}
