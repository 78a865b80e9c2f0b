/* windows CASE [SEED]: windows of every flavor whose members die. */
#include <dirent.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "fault/fault.h"
#include "gpu/buffers.h"

#define CHECK_FAILS(call) CHECK_CLASS(call, MPIX_ERR_PROC_FAILED)

/* In longs. A part has a counter, and then a record. LONG is beyond any batch or eager message. */
enum { LONG = 40000, SHORT = 8, COUNTER = 0, RECORD = 1, PART = RECORD + LONG, MOST_RANKS = 8 };

enum flavor { ALLOCATED, OVER_ALLOC_MEM, OVER_MALLOC, DYNAMIC, SHARED, FLAVORS };

struct window {
    MPI_Win win;
    MPI_Comm comm;
    enum flavor flavor;
    long *base;
    MPI_Aint starts[MOST_RANKS];
};

static int rank;
static uint64_t seed;
static long outgoing[LONG], incoming[LONG];

static void fill(long *values, int count, long value)
{
    for (int i = 0; i < count; i++)
        values[i] = value;
}

static void check_filled(const long *values, int count, long value)
{
    for (int i = 0; i < count; i++)
        CHECK_THAT(values[i] == value, "element %d is %ld, not %ld", i, values[i], value);
}

static int count_flavors(void)
{
    MPI_Comm node;
    CHECK_OK(MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node));
    const int flavors = size_of(node) == world_size() ? FLAVORS : SHARED;
    MPI_Comm_free(&node);
    return flavors;
}

static bool is_own_memory(const struct window *window)
{
    return window->flavor != ALLOCATED && window->flavor != SHARED;
}

static void free_memory(struct window *window)
{
    if (window->flavor == OVER_ALLOC_MEM)
        MPI_Free_mem(window->base);
    else if (is_own_memory(window))
        free(window->base);
}

/* If it fails, there may be a window all the same. */
static bool try_to_make(struct window *window, enum flavor flavor, MPI_Comm comm)
{
    const MPI_Aint bytes = PART * sizeof(long);
    *window = (struct window){MPI_WIN_NULL, comm, flavor, NULL, {0}};
    if (flavor == OVER_ALLOC_MEM)
        MPI_Alloc_mem(bytes, MPI_INFO_NULL, &window->base);
    else if (is_own_memory(window))
        window->base = malloc(bytes);
    MPI_Info none = MPI_INFO_NULL;
    MPI_Win *win = &window->win;
    if (!SUCCEEDS(flavor == ALLOCATED ? MPI_Win_allocate(bytes, 1, none, comm, &window->base, win)
                  : flavor == SHARED
                      ? MPI_Win_allocate_shared(bytes, 1, none, comm, &window->base, win)
                  : flavor == DYNAMIC ? MPI_Win_create_dynamic(none, comm, win)
                                      : MPI_Win_create(window->base, bytes, 1, none, comm, win)))
        return false;
    MPI_Win_set_errhandler(*win, MPI_ERRORS_RETURN);
    fill(window->base, PART, 0);
    MPI_Aint start = 0;
    if (flavor == DYNAMIC) {
        CHECK_OK(MPI_Win_attach(*win, window->base, bytes));
        MPI_Get_address(window->base, &start);
    }
    return SUCCEEDS(MPI_Allgather(&start, 1, MPI_AINT, window->starts, 1, MPI_AINT, comm));
}

static struct window make(enum flavor flavor, MPI_Comm comm)
{
    struct window window;
    CHECK(try_to_make(&window, flavor, comm));
    return window;
}

static void free_failed(struct window *window)
{
    CHECK_FAILS(MPI_Win_free(&window->win));
    CHECK(window->win == MPI_WIN_NULL);
    free_memory(window);
}

static MPI_Aint at(const struct window *window, int target, int element)
{
    return window->starts[target] + element * (MPI_Aint)sizeof(long);
}

static int put(const struct window *window, int target, int first, int count)
{
    return MPI_Put(outgoing + first, count, MPI_LONG, target, at(window, target, RECORD + first),
                   count, MPI_LONG, window->win);
}

