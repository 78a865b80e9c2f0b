#include "runtime/job.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/fork.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/settings.h"
#include "base/standard_streams.h"
#include "base/thread.h"
#include "check/job.h"
#include "comm/comm.h"
#include "comm/memory_kinds.h"
#include "dynamic/dynamic.h"
#include "fault/fault.h"
#include "gpu/expiry.h"
#include "object/errhandler.h"
#include "object/front_end.h"
#include "p2p/endpoints.h"
#include "p2p/progress_thread.h"
#include "p2p/wait.h"
#include "runtime/final_barrier.h"
#include "runtime/line_buffering.h"
#include "tool/crash/crash.h"
#include "tool/explain/explain.h"
#include "tool/profile/profile.h"
#include "tool/stuck/monitor.h"
#include "tool/stuck/thread_level.h"
#include "transport/choice.h"
#include "transport/detector/detector.h"
#include "transport/peer.h"
#include "wireup/pmi/supervisor.h"
#include "wireup/wireup.h"

static enum { OUTSIDE, JOINING, JOINED, LEFT } stage;
static bool is_inactive, has_finalized;
/* How far exit() has come. Which of the two is first depends on when the handler was registered. */
static atomic_bool may_leave_at_exit, is_past_destructors;

static int join(void)
{
    int64_t start = kn_now();
    bool was_alone = kn_thread_count() == 1;
    kn_occupy_standard_streams();
    kn_detect_forks();
    KN_TRY(kn_wireup_start());
    kn_log_join_job((struct kn_log_hooks){kn_job.rank, kn_node_is_first_to_fail, kn_wireup_abort,
                                          kn_flush_flang_output, kn_crash_report_error});
    KN_TRY(kn_node_open());
    if (kn_job.rank == 0)
        kn_settings_warn_of_unknown_names();
    KN_TRY(kn_settings_check());
    kn_crash_start();
    KN_TRY(kn_errhandler_check_name("KOINE_INITIAL_ERRHANDLER",
                                    kn_setting_text(KOINE_INITIAL_ERRHANDLER)));
    KN_TRY(kn_profile_start(start));
    KN_TRY(kn_findings_configure(&kn_job.checked_kinds));
    kn_wait_setup();
    KN_TRY(kn_endpoints_start());
    kn_fault_start();
    KN_TRY(kn_dynamic_prepare());
    KN_TRY(kn_transports_open());
    kn_transports_attach(kn_endpoints);
    KN_TRY(kn_explain_publish());
    KN_TRY(kn_detector_prepare());
    KN_TRY(kn_wireup_exchange());
    KN_TRY(kn_detector_start());
    kn_check_start();
    kn_explain_print();
    kn_transports_warn();
    /* The program's other threads may have started more meanwhile, and those might yet send. */
    KN_TRY(kn_monitor_start(was_alone ? kn_thread_count() - 1 : 0));
    kn_progress_thread_start();
    return kn_dynamic_start();
}

static void describe_start(struct kn_info *info)
{
    kn_info_describe_process(info, 0, NULL);
    kn_info_put_number(info, "maxprocs", kn_job.size);
    kn_info_put(info, "mpi_initial_errhandler", kn_setting_text(KOINE_INITIAL_ERRHANDLER));
    kn_memory_kinds_report(info, NULL);
}

/* Shared memory outlasts the launcher's services; networks do not. */
static int check_late_return(void)
{
    for (const struct kn_transport **transport = kn_open_transports; *transport; transport++)
        if (*transport != &kn_transport_shm)
            return kn_fail(MPI_ERR_OTHER,
                           "MPI_Finalize has closed the %s transport for good; to use sessions "
                           "after it, begin one (which may end at once) before it",
                           (*transport)->name);
    return MPI_SUCCESS;
}

