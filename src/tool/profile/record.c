#include "tool/profile/record.h"

#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/map.h"
#include "base/memory.h"
#include "wireup/wireup.h"

/* Calls this short and this close share a span, so that a polling loop does not fill the timeline.
 */
#define MERGE_GAP (2 * KN_MICROSECOND)

/* Calls end on any thread, with any endpoint's lock or none, so this guards the variables below. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
/* NULL unless this rank records. */
static struct kn_rank_profile *profile;
static struct kn_map functions_by_address;
static struct kn_timeline_span *spans;
static size_t span_count, span_room;
static int64_t origin, first_thread_inside;
static uint16_t thread_count;

static _Thread_local struct {
    const char *name;
    int64_t start, waiting, idle_until;
    /* From 1; 0 until it is given. */
    uint16_t thread;
    /* A call that a signal handler makes meanwhile goes unrecorded. */
    atomic_bool is_recording;
} current;

static void call_begins(const char *call)
{
    if (atomic_load_explicit(&current.is_recording, memory_order_relaxed))
        return;
    current.name = call;
    current.waiting = 0;
    current.start = kn_now();
}

static void idled(int64_t since)
{
    int64_t now = kn_now();
    current.waiting += now - KN_MAX(since, current.idle_until);
    current.idle_until = now;
}

static struct kn_function_time *function_named(const char *name)
{
    struct kn_function_time *function = kn_map_get(&functions_by_address, (uintptr_t)name);
    if (!function) {
        profile->function_count += profile->function_count < KN_MOST_FUNCTIONS;
        function = &profile->functions[profile->function_count - 1];
        snprintf(function->name, sizeof function->name, "%s", name);
        kn_map_put(&functions_by_address, (uintptr_t)name, function);
    }
    return function;
}

static bool can_merge(const struct kn_timeline_span *last, const struct kn_timeline_span *span)
{
    return last->function == span->function && last->thread == span->thread &&
           span->end - last->end < MERGE_GAP && last->calls < UINT32_MAX &&
           last->end - last->start < last->calls * MERGE_GAP;
}

static void add_span(struct kn_timeline_span span)
{
    if (span_count && can_merge(&spans[span_count - 1], &span)) {
        struct kn_timeline_span *last = &spans[span_count - 1];
        last->end = span.end;
        last->waiting += span.waiting;
        last->calls++;
    } else if (span_count < span_room) {
        spans[span_count++] = span;
    } else {
        profile->calls_left_out++;
    }
}

static void record_call(int64_t now)
{
    struct kn_function_time *function = function_named(current.name);
    function->calls++;
    function->time += now - current.start;
    function->waiting += current.waiting;
    current.thread = current.thread ?: ++thread_count;
    if (current.thread == 1)
        first_thread_inside += now - current.start;
    if (span_room)
        add_span((struct kn_timeline_span){current.start - origin, now - origin, current.waiting, 1,
                                           (uint16_t)(function - profile->functions),
                                           current.thread});
}

static void call_ends(void)
{
    if (!current.name || atomic_load_explicit(&current.is_recording, memory_order_relaxed))
        return;
    atomic_store_explicit(&current.is_recording, true, memory_order_relaxed);
    const int64_t now = kn_now();
    pthread_mutex_lock(&mutex);
    if (profile)
        record_call(now);
    pthread_mutex_unlock(&mutex);
    current.name = NULL;
    atomic_store_explicit(&current.is_recording, false, memory_order_relaxed);
}

void kn_record_start(int64_t start, size_t most_spans)
{
    static const struct kn_call_observer observer = {call_begins, call_ends, idled};
    pthread_mutex_lock(&mutex);
    profile = kn_allocate(1, sizeof *profile + KN_MOST_FUNCTIONS * sizeof *profile->functions);
    profile->rank = kn_job.rank;
    gethostname(profile->host, sizeof profile->host);
    struct timespec calendar;
    clock_gettime(CLOCK_REALTIME, &calendar);
    profile->start = calendar.tv_sec * KN_SECOND + calendar.tv_nsec - (kn_now() - start);
    span_room = most_spans;
    spans = most_spans ? kn_allocate(most_spans, sizeof *spans) : NULL;
    origin = current.start = start;
    current.thread = ++thread_count;
    current.name = kn_call;
    pthread_mutex_unlock(&mutex);
    kn_install_observer(&observer);
}

struct kn_rank_profile *kn_record_stop(struct kn_timeline_span **kept, size_t *count)
{
    call_ends();
    pthread_mutex_lock(&mutex);
    struct kn_rank_profile *result = profile;
    profile = NULL;
    pthread_mutex_unlock(&mutex);
    *kept = spans;
    *count = span_count;
    if (!result)
        return NULL;
    kn_map_clear(&functions_by_address);
    result->end = result->start + kn_now() - origin;
    result->outside = result->end - result->start - first_thread_inside;
    for (int i = 0; i < KN_MOST_TRANSPORTS && kn_transport_candidate(i); i++)
        result->sent[i] = kn_count_sent(kn_transport_candidate(i));
    kn_algorithms_read_counts(&result->algorithms);
    return result;
}
