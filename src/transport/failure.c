#include "transport/failure.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "endpoint/task.h"
#include "transport/foreign.h"
#include "transport/transport.h"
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

bool kn_failure_is_tolerated(int proc, enum kn_failure_kind kind)
{
    if (proc >= kn_job.size)
        return !kn_proc_is_needed(proc);
    return kind <= KN_FAILURE_MAY_HAVE_EXITED && kn_supervisor_knows_rank_is_inactive(proc);
}

static void go_on_without(struct kn_peer *peer, const struct kn_failure *failure)
{
    peer->failure = kn_copy_string(failure->text);
    /* A process that is not needed may end at any time, as a client does that has given up. */
    peer->drops_messages = peer->proc >= kn_job.size;
    peer->endpoint->has_failed_peers = true;
    kn_fail_operations(peer, failure->unfinished);
}

bool kn_peer_failed(const struct kn_failure *failure)
{
    if (kn_failure_is_tolerated(failure->proc, failure->kind)) {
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
