/* Usage: windows faulty|correct KIND [MILLISECONDS]
 * Runs each case on a window of that kind, with three ranks: its fault, or its correct twin. With a
 * time, it runs only the case whose fault needs a pause. */
#include <unistd.h>

#include "rma/windows.h"

enum { TARGET = 2, WORDS = 64 };

static bool faulty;
static long pause_in_ms;
static struct window window;
static MPI_Win win;
static int rank, *own;
static int ones[WORDS], twos[WORDS], got[WORDS];

/* The target's word with that index, as an operation's arguments. */
#define AT(index) TARGET, window.starts[TARGET] + (index) * (MPI_Aint)sizeof(int)

static void barrier(void)
{
    MPI_Barrier(window.comm);
}

static MPI_Group origins, target;

static void post_or_start(void)
{
    if (rank == TARGET)
        MPI_Win_post(origins, 0, win);
    else
        MPI_Win_start(target, 0, win);
}

static void wait_or_complete(void)
{
    if (rank == TARGET)
        MPI_Win_wait(win);
    else
        MPI_Win_complete(win);
}

static void put_types(void)
{
    MPI_Datatype pair;
    MPI_Type_contiguous(2, faulty ? MPI_FLOAT : MPI_INT, &pair);
    MPI_Type_commit(&pair);
    MPI_Win_fence(0, win);
    if (rank == 0)
        MPI_Put(ones, 3, MPI_INT, AT(0), 2, pair, win);
    MPI_Win_fence(0, win);
    MPI_Type_free(&pair);
}

static void get_types(void)
{
    MPI_Win_fence(0, win);
    if (rank == 0)
        MPI_Get(got, 2, MPI_INT, AT(0), 2, faulty ? MPI_UNSIGNED : MPI_INT, win);
    MPI_Win_fence(0, win);
}

static void puts_of_two_origins(void)
{
    MPI_Win_fence(0, win);
    if (rank == 0)
        MPI_Put(ones, 4, MPI_INT, AT(0), 4, MPI_INT, win);
    if (rank == 1)
        MPI_Put(twos, 4, MPI_INT, AT(faulty ? 3 : 4), 4, MPI_INT, win);
    MPI_Win_fence(0, win);
}

static void interleaved_puts(void)
{
    MPI_Datatype every_other;
    MPI_Type_vector(8, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    MPI_Win_fence(0, win);
    if (rank == 0)
        MPI_Put(ones, 8, MPI_INT, AT(0), 1, every_other, win);
    if (rank == 1)
        MPI_Put(twos, 8, MPI_INT, AT(faulty ? 14 : 1), 1, every_other, win);
    MPI_Type_free(&every_other);
    MPI_Win_fence(0, win);
}

static void put_and_get_after_start(void)
{
    for (int epoch = 0; epoch < 2; epoch++) {
        post_or_start();
        for (int i = 0; rank == 0 && epoch == 0 && i < 8; i++)
            MPI_Put(&ones[i], 1, MPI_INT, AT(i), 1, MPI_INT, win);
        if (rank == 1 && epoch == !faulty)
            MPI_Get(got, 1, MPI_INT, AT(5), 1, MPI_INT, win);
        wait_or_complete();
    }
}

static void put_and_accumulate(void)
{
    MPI_Win_fence(0, win);
    if (rank == 0 && faulty)
        MPI_Put(ones, 1, MPI_INT, AT(0), 1, MPI_INT, win);
    else
        MPI_Accumulate(ones, 1, MPI_INT, AT(0), 1, MPI_INT, MPI_SUM, win);
    MPI_Win_fence(0, win);
}

static void accumulated_types(void)
{
    static float real;
    MPI_Datatype type = rank == 0 ? MPI_INT : faulty ? MPI_FLOAT : MPI_INT32_T;
    MPI_Win_fence(0, win);
    if (rank != TARGET)
        MPI_Accumulate(type == MPI_FLOAT ? (void *)&real : ones, 1, type, AT(0), 1, type, MPI_SUM,
                       win);
    MPI_Win_fence(0, win);
}

static void accumulated_elements(void)
{
    MPI_Win_fence(0, win);
    if (rank != TARGET)
        MPI_Accumulate(ones, 2, MPI_INT, AT(0) + rank * (faulty ? 2 : 4), 2, MPI_INT, MPI_SUM, win);
    MPI_Win_fence(0, win);
}

static void accumulated_operations(void)
{
    MPI_Win_fence(0, win);
    if (rank == 0)
        MPI_Accumulate(ones, 1, MPI_INT, AT(0), 1, MPI_INT, MPI_SUM, win);
    if (rank == 1)
        MPI_Fetch_and_op(twos, got, MPI_INT, AT(0), faulty ? MPI_PROD : MPI_NO_OP, win);
    if (rank == 2)
        MPI_Compare_and_swap(twos, ones, got, MPI_INT, AT(0), win);
    MPI_Win_fence(0, win);
}

static void same_op_hint(void)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "accumulate_ops", "same_op");
    MPI_Win_set_info(win, info);
    MPI_Info_free(&info);
    MPI_Win_fence(0, win);
    if (rank != TARGET)
        MPI_Fetch_and_op(ones, got, MPI_INT, AT(0), faulty && rank ? MPI_NO_OP : MPI_SUM, win);
    MPI_Win_fence(0, win);
}