static int get(const struct window *window, int target, int count)
{
    return MPI_Get(incoming, count, MPI_LONG, target, at(window, target, RECORD), count, MPI_LONG,
                   window->win);
}

static int add(const struct window *window, int target, const long *operand, int count)
{
    return MPI_Accumulate(operand, count, MPI_LONG, target, at(window, target, RECORD), count,
                          MPI_LONG, MPI_SUM, window->win);
}

/* Unlike a barrier, it does not fail if a rank dies right after it. */
static void meet(void)
{
    SUCCEEDS(MPIX_Comm_agree(WORLD, &(int){1}));
}

static void check_all_calls_fail(const struct window *window)
{
    MPI_Win win = window->win;
    MPI_Group self = group_of_one(WORLD, rank);
    MPI_Request request;
    CHECK_FAILS(MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win));
    CHECK_FAILS(put(window, rank, 0, 1));
    CHECK_FAILS(MPI_Rget(incoming, 1, MPI_LONG, 1, at(window, 1, 0), 1, MPI_LONG, win, &request));
    CHECK_FAILS(MPI_Win_flush(rank, win));
    CHECK_FAILS(MPI_Win_unlock(rank, win));
    CHECK_FAILS(MPI_Win_lock_all(MPI_MODE_NOCHECK, win));
    CHECK_FAILS(MPI_Win_flush_all(win));
    CHECK_FAILS(MPI_Win_sync(win));
    CHECK_FAILS(MPI_Win_unlock_all(win));
    CHECK_FAILS(MPI_Win_fence(0, win));
    CHECK_FAILS(MPI_Win_post(self, 0, win));
    CHECK_FAILS(MPI_Win_start(self, 0, win));
    CHECK_FAILS(MPI_Win_complete(win));
    CHECK_FAILS(MPI_Win_test(win, &(int){0}));
    CHECK_FAILS(MPI_Win_wait(win));
    if (window->flavor == DYNAMIC)
        CHECK_OK(MPI_Win_detach(win, window->base));
    MPI_Group_free(&self);
}

static int handled;

static void count_error(MPI_Win *win, int *code, ...)
{
    handled++;
}

/* Rank 0 dies with each window's lock on rank 1, or a cached one, and half a record written. */
static void dead_holder(void)
{
    struct window windows[FLAVORS], cached = make(ALLOCATED, WORLD);
    const int flavors = count_flavors(), last = world_size() - 1;
    MPI_Comm others;
    CHECK_OK(MPI_Comm_split(WORLD, rank == 0, 0, &others));
    struct window healthy = make(ALLOCATED, others);
    for (int i = 0; i < flavors; i++)
        windows[i] = make(i, WORLD);
    for (int i = 0; rank == 0 && i < flavors; i++) {
        CHECK_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, windows[i].win));
        CHECK_OK(put(&windows[i], 1, 0, LONG / 2) ?: MPI_Win_flush(1, windows[i].win));
    }
    for (int i = 0; rank == 0 && i < 20; i++)
        CHECK_OK(MPI_Win_lock(MPI_LOCK_SHARED, last, 0, cached.win)
                     ?: MPI_Win_unlock(last, cached.win));
    meet();
    if (rank == 0) {
        usleep(5000);
        die_now();
    }
    for (int i = 0; i < flavors; i++) {
        struct window *window = &windows[(i + rank) % flavors];
        CHECK_ERROR(
            MPI_Win_lock(rank % 2 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, 1, 0, window->win),
            MPIX_ERR_PROC_FAILED, "rank 0");
        check_all_calls_fail(window);
        free_failed(window);
    }
    SUCCEEDS(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, last, 0, cached.win));
    MPI_Errhandler counter;
    MPI_Win_create_errhandler(count_error, &counter);
    MPI_Win_set_errhandler(cached.win, counter);
    MPI_Errhandler_free(&counter);
    free_failed(&cached);
    CHECK_EQUAL(handled, 1);

    fill(outgoing, LONG, 7);
    CHECK_OK(MPI_Win_fence(0, healthy.win));
    CHECK_OK(put(&healthy, (rank_in(others) + 1) % size_of(others), 0, LONG));
    CHECK_OK(MPI_Win_fence(0, healthy.win));
    check_filled(healthy.base + RECORD, LONG, 7);
    CHECK_OK(MPI_Win_free(&healthy.win));
    MPI_Comm_free(&others);
}