int kn_job_join(void)
{
    if (stage == LEFT)
        KN_TRY(check_late_return());
    if (stage == OUTSIDE) {
        stage = JOINING;
        if (kn_front_end.before_start)
            kn_front_end.before_start();
        if (kn_thread_with_enough_stack(join) != MPI_SUCCESS) {
            kn_settings_locate_fault();
            kn_fatal("MPI cannot start: %s", kn_fault());
        }
        describe_start(kn_info_env());
        stage = JOINED;
        kn_wake_threads();
    }
    KN_WAIT_UNTIL(stage != JOINING);
    if (is_inactive && stage == JOINED && !kn_is_forked_child)
        kn_supervisor_note_active();
    is_inactive = false;
    return MPI_SUCCESS;
}

bool kn_job_has_started(void)
{
    return stage > JOINING;
}

void kn_job_flush(void)
{
    /* libfabric tries for ever to reach a rank that has gone. */
    struct kn_departure_watch watch = kn_departure_watch(kn_setting_duration(KOINE_CONNECT_TIME));
    KN_FOR_EACH_ENDPOINT (endpoint) {
        KN_HOLD(endpoint);
        KN_WAIT_UNTIL(kn_transports_are_flushed(endpoint) || kn_departure_is_seen(&watch));
    }
}

enum { STAYS = 1, HAS_PROFILE = 2 };

int kn_job_leave(bool stays)
{
    kn_dynamic_finish_transfers();
    kn_job_flush();
    kn_transports_closing = true;
    uint8_t flags = (stays ? STAYS : 0) | (kn_observer ? HAS_PROFILE : 0);
    bool all_came = kn_final_barrier(&flags, is_inactive);
    if (all_came && flags & STAYS) {
        kn_job_flush();
        kn_transports_closing = false;
        has_finalized = true;
        kn_job_leave_at_exit();
        return MPI_SUCCESS;
    }
    if (all_came)
        kn_check_leave();
    if (all_came && flags & HAS_PROFILE) {
        kn_transports_closing = false;
        kn_profile_finish();
        kn_transports_closing = true;
        kn_final_barrier(&flags, false);
    } else if (kn_observer && kn_job.rank == 0) {
        kn_warn("there is no profile, since a rank has ended by _exit or exec");
    }
    kn_detector_stop();
    kn_dynamic_stop();
    if (!kn_checks(KN_FINDING_THREAD))
        kn_warn_if_other_thread_waits();
    kn_monitor_stop();
    kn_progress_thread_stop();
    kn_gpu_expire_all();
    /* Closing would wait for an answer from the rank that has gone. */
    if (all_came)
        kn_transports_close();
    stage = LEFT;
    return kn_wireup_finish();
}

static void leave_if_exiting(void)
{
    if (may_leave_at_exit && is_past_destructors && is_inactive && stage == JOINED &&
        !kn_is_forked_child)
        kn_job_leave(false);
}

static void leave_from_outside(void)
{
    kn_enter("exit");
    leave_if_exiting();
    kn_leave();
}

static void note_exit(int status, void *unused)
{
    /* After a failure the others may be waiting for this process, so it must not wait for them.
     * Once all have come through MPI_Finalize, though, they should finish their work. */
    may_leave_at_exit = status == 0 || has_finalized;
    if (may_leave_at_exit && is_past_destructors)
        leave_from_outside();
}

/* Exit handlers, and the destructors of all that links this library, have run by now. Any of them
 * may have begun or ended a session. The libraries that this one loaded come later. */
__attribute__((destructor)) static void note_destructors(void)
{
    is_past_destructors = true;
    if (may_leave_at_exit)
        leave_from_outside();
    kn_check_exit(is_inactive);
}

void kn_job_leave_at_exit(void)
{
    static bool is_registered;
    kn_supervisor_expect_inactive_ranks();
    if (!is_registered)
        is_registered = on_exit(note_exit, NULL) == 0;
}

void kn_job_become_inactive(void)
{
    is_inactive = true;
    if (stage == JOINED && !kn_is_forked_child)
        kn_supervisor_note_inactive(has_finalized);
    leave_if_exiting();
}