static void get_after_local_flush(void)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, win);
    MPI_Put(ones, 1, MPI_INT, AT(0), 1, MPI_INT, win);
    (faulty ? MPI_Win_flush_local : MPI_Win_flush)(TARGET, win);
    MPI_Get(got, 1, MPI_INT, AT(0), 1, MPI_INT, win);
    (faulty ? MPI_Win_flush : MPI_Win_flush_local)(TARGET, win);
    MPI_Accumulate(ones, 1, MPI_INT, AT(0), 1, MPI_INT, MPI_REPLACE, win);
    MPI_Accumulate(ones, 1, MPI_INT, AT(0), 1, MPI_INT, MPI_SUM, win);
    MPI_Win_unlock(TARGET, win);
}

static void get_after_fetch(void)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, win);
    MPI_Accumulate(ones, 2, MPI_INT, AT(0), 2, MPI_INT, MPI_SUM, win);
    MPI_Fetch_and_op(NULL, got, MPI_INT, AT(0), MPI_NO_OP, win);
    MPI_Win_flush_local(TARGET, win);
    MPI_Get(got, 1, MPI_INT, AT(faulty), 1, MPI_INT, win);
    MPI_Win_unlock(TARGET, win);
}

static void put_after_rget(void)
{
    MPI_Request request;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, win);
    MPI_Rget(got, 1, MPI_INT, AT(0), 1, MPI_INT, win, &request);
    if (!faulty)
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Put(ones, 1, MPI_INT, AT(0), 1, MPI_INT, win);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_unlock(TARGET, win);
}

static void barrier_without_flush(void)
{
    MPI_Win_lock_all(0, win);
    if (rank == 0)
        MPI_Put(ones, 1, MPI_INT, AT(0), 1, MPI_INT, win);
    if (!faulty)
        MPI_Win_flush_all(win);
    barrier();
    if (rank == 1) {
        MPI_Get(got, 1, MPI_INT, AT(0), 1, MPI_INT, win);
        MPI_Win_flush(TARGET, win);
    }
    barrier();
    MPI_Win_unlock_all(win);
}

/* Only the time shows this, so both origins must be on one node. */
static void message_without_flush(void)
{
    MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, win);
    if (rank == 0) {
        MPI_Put(ones, 1, MPI_INT, AT(0), 1, MPI_INT, win);
        if (!faulty)
            MPI_Win_flush(TARGET, win);
        MPI_Send(NULL, 0, MPI_INT, 1, 0, window.comm);
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, window.comm, MPI_STATUS_IGNORE);
    } else if (rank == 1) {
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, window.comm, MPI_STATUS_IGNORE);
        MPI_Put(twos, 1, MPI_INT, AT(0), 1, MPI_INT, win);
        MPI_Send(NULL, 0, MPI_INT, 0, 0, window.comm);
    }
    MPI_Win_unlock(TARGET, win);
}