/* Rank 1 meets the death of rank 0, and leaves without the calls that ranks 2 and 3 wait for. It
 * also frees the windows long before they do. */
static void departed_survivor(void)
{
    struct window windows[3];
    for (int i = 0; i < 3; i++)
        windows[i] = make(i, WORLD);
    MPI_Group one = group_of_one(WORLD, 1);
    if (rank == 1)
        CHECK_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 3, 0, windows[2].win));
    meet();
    if (rank == 0)
        die_now();
    if (rank == 1) {
        CHECK_FAILS(MPI_Win_fence(0, windows[0].win));
        for (int i = 0; i < 3; i++)
            free_failed(&windows[i]);
    } else if (rank == 2) {
        CHECK_FAILS(MPI_Win_start(one, 0, windows[1].win));
    } else {
        CHECK_FAILS(MPI_Win_post(one, 0, windows[1].win) ?: MPI_Win_wait(windows[1].win));
        CHECK_FAILS(MPI_Win_lock(MPI_LOCK_SHARED, 3, 0, windows[2].win));
    }
    meet();
    for (int i = 0; rank != 1 && i < 3; i++)
        free_failed(&windows[i]);
    MPI_Group_free(&one);
}

static void await_file(const char *name)
{
    while (access(name, F_OK) != 0)
        usleep(1000);
}

/* Rank 3 has operations on rank 1 under way, and stays outside MPI until that has freed all. */
static void computing_survivor(void)
{
    struct window windows[FLAVORS];
    const int flavors = count_flavors();
    for (int i = 0; i < flavors; i++)
        windows[i] = make(i, WORLD);
    for (int i = 0; rank == 3 && i < flavors; i++)
        CHECK_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, windows[i].win));
    meet();
    if (rank == 0)
        die_now();
    for (int i = 0; rank == 3 && i < flavors; i++)
        SUCCEEDS(put(&windows[i], 1, 0, LONG) ?: get(&windows[i], 1, LONG));
    if (rank == 3)
        await_file("freed");
    await_failures(WORLD, 1);
    for (int i = 0; i < flavors; i++)
        free_failed(&windows[i]);
    if (rank == 1)
        CHECK_EQUAL(mkdir("freed", 0700), 0);
}

/* Rank 2 frees the window while most puts of rank 1 are unsent, and then stays outside MPI. */
static void computing_after_free(void)
{
    struct window window = make(OVER_MALLOC, WORLD);
    CHECK_OK(MPI_Win_lock_all(MPI_MODE_NOCHECK, window.win));
    for (int i = 0; rank == 1 && i < 4000; i++)
        CHECK_OK(put(&window, 2, 0, LONG));
    if (rank == 1)
        CHECK_EQUAL(mkdir("issued", 0700), 0);
    if (rank == 0) {
        await_file("issued");
        die_now();
    }
    await_failures(WORLD, 1);
    free_failed(&window);
    if (rank == 1)
        CHECK_EQUAL(mkdir("freed", 0700), 0);
    await_file("freed");
}

static void die_of_signal(int number)
{
    raise(SIGKILL);
}

/* On one node. Rank 0 dies within an accumulation, at a page of its operand that is missing. */
static void dead_in_accumulation(void)
{
    struct window window = make(ALLOCATED, WORLD);
    CHECK_OK(MPI_Win_lock_all(0, window.win));
    meet();
    if (rank == 0) {
        const size_t page = (size_t)getpagesize();
        long *operand =
            mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(operand != MAP_FAILED);
        fill(operand, (int)(page / sizeof(long)), 1);
        mprotect((char *)operand + page, page, PROT_NONE);
        announce_death();
        signal(SIGSEGV, die_of_signal);
        add(&window, 1, operand, (int)(page / sizeof(long)) + SHORT);
        CHECK(false);
    }
    MPI_Request request;
    while (SUCCEEDS(MPI_Rget_accumulate(NULL, 0, MPI_LONG, incoming, 1, MPI_LONG, 1,
                                        at(&window, 1, RECORD), 1, MPI_LONG, MPI_NO_OP, window.win,
                                        &request)
                        ?: MPI_Wait(&request, MPI_STATUS_IGNORE)))
        CHECK_EQUAL(incoming[0], 0);
    free_failed(&window);
}

