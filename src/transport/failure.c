#include "transport/failure.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/thread_sanitizer.h"
#include "endpoint/task.h"
#include "transport/detector/detector.h"
#include "transport/foreign.h"
#include "transport/peer.h"
#include "wireup/failed.h"
#include "wireup/pmi/supervisor.h"
#include "wireup/stream.h"

struct deferred_abort {
    int64_t time;
    bool is_known_to_launcher;
    char text[];
};

/* For the first failure that is not tolerated. It never changes once it is set. */
static _Atomic(struct deferred_abort *) deferred_abort;

static void abort_later(const char *text, bool is_known_to_launcher)
{
    struct deferred_abort *own = kn_allocate(1, sizeof *own + strlen(text) + 1), *none = NULL;
    /* A peer that has finalized looks dead. If that is all, this process is about to finish too. */
    own->time = kn_running_time() + (kn_transports_closing ? 10 : 1) * KN_SECOND;
    own->is_known_to_launcher = is_known_to_launcher;
    memcpy(own->text, text, strlen(text) + 1);
    /* Pairs with the acquire load in kn_failure_check(). */
    if (!atomic_compare_exchange_strong_explicit(&deferred_abort, &none, own, memory_order_release,
                                                 memory_order_relaxed))
        free(own);
}

/* Far longer than the ranks of a collective lie apart as a rule. */
#define OLD_AGE (50 * KN_MILLISECOND)

static atomic_int old_failures;

/* By endpoint. */
static struct catching_up {
    struct kn_task task;
    atomic_bool is_posted;
    int failures_seen;
} catching_up[KN_MOST_ENDPOINTS];

static bool catch_up(struct kn_task *task)
{
    struct catching_up *own = KN_CONTAINER(task, struct catching_up, task);
    own->is_posted = false;
    while (own->failures_seen < kn_failed_count()) {
        const struct kn_failed_proc *failed = kn_failed_at(own->failures_seen++);
        kn_transports_fence(failed->proc, failed->text);
        struct kn_peer *peer = kn_peer_find_failed(failed->proc);
        if (peer->failure)
            peer->drops_messages = false;
        else
            peer->transport->fail(peer, failed->text);
    }
    kn_comms_note_failures(kn_held_endpoint());
    return true;
}

void kn_failures_notify(struct kn_endpoint *endpoint)
{
    struct catching_up *own = &catching_up[kn_endpoint_index(endpoint)];
    if (atomic_exchange(&own->is_posted, true))
        return;
    own->task.run = catch_up;
    kn_task_post(endpoint, &own->task);
}

static void notify_all(void)
{
    KN_FOR_EACH_ENDPOINT (endpoint)
        kn_failures_notify(endpoint);
}

void kn_proc_declare_failed(int proc, const char *text)
{
    /* The others no longer listen to this process. */
    if (proc == kn_job.rank) {
        kn_warn("ending, since the job counts this rank as failed: %s", text);
        kn_exit_at_once(1);
    }
    if (!kn_failed_add(proc, text))
        return;
    notify_all();
    kn_detector_wake();
}

int64_t kn_failures_tick(int64_t now)
{
    const int count = kn_failed_count();
    int old = old_failures;
    while (old < count && now - kn_failed_at(old)->time >= OLD_AGE)
        old++;
    if (atomic_exchange(&old_failures, old) != old)
        notify_all();
    return old < count ? kn_failed_at(old)->time + OLD_AGE : KN_NEVER;
}

int kn_old_failure_count(void)
{
    return old_failures;
}

/* Such a process may end at any time, as a client does that has given up. A failed one is
 * met on every endpoint, and only endpoint 0 may ask whether it is needed. */
static bool is_unneeded(int proc)
{
    return proc >= kn_job.size && !kn_proc_has_failed(proc) && !kn_proc_is_needed(proc);
}

bool kn_failure_is_tolerated(int proc, enum kn_failure_kind kind)
{
    if (kn_job.tolerates_failures || is_unneeded(proc))
        return true;
    return proc < kn_job.size && kind <= KN_FAILURE_MAY_HAVE_EXITED &&
           kn_supervisor_knows_rank_is_inactive(proc);
}

static void go_on_without(struct kn_peer *peer, const struct kn_failure *failure)
{
    peer->failure = kn_copy_string(failure->text);
    peer->drops_messages = is_unneeded(peer->proc);
    peer->endpoint->has_failed_peers = true;
    kn_endpoint_note_fault(peer->endpoint);
    kn_fail_operations(peer, failure->unfinished);
}

bool kn_peer_failed(const struct kn_failure *failure)
{
    if (kn_failure_is_tolerated(failure->proc, failure->kind)) {
        if (kn_job.tolerates_failures && !is_unneeded(failure->proc)) {
            /* It may be this process that is cut off, or that the other has declared. */
            if (!kn_proc_has_failed(failure->proc) &&
                kn_detector_suspect(failure->proc, failure->text))
                return false;
            kn_proc_declare_failed(failure->proc, failure->text);
        }
        if (failure->peer && !failure->peer->failure)
            go_on_without(failure->peer, failure);
        return true;
    }
    if (failure->kind == KN_FAILURE_CONFIRMED)
        kn_fatal("%s", failure->text);
    abort_later(failure->text, failure->kind == KN_FAILURE_EXITED && kn_job.is_supervised &&
                                   failure->proc < kn_job.size);
    return false;
}

void kn_peer_forget_failure(struct kn_peer *peer)
{
    free(peer->failure);
    peer->failure = NULL;
}

void kn_transport_failed(const char *format, ...)
{
    struct kn_reason why;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why.text, sizeof why.text, format, arguments);
    va_end(arguments);
    abort_later(why.text, false);
}

int64_t kn_failure_check(int64_t now)
{
    const struct deferred_abort *due = atomic_load_explicit(&deferred_abort, memory_order_acquire);
    /* Outside MPI this rank may be writing a checkpoint, and mpiexec decides how long it has. */
    if (!due || (due->is_known_to_launcher && kn_is_progress_thread()))
        return KN_NEVER;
    if (now >= due->time)
        kn_fatal("%s", due->text);
    return due->time;
}