static void store_over_put(void)
{
    MPI_Win_fence(0, win);
    if (rank == TARGET)
        MPI_Put(ones, 3, MPI_INT, AT(1), 3, MPI_INT, win);
    if (rank == TARGET)
        own[faulty ? 2 : 4] = 7;
    MPI_Win_fence(0, win);
}

static void put_into_receive(void)
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == TARGET)
        MPI_Irecv(own, 2, MPI_INT, 0, 0, window.comm, &request);
    post_or_start();
    if (rank == 0)
        MPI_Put(ones, 1, MPI_INT, AT(faulty ? 1 : 2), 1, MPI_INT, win);
    wait_or_complete();
    barrier();
    if (rank == 0)
        MPI_Send(twos, 2, MPI_INT, TARGET, 0, window.comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void get_of_result(void)
{
    MPI_Win_fence(0, win);
    if (rank == TARGET)
        MPI_Get(own, 1, MPI_INT, 1, window.starts[1], 1, MPI_INT, win);
    if (rank == 0)
        MPI_Get(got, 1, MPI_INT, AT(!faulty), 1, MPI_INT, win);
    MPI_Win_fence(0, win);
}

static void changed_origin(void)
{
    int value = 1;
    MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, win);
    MPI_Put(&value, 1, MPI_INT, AT(rank), 1, MPI_INT, win);
    if (!faulty)
        MPI_Win_flush_local(TARGET, win);
    value++;
    MPI_Win_unlock(TARGET, win);
}

static void changed_result(void)
{
    MPI_Win_fence(0, win);
    if (rank == 0)
        MPI_Get(got, 2, MPI_INT, AT(0), 2, MPI_INT, win);
    got[faulty ? 1 : 2] = 7;
    MPI_Win_fence(0, win);
}

static void changed_before_wait(void)
{
    int value = 1;
    MPI_Request request;
    MPI_Win_lock_all(0, win);
    MPI_Raccumulate(&value, 1, MPI_INT, AT(0), 1, MPI_INT, MPI_SUM, win, &request);
    if (!faulty)
        MPI_Win_flush_all(win);
    value++;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    value++;
    MPI_Win_unlock_all(win);
}

static void shared_result(void)
{
    MPI_Win_fence(0, win);
    for (int i = 0; i < 2; i++)
        MPI_Get(got, 1, MPI_INT, AT(faulty ? i : 0), 1, MPI_INT, win);
    MPI_Win_fence(0, win);
}

static void no_precede(void)
{
    MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    MPI_Get(got, 1, MPI_INT, AT(0), 1, MPI_INT, win);
    MPI_Win_fence(faulty ? MPI_MODE_NOPRECEDE : 0, win);
}

static void no_succeed(void)
{
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_fence(faulty ? MPI_MODE_NOSUCCEED : 0, win);
    int class, code = MPI_Get(got, 1, MPI_INT, AT(0), 1, MPI_INT, win);
    MPI_Error_class(code, &class);
    CHECK_EQUAL(class, faulty ? MPI_ERR_RMA_SYNC : MPI_SUCCESS);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
}

static void unlike_fences(void)
{
    MPI_Win_fence(rank != 1 ? 0 : faulty ? MPI_MODE_NOSUCCEED : MPI_MODE_NOPUT, win);
}

static void no_put_at_fence(void)
{
    MPI_Win_fence(faulty || rank != TARGET ? MPI_MODE_NOPUT : 0, win);
    if (rank == 0)
        MPI_Put(ones, 1, MPI_INT, AT(0), 1, MPI_INT, win);
    MPI_Win_fence(0, win);
}

static void no_put_at_post(void)
{
    if (rank == TARGET) {
        MPI_Win_post(origins, MPI_MODE_NOPUT, win);
        for (int done = 0; !done;)
            MPI_Win_test(win, &done);
        return;
    }
    MPI_Win_start(target, 0, win);
    MPI_Fetch_and_op(ones, got, MPI_INT, AT(0), faulty ? MPI_SUM : MPI_NO_OP, win);
    MPI_Win_complete(win);
}