/* On one node and one endpoint. Rank 0 dies as it stores the result of an atomic update. The first
 * long accumulation of any window waits for the node's atomic updates. */
static void dead_in_other_window(void)
{
    MPI_Comm half;
    CHECK_OK(MPI_Comm_split(WORLD, rank == 0, 0, &half));
    struct window window = make(ALLOCATED, half), other = make(ALLOCATED, WORLD);
    fill(outgoing, LONG, 1);
    CHECK_OK(MPI_Win_fence(0, window.win));
    CHECK_OK(add(&window, 0, outgoing, 1));
    meet();
    if (rank == 0) {
        void *result = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        announce_death();
        signal(SIGSEGV, die_of_signal);
        CHECK_OK(MPI_Win_lock_all(0, other.win));
        MPI_Fetch_and_op(outgoing, result, MPI_LONG, 0, 0, MPI_MAX, other.win);
        CHECK(false);
    }
    await_failures(WORLD, 1);
    CHECK_OK(add(&window, 0, outgoing, LONG));
    CHECK_OK(MPI_Win_fence(0, window.win));
    CHECK_EQUAL(window.base[RECORD], rank_in(half) ? 0 : 2 * size_of(half));
    CHECK_OK(MPI_Win_free(&window.win));
    free_failed(&other);
    MPI_Comm_free(&half);
}

/* A record is written in two halves, and is whole for whoever has the lock. */
static bool use_lock(const struct window *window, uint64_t *random, long round)
{
    const int target = random_below(random, size_of(window->comm));
    const bool writes = random_below(random, 2), has_request = random_below(random, 2);
    MPI_Win win = window->win;
    MPI_Request request;
    fill(outgoing, LONG, round * MOST_RANKS + rank);
    if (!SUCCEEDS(MPI_Win_lock(writes ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, target, 0, win)))
        return false;
    /* Whatever fails, the unlock is tried. */
    bool works;
    if (writes) {
        works = SUCCEEDS(put(window, target, 0, SHORT)) && SUCCEEDS(MPI_Win_flush(target, win)) &&
                SUCCEEDS(put(window, target, SHORT, LONG - SHORT));
    } else if (has_request) {
        works = SUCCEEDS(MPI_Rget(incoming, LONG, MPI_LONG, target, at(window, target, RECORD),
                                  LONG, MPI_LONG, win, &request)
                             ?: MPI_Wait(&request, MPI_STATUS_IGNORE));
        if (works)
            check_filled(incoming, LONG, incoming[0]);
    } else {
        works = SUCCEEDS(get(window, target, LONG)
                             ?: MPI_Get(outgoing, 1, MPI_LONG, target, at(window, target, COUNTER),
                                        1, MPI_LONG, win));
    }
    const bool has_unlocked = SUCCEEDS(MPI_Win_unlock(target, win));
    CHECK(works || !has_unlocked);
    if (has_unlocked && !writes)
        check_filled(incoming, LONG, incoming[0]);
    return has_unlocked;
}

/* The counter at rank 0 only grows. */
static bool use_counter(const struct window *window, uint64_t *random, long round)
{
    static long last;
    const long one = 1;
    MPI_Win win = window->win;
    if (round == 1) {
        last = -1;
        if (!SUCCEEDS(MPI_Win_lock_all(0, win)))
            return false;
    }
    fill(outgoing, LONG, 1);
    if (!SUCCEEDS(
            MPI_Fetch_and_op(&one, incoming, MPI_LONG, 0, at(window, 0, COUNTER), MPI_SUM, win)) ||
        !SUCCEEDS(add(window, random_below(random, size_of(window->comm)), outgoing,
                      round % 16 ? 1 : LONG)) ||
        !SUCCEEDS(MPI_Win_flush_all(win)))
        return false;
    CHECK(incoming[0] > last);
    last = incoming[0];
    return true;
}

