/* Before a window relies on a fabric's atomics, each kind is tried on known data. Some providers
 * offer atomics that never complete, and some NICs keep their words in another byte order. */
#include "base/clock.h"
#include "base/memory.h"
#include "rma/fabric/state.h"
#include "wireup/stream.h"
#include "wireup/wireup.h"

#define TIME_LIMIT (5 * KN_SECOND)

enum { WIDTHS = 2, STEPS = 3 };

struct test {
    uint64_t words[WIDTHS], results[WIDTHS][STEPS];
    struct kn_memory_region region;
    struct kn_remote remote;
    struct kn_atomic_queue atomics;
};

/* It is never freed, since a late atomic may yet land in it. */
static struct test *_Atomic unfinished_test;

/* An element holds each of these in turn. All bytes differ, and the addition carries. */
static const uint64_t wide[STEPS + 1] = {0x01020304050607f8, 0x1112131415161809, 0x2122232425262728,
                                         0x3132333435363738};
static const uint32_t narrow[STEPS + 1] = {0x010203f4, 0x11121405, 0x21222324, 0x31323334};

static const char *value_at(size_t width, size_t step)
{
    return width ? (const char *)&wide[step] : (const char *)&narrow[step];
}

static size_t bytes_of(size_t width)
{
    return width ? sizeof *wide : sizeof *narrow;
}

static void start_updates(struct test *test, size_t width)
{
    const uint64_t wide_sum = wide[1] - wide[0];
    const uint32_t narrow_sum = narrow[1] - narrow[0];
    const char *sum = width ? (const char *)&wide_sum : (const char *)&narrow_sum;
    memcpy(&test->words[width], value_at(width, 0), bytes_of(width));
    for (size_t step = 0; step < STEPS; step++) {
        struct kn_update update = {kn_op_named(step ? MPI_REPLACE : MPI_SUM),
                                   kn_type_named(width ? MPI_UINT64_T : MPI_UINT32_T),
                                   bytes_of(width),
                                   step ? value_at(width, step + 1) : sum,
                                   step == STEPS - 1 ? value_at(width, step) : NULL,
                                   (char *)&test->results[width][step]};
        kn_atomic_queue_add(&test->atomics, width * sizeof *test->words, &update, NULL);
    }
}

static bool has_right_values(const struct test *test, size_t width)
{
    for (size_t step = 0; step < STEPS; step++)
        if (memcmp(&test->results[width][step], value_at(width, step), bytes_of(width)) != 0)
            return false;
    return memcmp(&test->words[width], value_at(width, STEPS), bytes_of(width)) == 0;
}

/* The test looks for a failure itself, before a poll would end the job for it. */
static void ignore_failure(struct kn_remote *remote, const char *text)
{
}

static bool run_test(struct kn_fabric *fabric)
{
    struct test *test = KN_NEW_APART(struct test);
    if (!kn_memory_region_register(&test->region, fabric, test->words, sizeof test->words)) {
        free(test);
        return false;
    }
    kn_remote_open(&test->remote, fabric, kn_job.rank, test->region.key, ignore_failure);
    test->atomics.remote = &test->remote;
    for (size_t width = 0; width < WIDTHS; width++)
        start_updates(test, width);
    const int64_t deadline = kn_running_time() + TIME_LIMIT;
    KN_WAIT_UNTIL(!test->atomics.updates || kn_remote_has_failed(&test->remote) ||
                  kn_running_time() >= deadline);
    const bool has_ended = !test->atomics.updates;
    const bool works = has_ended && has_right_values(test, 0) && has_right_values(test, 1);
    if (!has_ended)
        kn_remote_give_up(&test->remote);
    kn_remote_close(&test->remote);
    kn_atomic_queue_close(&test->atomics, NULL);
    kn_memory_region_deregister(&test->region);
    if (has_ended)
        free(test);
    else
        unfinished_test = test;
    return works;
}

enum kn_loopback kn_loopback_test(struct kn_fabric *fabric)
{
    /* Threads on different endpoints may test at the same time. */
    static atomic_bool has_worked, has_failed;
    if (has_failed)
        return KN_LOOPBACK_FAILED_BEFORE;
    if (has_worked || run_test(fabric)) {
        has_worked = true;
        return KN_LOOPBACK_WORKS;
    }
    has_failed = true;
    return KN_LOOPBACK_FAILED_NOW;
}