static void no_store_at_fence(void)
{
    own[9]++;
    MPI_Win_fence(0, win);
    if (rank == 0)
        MPI_Put(ones, 8, MPI_INT, AT(0), 8, MPI_INT, win);
    if (rank == TARGET && faulty)
        own[8]++;
    MPI_Win_fence(MPI_MODE_NOSTORE, win);
}

/* The twin changes the same word with a put that the target takes no part in. */
static void no_store_at_post(void)
{
    MPI_Win_post(MPI_GROUP_EMPTY, 0, win);
    MPI_Win_wait(win);
    barrier();
    if (rank == TARGET && faulty)
        own[0]++;
    if (rank == 0 && !faulty) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, win);
        MPI_Put(ones, 1, MPI_INT, AT(0), 1, MPI_INT, win);
        MPI_Win_unlock(TARGET, win);
    }
    barrier();
    MPI_Win_post(MPI_GROUP_EMPTY, MPI_MODE_NOSTORE, win);
    MPI_Win_wait(win);
}

static void unlike_no_check(void)
{
    if (rank == TARGET)
        MPI_Win_post(origins, MPI_MODE_NOCHECK, win);
    barrier();
    if (rank != TARGET)
        MPI_Win_start(target, faulty ? 0 : MPI_MODE_NOCHECK, win);
    wait_or_complete();
}

static void start_before_post(void)
{
    if (rank == TARGET) {
        usleep(1000 * pause_in_ms);
        MPI_Win_post(origins, MPI_MODE_NOCHECK, win);
    }
    if (!pause_in_ms)
        barrier();
    if (rank != TARGET)
        MPI_Win_start(target, MPI_MODE_NOCHECK, win);
    wait_or_complete();
}

static void no_check_at_lock(void)
{
    if (rank == 0)
        MPI_Win_lock(faulty ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, TARGET, MPI_MODE_NOCHECK, win);
    if (rank == 1)
        MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, win);
    barrier();
    if (rank != TARGET)
        MPI_Win_unlock(TARGET, win);
}

static void locked_and_posted(void)
{
    if (rank == TARGET)
        MPI_Win_post(MPI_GROUP_EMPTY, 0, win);
    if (rank == TARGET && !faulty)
        MPI_Win_wait(win);
    barrier();
    if (rank == 0) {
        MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, win);
        MPI_Win_unlock(TARGET, win);
    }
    barrier();
    if (rank == TARGET && faulty)
        MPI_Win_wait(win);
}

static void locked_between_fences(void)
{
    MPI_Win_fence(0, win);
    if (rank == 0 && faulty)
        MPI_Get(got, 1, MPI_INT, AT(0), 1, MPI_INT, win);
    if (rank == 1) {
        MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, win);
        MPI_Win_unlock(TARGET, win);
    }
    MPI_Win_fence(0, win);
}