static bool use_fence(const struct window *window, uint64_t *random, long round)
{
    const int next = (rank_in(window->comm) + 1) % size_of(window->comm),
              count = round % 2 ? SHORT : LONG;
    fill(outgoing, count, round);
    if (!SUCCEEDS(MPI_Win_fence(0, window->win)) || !SUCCEEDS(put(window, next, 0, count)) ||
        !SUCCEEDS(MPI_Win_fence(0, window->win)))
        return false;
    check_filled(window->base + RECORD, count, round);
    return true;
}

static bool use_pscw(const struct window *window, uint64_t *random, long round)
{
    const int own = rank_in(window->comm), size = size_of(window->comm), next = (own + 1) % size;
    const int count = round % 2 ? SHORT : LONG;
    MPI_Group origin = group_of_one(window->comm, (own + size - 1) % size),
              target = group_of_one(window->comm, next);
    MPI_Win win = window->win;
    fill(outgoing, count, round);
    const bool works = SUCCEEDS(MPI_Win_post(origin, 0, win)) &&
                       SUCCEEDS(MPI_Win_start(target, 0, win)) &&
                       SUCCEEDS(put(window, next, 0, count)) && SUCCEEDS(MPI_Win_complete(win)) &&
                       SUCCEEDS(MPI_Win_wait(win));
    if (works)
        check_filled(window->base + RECORD, count, round);
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
    return works;
}

/* Makes and frees another window, and puts into it at once. */
static bool use_constructor(const struct window *window, uint64_t *random, long round)
{
    struct window other;
    bool works =
        try_to_make(&other, window->flavor, window->comm) && use_fence(&other, random, round);
    if (other.win != MPI_WIN_NULL)
        works &= SUCCEEDS(MPI_Win_free(&other.win));
    CHECK(other.win == MPI_WIN_NULL);
    free_memory(&other);
    return works;
}

enum { MARK = -77 };

/* While more than two ranks are left, one dies at a random time as all use a window. */
static void random_deaths(void)
{
    static bool (*const uses[])(const struct window *, uint64_t *, long) = {
        use_lock, use_counter, use_fence, use_pscw, use_constructor};
    const int flavors = count_flavors();
    uint64_t common = seed, own = seed * MOST_RANKS + rank;
    MPI_Comm comm = WORLD;
    for (uint64_t turn = seed; size_of(comm) > 2; turn++) {
        const int victim = random_below(&common, size_of(comm));
        const uint64_t use = turn % (sizeof uses / sizeof *uses);
        struct window window = make(random_below(&common, flavors), comm);
        SUCCEEDS(MPIX_Comm_agree(comm, &(int){1}));
        if (rank_in(comm) == victim)
            die_within(&own, 20000);
        for (long round = 1; uses[use](&window, &own, round); round++)
            continue;
        CHECK_OK(MPIX_Comm_revoke(comm));
        /* From the window's first error on, all memory is the program's again. */
        while (SUCCEEDS(MPI_Win_sync(window.win)))
            continue;
        fill(outgoing, LONG, MARK);
        fill(incoming, LONG, MARK);
        const bool frees_early = random_below(&own, 2);
        if (frees_early)
            CHECK_FAILS(MPI_Win_free(&window.win));
        const bool has_memory = !frees_early || is_own_memory(&window);
        if (has_memory)
            fill(window.base, PART, MARK);
        revoke_and_shrink(&comm);
        check_filled(incoming, LONG, MARK);
        if (has_memory)
            check_filled(window.base, PART, MARK);
        if (!frees_early)
            CHECK_FAILS(MPI_Win_free(&window.win));
        free_memory(&window);
    }
    MPI_Comm_free(&comm);
}

struct worker {
    pthread_t thread;
    const struct window *window;
    int number;
    uint64_t random;
    long buffer[LONG];
};

