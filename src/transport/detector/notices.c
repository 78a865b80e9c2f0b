#include "transport/detector/notices.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/log.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/thread_sanitizer.h"
#include "node/sleep.h"
#include "transport/detector/detector.h"
#include "transport/detector/directory.h"
#include "transport/failure.h"
#include "wireup/failed.h"

static const char *const causes[] = {
    [KN_CAUSE_DIED] = "has died",
    [KN_CAUSE_SILENT] = "is on a node that has answered nothing within KOINE_SILENCE_TIME",
    [KN_CAUSE_CUT_OFF] = "is on a node that is cut off",
    [KN_CAUSE_UNREACHABLE] = "could not be reached by another rank",
    [KN_CAUSE_UNKNOWN] = "has failed",
};

static struct kn_map by_place, failures, finished_jobs;
/* For other threads, which read the last of those. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
/* How many have been dealt with: of this list, of the node's, and of the failed processes. */
static int declared, shared_seen, failed_seen;
static bool has_aborted;

void kn_end_as_failed(const char *format, ...)
{
    char text[KN_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    /* On a node that is cut off, nobody may be reading. */
    if (poll(&(struct pollfd){STDERR_FILENO, POLLOUT, 0}, 1, 0) > 0)
        kn_warn("ending, since %s", text);
    raise(SIGKILL);
    /* Process 1 of a container ignores that. */
    kn_exit_at_once(128 + SIGKILL);
}

int kn_notice_count(void)
{
    return (int)by_place.count;
}

struct kn_notice kn_notice_at(int place)
{
    return *(struct kn_notice *)kn_map_get(&by_place, place);
}

const struct kn_notice *kn_notice_of_failure(struct kn_identity subject)
{
    return kn_map_get(&failures, kn_identity_hash(subject));
}

bool kn_notices_job_has_finished(uint64_t job)
{
    return kn_map_get(&finished_jobs, job);
}

bool kn_detector_other_job_has_finished(uint64_t job)
{
    pthread_mutex_lock(&mutex);
    const bool has_finished = kn_notices_job_has_finished(job);
    pthread_mutex_unlock(&mutex);
    return has_finished;
}

bool kn_notices_is_over(struct kn_identity subject)
{
    return kn_notice_of_failure(subject) || kn_notices_job_has_finished(subject.job);
}

static struct kn_notice *append(struct kn_identity subject, enum kn_cause cause)
{
    struct kn_notice *notice = KN_NEW(struct kn_notice);
    *notice = (struct kn_notice){subject, cause};
    kn_map_put(&by_place, by_place.count, notice);
    return notice;
}

static bool keep(struct kn_identity subject, enum kn_cause cause)
{
    struct kn_map *map = cause == KN_CAUSE_FINISHED ? &finished_jobs : &failures;
    const uint64_t key = cause == KN_CAUSE_FINISHED ? subject.job : kn_identity_hash(subject);
    if (kn_map_get(map, key))
        return false;
    if (map == &failures && subject.job == kn_job.id && subject.rank == kn_job.rank)
        kn_end_as_failed("the others go on without this rank, which %s", causes[cause]);
    pthread_mutex_lock(&mutex);
    kn_map_put(map, key, append(subject, cause));
    pthread_mutex_unlock(&mutex);
    if (map == &finished_jobs && subject.job != kn_job.id)
        kn_failures_notify(kn_endpoints);
    return true;
}

static void share_finish(uint64_t job)
{
    struct kn_detector_shared *shared = kn_detector_shared;
    if (job == kn_job.id)
        shared->has_finished = true;
    else
        shared->finished_jobs[job % KN_LENGTH(shared->finished_jobs)] = job;
    kn_detector_shared_signal();
}

static void note_abort(void)
{
    if (has_aborted)
        return;
    has_aborted = true;
    append(kn_identity_of(kn_job.rank), KN_CAUSE_ABORTED);
}

bool kn_notices_job_has_aborted(void)
{
    return has_aborted;
}

void kn_notice_add(struct kn_identity subject, enum kn_cause cause)
{
    if (cause == KN_CAUSE_ABORTED) {
        if (!atomic_exchange(&kn_detector_shared->has_aborted, true))
            kn_detector_shared_signal();
        note_abort();
        return;
    }
    if (!keep(subject, cause))
        return;
    if (cause == KN_CAUSE_FINISHED)
        share_finish(subject.job);
    else if (subject.job == kn_job.id)
        kn_shared_failure_add(shared_seen, subject.rank, cause);
}

/* A job without fault tolerance ends as a whole. */
static void add_rest_of_job(int proc)
{
    const struct kn_other *other = kn_directory_other(proc);
    if (!other || other->address.detector_port || other->job->has_failed)
        return;
    other->job->has_failed = true;
    for (int i = 0; i < other->job->count; i++)
        kn_notice_add(other->job->members[i]->address.identity, KN_CAUSE_UNKNOWN);
}

void kn_notices_collect(void)
{
    const struct kn_detector_shared *shared = kn_detector_shared;
    enum kn_cause cause;
    for (int rank; kn_shared_failure_at(shared_seen, &rank, &cause); shared_seen++)
        keep(kn_identity_of(rank), cause);
    if (shared->has_aborted)
        note_abort();
    if (shared->has_finished)
        keep(kn_identity_of(0), KN_CAUSE_FINISHED);
    for (size_t i = 0; i < KN_LENGTH(shared->finished_jobs); i++)
        if (shared->finished_jobs[i])
            keep((struct kn_identity){.job = shared->finished_jobs[i]}, KN_CAUSE_FINISHED);
    for (struct kn_identity subject; failed_seen < kn_failed_count(); failed_seen++) {
        const int proc = kn_failed_at(failed_seen)->proc;
        if (kn_directory_identity(proc, &subject) && !kn_notices_is_over(subject))
            kn_notice_add(subject, KN_CAUSE_UNKNOWN);
        add_rest_of_job(proc);
    }
}

/* A rank of this node that others have declared may still write to shared memory. It ends when it
 * reads the node's list, and then the node's watch wakes this thread again. */
static bool try_to_declare(int proc, const struct kn_notice *notice)
{
    const bool is_local = proc < kn_job.size && kn_job_node_of(proc) == kn_job.node;
    if (is_local && !kn_life_has_ended(kn_job_local_rank_of(proc)))
        return false;
    if (kn_proc_has_failed(proc))
        return true;
    char text[160];
    snprintf(text, sizeof text, "rank %d%s %s", notice->subject.rank,
             proc < kn_job.size ? "" : " of another job", causes[notice->cause]);
    if (is_local)
        kn_node->has_deaths = true;
    kn_proc_declare_failed(proc, text);
    if (is_local)
        kn_wake_own_sleepers();
    return true;
}

void kn_notices_declare(void)
{
    for (int place = declared; place < kn_notice_count() && !has_aborted; place++) {
        const struct kn_notice notice = kn_notice_at(place);
        const int proc =
            notice.cause == KN_CAUSE_FINISHED ? -1 : kn_directory_needed_proc(notice.subject);
        if ((proc < 0 || try_to_declare(proc, &notice)) && place == declared)
            declared++;
    }
}

void kn_notices_declare_proc(int proc)
{
    struct kn_identity subject;
    if (kn_directory_identity(proc, &subject) && kn_notice_of_failure(subject))
        try_to_declare(proc, kn_notice_of_failure(subject));
}