static void request_after_fence(void)
{
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Win_fence(0, win);
    if (faulty)
        MPI_Rget(got, 1, MPI_INT, AT(0), 1, MPI_INT, win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_fence(0, win);
}

static void no_last_fence(void)
{
    MPI_Win_fence(0, win);
    MPI_Put(ones, 1, MPI_INT, AT(rank), 1, MPI_INT, win);
    if (!faulty)
        MPI_Win_fence(0, win);
}

/* The rest have no fault. */

/* Each rank updates one word in turn: under an exclusive lock, and under a lock made of atomics. */
static void mutual_exclusion(void)
{
    enum { ROUNDS = 20 };
    for (int round = 0; round < 2 * ROUNDS; round++) {
        const bool is_own_lock = round >= ROUNDS;
        if (round == ROUNDS)
            barrier();
        MPI_Win_lock(is_own_lock ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, TARGET, 0, win);
        const int zero = 0;
        for (int holder = is_own_lock; holder; MPI_Win_flush_local(TARGET, win))
            MPI_Compare_and_swap(ones, &zero, &holder, MPI_INT, AT(1), win);
        MPI_Get(got, 1, MPI_INT, AT(0), 1, MPI_INT, win);
        MPI_Win_flush_local(TARGET, win);
        got[0]++;
        MPI_Put(got, 1, MPI_INT, AT(0), 1, MPI_INT, win);
        MPI_Win_flush(TARGET, win);
        MPI_Accumulate(&zero, is_own_lock, MPI_INT, AT(1), is_own_lock, MPI_INT, MPI_REPLACE, win);
        MPI_Win_unlock(TARGET, win);
    }
    MPI_Win_fence(0, win);
    CHECK(rank != TARGET || own[0] == 6 * ROUNDS);
}

/* The counter is seen to be full, and reset, while its origin has still to flush. */
static void counter_that_is_reset(void)
{
    const int zero = 0;
    int seen = 0;
    MPI_Win_lock_all(0, win);
    if (rank == 0)
        MPI_Accumulate(ones, 1, MPI_INT, AT(0), 1, MPI_INT, MPI_SUM, win);
    for (; rank == 1 && !seen; MPI_Win_flush(TARGET, win))
        MPI_Fetch_and_op(NULL, &seen, MPI_INT, AT(0), MPI_NO_OP, win);
    if (rank == 1)
        MPI_Accumulate(&zero, 1, MPI_INT, AT(0), 1, MPI_INT, MPI_REPLACE, win);
    if (rank == 0)
        MPI_Win_flush_local(TARGET, win);
    barrier();
    MPI_Win_unlock_all(win);
}

static void result_in_place_of_comparand(void)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, win);
    int expected = 7;
    for (int round = 0; round < 3; round++) {
        MPI_Compare_and_swap(twos, &expected, &expected, MPI_INT, AT(rank), win);
        MPI_Win_flush(TARGET, win);
        CHECK_EQUAL(expected, round < 2 ? 0 : 2);
    }
    MPI_Win_unlock(TARGET, win);
}

static void error_after_fence(void)
{
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_fence(0, win);
    const int code = MPI_Get(got, 2, MPI_INT, AT(WORDS - 1), 2, MPI_INT, win);
    const int later = MPI_Win_fence(0, win);
    CHECK_ERROR(code ? code : later, MPI_ERR_RMA_RANGE, "rank 2");
}

static void (*const cases[])(void) = {put_types,
                                      get_types,
                                      puts_of_two_origins,
                                      interleaved_puts,
                                      put_and_get_after_start,
                                      put_and_accumulate,
                                      accumulated_types,
                                      accumulated_elements,
                                      accumulated_operations,
                                      same_op_hint,
                                      get_after_local_flush,
                                      get_after_fetch,
                                      put_after_rget,
                                      barrier_without_flush,
                                      message_without_flush,
                                      store_over_put,
                                      put_into_receive,
                                      get_of_result,
                                      changed_origin,
                                      changed_result,
                                      changed_before_wait,
                                      shared_result,
                                      no_precede,
                                      no_succeed,
                                      unlike_fences,
                                      no_put_at_fence,
                                      no_put_at_post,
                                      no_store_at_fence,
                                      no_store_at_post,
                                      unlike_no_check,
                                      start_before_post,
                                      no_check_at_lock,
                                      locked_and_posted,
                                      locked_between_fences,
                                      request_after_fence,
                                      no_last_fence,
                                      mutual_exclusion,
                                      counter_that_is_reset,
                                      result_in_place_of_comparand,
                                      error_after_fence};

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    faulty = strcmp(argv[1], "faulty") == 0;
    pause_in_ms = argc > 3 ? strtol(argv[3], NULL, 10) : 0;
    for (int i = 0; i < WORDS; i++) {
        ones[i] = 1;
        twos[i] = 2;
    }
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        if (pause_in_ms && cases[i] != start_before_post)
            continue;
        window = open_window((enum kind)strtol(argv[2], NULL, 10), WORDS * sizeof(int));
        win = window.win;
        rank = window.rank;
        own = window.base;
        origins = group_of(&window, 2, (int[]){0, 1});
        target = group_of(&window, 1, (int[]){TARGET});
        cases[i]();
        MPI_Group_free(&origins);
        MPI_Group_free(&target);
        close_window(&window);
    }
    MPI_Finalize();
}