static void *operate_until_error(void *argument)
{
    struct worker *worker = argument;
    const struct window *window = worker->window;
    int rc;
    do {
        const int target = random_below(&worker->random, world_size()),
                  kind = random_below(&worker->random, 3);
        const int count = random_below(&worker->random, 2) ? LONG / 4 : 1;
        /* Within a process, no two threads touch the same quarter. */
        const int quarter = 2 * (target == rank) + worker->number;
        const MPI_Aint place = at(window, target, RECORD + quarter * LONG / 4);
        MPI_Win win = window->win;
        if (kind == 0)
            rc = MPI_Put(worker->buffer, count, MPI_LONG, target, place, count, MPI_LONG, win);
        else if (kind == 1)
            rc = MPI_Get(worker->buffer, count, MPI_LONG, target, place, count, MPI_LONG, win);
        else
            rc = MPI_Accumulate(worker->buffer, count, MPI_LONG, target, place, count, MPI_LONG,
                                MPI_BXOR, win);
        rc = rc ?: MPI_Win_flush(target, win);
    } while (SUCCEEDS(rc));
    fill(worker->buffer, LONG, MARK);
    fill(window->base + RECORD + worker->number * LONG / 2, LONG / 2, MARK);
    return NULL;
}

/* A thread's error also ends what the other threads of its process have under way. */
static void threads(void)
{
    static struct worker workers[2];
    struct window window = make((enum flavor)(seed % count_flavors()), WORLD);
    CHECK_OK(MPI_Win_lock_all(0, window.win));
    meet();
    if (rank == 0)
        die_within(&seed, 20000);
    for (int i = 0; i < 2; i++) {
        workers[i].window = &window;
        workers[i].number = i;
        workers[i].random = seed * 100 + rank * 2 + i;
        CHECK_EQUAL(pthread_create(&workers[i].thread, NULL, operate_until_error, &workers[i]), 0);
    }
    for (int i = 0; i < 2; i++)
        pthread_join(workers[i].thread, NULL);
    meet();
    for (int i = 0; i < 2; i++)
        check_filled(workers[i].buffer, LONG, MARK);
    check_filled(window.base + RECORD, LONG, MARK);
    free_failed(&window);
}

/* The window and the origins' buffers are device memory. Writers leave a whole record. */
static void device_memory(void)
{
    open_gpus();
    struct mirrored part = mirror_as(DEVICE, gpus.own, incoming, sizeof incoming);
    struct mirrored buffer = mirror_as(DEVICE, gpus.own, outgoing, sizeof outgoing);
    MPI_Win win;
    CHECK_OK(MPI_Win_create(part.memory, sizeof incoming, 1, MPI_INFO_NULL, WORLD, &win));
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    meet();
    if (rank == 0)
        die_within(&seed, 20000);
    for (int round = rank;; round++) {
        const int target = round / 3 % world_size(), kind = round % 3;
        fill(outgoing, LONG, round);
        upload(&buffer);
        if (!SUCCEEDS(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win)))
            break;
        void *own = buffer.memory;
        const int rc = kind == 0   ? MPI_Put(own, LONG, MPI_LONG, target, 0, LONG, MPI_LONG, win)
                       : kind == 1 ? MPI_Get(own, LONG, MPI_LONG, target, 0, LONG, MPI_LONG, win)
                                   : MPI_Accumulate(own, LONG, MPI_LONG, target, 0, LONG, MPI_LONG,
                                                    MPI_SUM, win);
        if (!SUCCEEDS(rc ?: MPI_Win_unlock(target, win)))
            break;
        download(&buffer);
        check_filled(outgoing, LONG, outgoing[0]);
    }
    CHECK_FAILS(MPI_Win_free(&win));
    fill(incoming, LONG, MARK);
    upload(&part);
    meet();
    download(&part);
    check_filled(incoming, LONG, MARK);
}

