#include "transport/detector/node_watch.h"

#include "base/futex.h"
#include "base/log.h"
#include "base/thread.h"
#include "node/sleep.h"
#include "transport/detector/shared.h"
#include "wireup/wireup.h"

#define SCAN_INTERVAL (250 * KN_MILLISECOND)

enum stage { CREATED, HOLDS_MUTEX, STARTED, STOPPED };

static pthread_t thread;
static _Atomic uint32_t stage;
static atomic_bool stops;
static atomic_int watched;

static void enter(enum stage next)
{
    stage = next;
    kn_futex_wake_all(&stage);
}

static void await(enum stage wanted)
{
    for (uint32_t now; (now = stage) < wanted;)
        kn_futex_wait(&stage, now, 3600 * KN_SECOND);
}

static bool needs_watching(int local_rank)
{
    const struct kn_life *life = &kn_node->processes[local_rank].life;
    return !life->is_reported && !life->has_left;
}

/* The mark comes last, so that another rank repeats this if this one dies or stops meanwhile. */
static void report_if_dead(int local_rank)
{
    if (!kn_life_has_ended(local_rank) || !needs_watching(local_rank))
        return;
    kn_node->has_deaths = true;
    kn_shared_failure_add(0, kn_job_local_peer(local_rank), KN_CAUSE_DIED);
    if (!atomic_exchange(&kn_node->processes[local_rank].life.is_reported, true))
        kn_count_dead_rank(local_rank);
}

static void scan_unless_another_has(uint32_t *scans_seen)
{
    if (!atomic_compare_exchange_strong(&kn_detector_shared->scans, scans_seen, *scans_seen + 1))
        return;
    ++*scans_seen;
    for (int local_rank = 0; local_rank < kn_job.local_size; local_rank++)
        report_if_dead(local_rank);
}

static void *run(void *unused)
{
    if (kn_life_hold(KN_DETECTOR_THREAD) != MPI_SUCCESS)
        kn_fatal("%s", kn_fault());
    enter(HOLDS_MUTEX);
    await(STARTED);
    uint32_t scans_seen = 0;
    int64_t next_scan = kn_now() + SCAN_INTERVAL;
    for (int step = 1; step < kn_job.local_size && !stops;) {
        const int next = (kn_job.local_rank + step) % kn_job.local_size;
        watched = next;
        kn_life_await(next, SCAN_INTERVAL, &stops);
        report_if_dead(next);
        step += !needs_watching(next);
        if (kn_now() >= next_scan) {
            scan_unless_another_has(&scans_seen);
            next_scan = kn_now() + SCAN_INTERVAL;
        }
    }
    await(STOPPED);
    return NULL;
}

int kn_node_watch_prepare(void)
{
    KN_TRY(kn_life_hold(KN_STARTING_THREAD));
    if (!kn_thread_start(&thread, run))
        return kn_fail(MPI_ERR_OTHER, "the failure detector's thread cannot be started");
    await(HOLDS_MUTEX);
    return MPI_SUCCESS;
}

void kn_node_watch_start(void)
{
    enter(STARTED);
}

void kn_node_watch_stop(void)
{
    kn_own_process_block->life.has_left = true;
    stops = true;
    kn_life_interrupt(watched);
    enter(STOPPED);
    pthread_join(thread, NULL);
}
