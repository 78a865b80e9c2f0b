/* MPI_Init and MPI_Finalize, and how they go together with sessions. */
#include <pthread.h>

#include "base/error.h"
#include "base/fork.h"
#include "base/lock.h"
#include "base/log.h"
#include "check/job.h"
#include "check/threads.h"
#include "comm/comm.h"
#include "core_api.h"
#include "fault/abort.h"
#include "object/info.h"
#include "p2p/endpoints.h"
#include "runtime/job.h"
#include "runtime/runtime.h"
#include "tool/stuck/thread_level.h"
#include "wireup/wireup.h"

/* Queries read the atomic ones with no lock. */
static _Atomic enum { NOT_STARTED, RUNNING, FINISHED } world;
static atomic_int open_sessions;
static bool has_had_sessions, expects_threads;
/* Without MPI_Init, these hold for the sessions. */
static atomic_int thread_level = MPI_THREAD_MULTIPLE;
static _Atomic pthread_t main_thread;

static int fail_outside_world(void)
{
    return kn_fail(MPI_ERR_OTHER, "called %s",
                   world == NOT_STARTED ? "before MPI_Init" : "after MPI_Finalize");
}

int kn_check_running(void)
{
    return kn_likely(world == RUNNING) || open_sessions ? MPI_SUCCESS : fail_outside_world();
}

const char *kn_thread_level_name(int level)
{
    switch (level) {
    case MPI_THREAD_SINGLE:
        return "MPI_THREAD_SINGLE";
    case MPI_THREAD_FUNNELED:
        return "MPI_THREAD_FUNNELED";
    case MPI_THREAD_SERIALIZED:
        return "MPI_THREAD_SERIALIZED";
    case MPI_THREAD_MULTIPLE:
        return "MPI_THREAD_MULTIPLE";
    default:
        return NULL;
    }
}

void kn_runtime_expect_threads(void)
{
    expects_threads = true;
    kn_threaded = true;
}

int kn_runtime_retain(void)
{
    KN_TRY(kn_job_join());
    kn_job_leave_at_exit();
    if (!has_had_sessions && world == NOT_STARTED)
        main_thread = pthread_self();
    /* Whatever each session asks for, two of them may be in the hands of two threads. */
    kn_runtime_expect_threads();
    has_had_sessions = true;
    open_sessions++;
    return MPI_SUCCESS;
}

void kn_runtime_release(void)
{
    if (!kn_is_forked_child)
        kn_job_flush();
    if (--open_sessions == 0 && world != RUNNING)
        kn_job_become_inactive();
}

int kn_init_thread(int *argc, char ***argv, int required, int *provided)
{
    if (world != NOT_STARTED)
        return kn_fail(MPI_ERR_OTHER, "MPI can be initialized only once");
    if (!kn_thread_level_name(required))
        return kn_fail(MPI_ERR_ARG, "required is %d, which is no MPI_THREAD_ level", required);
    KN_TRY(kn_job_join());
    kn_threaded = required == MPI_THREAD_MULTIPLE || expects_threads;
    if (!kn_threaded) {
        kn_thread_level_watch(kn_thread_level_name(required));
        kn_check_threads_start(required);
    }
    kn_comms_start();
    kn_info_put(kn_info_env(), "thread_level", kn_thread_level_name(required));
    main_thread = pthread_self();
    thread_level = required;
    *provided = required;
    world = RUNNING;
    return MPI_SUCCESS;
}

int kn_init(int *argc, char ***argv)
{
    int provided;
    return kn_init_thread(argc, argv, MPI_THREAD_SINGLE, &provided);
}

int kn_finalize(void)
{
    if (world != RUNNING)
        return fail_outside_world();
    /* A forked child runs the parent's exit handlers, but must not end the parent's part in the
     * job. */
    if (kn_is_forked_child) {
        world = FINISHED;
        return MPI_SUCCESS;
    }
    KN_TRY(kn_comms_delete_attributes());
    static bool has_begun;
    if (has_begun)
        return kn_fail(MPI_ERR_OTHER, "another thread has called MPI_Finalize already");
    has_begun = true;
    kn_check_finalize(open_sessions);
    int rc = kn_job_leave(has_had_sessions);
    kn_comms_stop();
    world = FINISHED;
    if (!open_sessions)
        kn_job_become_inactive();
    return rc;
}

int kn_abort(struct kn_comm *comm, int errorcode)
{
    /* An exit status has 8 bits, and a failure must not turn into 0. */
    int status = errorcode & 0xff ? errorcode & 0xff : errorcode != 0;
    if (kn_job.tolerates_failures && comm && !kn_is_forked_child)
        kn_abort_members(comm, status, errorcode);
    kn_fatal_in_call(status, "MPI_Abort was called with error code %d", errorcode);
}

int kn_initialized(int *flag)
{
    *flag = world != NOT_STARTED;
    return MPI_SUCCESS;
}

int kn_finalized(int *flag)
{
    *flag = world == FINISHED;
    return MPI_SUCCESS;
}

int kn_query_thread(int *provided)
{
    *provided = thread_level;
    return MPI_SUCCESS;
}

int kn_is_thread_main(int *flag)
{
    *flag = pthread_equal(pthread_self(), main_thread) != 0;
    return MPI_SUCCESS;
}