/* Nobody dies. A rank revokes the communicator in place of making a window, or just after that. */
static void revoked_parent(void)
{
    const int flavors = count_flavors();
    for (int round = 0; round < 4 * flavors; round++) {
        MPI_Comm comm;
        CHECK_OK(MPI_Comm_dup(WORLD, &comm));
        struct window earlier = make(round % flavors, comm), window = {.win = MPI_WIN_NULL};
        meet();
        const bool revokes = rank == round % world_size(), stays_away = round % 2;
        if (revokes && stays_away) {
            CHECK_OK(MPIX_Comm_revoke(comm));
        } else {
            MPI_Alloc_mem(PART * sizeof(long), MPI_INFO_NULL, &window.base);
            const int rc = MPI_Win_create(window.base, PART * sizeof(long), 1, MPI_INFO_NULL, comm,
                                          &window.win);
            CHECK_CLASS(rc, rc || stays_away ? MPIX_ERR_REVOKED : MPI_SUCCESS);
            if (revokes)
                CHECK_OK(MPIX_Comm_revoke(comm));
        }
        int all_have_it = window.win != MPI_WIN_NULL;
        bool works = false;
        if (all_have_it) {
            window.comm = comm;
            MPI_Win_set_errhandler(window.win, MPI_ERRORS_RETURN);
            works = use_fence(&window, NULL, round);
            works &= SUCCEEDS(MPI_Win_free(&window.win));
        }
        CHECK_OK(MPIX_Comm_agree(comm, &all_have_it));
        CHECK_EQUAL(works, all_have_it);
        MPI_Free_mem(window.base);
        CHECK(use_fence(&earlier, NULL, round));
        CHECK_OK(MPI_Win_free(&earlier.win));
        free_memory(&earlier);
        MPI_Comm_free(&comm);
    }
}

static long megabytes_of_node(void)
{
    DIR *descriptors = opendir("/proc/self/fd");
    CHECK(descriptors);
    struct stat file;
    for (bool is_found = false; !is_found;) {
        const struct dirent *entry = readdir(descriptors);
        char name[64] = "";
        CHECK(entry);
        is_found = readlinkat(dirfd(descriptors), entry->d_name, name, sizeof name - 1) > 0 &&
                   strcmp(name, "/memfd:koine (deleted)") == 0 &&
                   fstatat(dirfd(descriptors), entry->d_name, &file, 0) == 0;
    }
    closedir(descriptors);
    return (long)file.st_blocks * 512 >> 20;
}

/* On one node. Rank 0 has allocated all of the shared window, which the others read to the last. */
static void reclaimed_memory(void)
{
    enum { MEGABYTES = 17, SHARED_MEGABYTES = 5 };
    MPI_Win apart, together;
    char *own, *shared;
    CHECK_OK(MPI_Win_allocate(MEGABYTES << 20, 1, MPI_INFO_NULL, WORLD, &own, &apart));
    CHECK_OK(MPI_Win_allocate_shared(SHARED_MEGABYTES << 20, 1, MPI_INFO_NULL, WORLD, &shared,
                                     &together));
    MPI_Win_set_errhandler(apart, MPI_ERRORS_RETURN);
    MPI_Win_set_errhandler(together, MPI_ERRORS_RETURN);
    memset(own, 1, MEGABYTES << 20);
    memset(shared, 1, SHARED_MEGABYTES << 20);
    meet();
    if (rank == 0)
        die_now();
    CHECK(megabytes_of_node() >= MEGABYTES);
    for (int turn = 1; turn < world_size(); turn++) {
        if (rank == turn) {
            CHECK(shared[0] == 1 && shared[-1] == 1);
            CHECK_FAILS(MPI_Win_free(&apart));
            CHECK_FAILS(MPI_Win_free(&together));
        }
        meet();
    }
    CHECK(megabytes_of_node() < SHARED_MEGABYTES);
}

int main(int argc, char **argv)
{
    rank = start_tolerant(argc > 1 && strcmp(argv[1], "threads") == 0 ? MPI_THREAD_MULTIPLE
                                                                      : MPI_THREAD_SINGLE);
    CHECK(world_size() <= MOST_RANKS);
    seed = argc > 2 ? strtoull(argv[2], NULL, 10) : 0;
    RUN_NAMED(argv[1], CASE(dead_holder), CASE(departed_survivor), CASE(dead_in_accumulation),
              CASE(dead_in_other_window), CASE(computing_survivor), CASE(threads),
              CASE(device_memory), CASE(random_deaths), CASE(revoked_parent),
              CASE(reclaimed_memory), CASE(computing_after_free));
    return end_tolerant();
}
