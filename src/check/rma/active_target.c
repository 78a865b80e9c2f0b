/* Checking fences, and post, start, complete and wait. Where a rank has failed, the core's call
 * says so, and what the checker has not heard is not checked. */
#include "check/rma/contents.h"
#include "check/rma/target.h"
#include "checked_api.h"
#include "object/error_class.h"
#include "rma/epoch.h"
#include "rma/fault.h"
#include "rma/memory_tools.h"

static bool succeeds(int rc)
{
    if (rc != MPI_SUCCESS)
        kn_forget_fault();
    return rc == MPI_SUCCESS;
}

static void check_fence_assertions(const struct kn_opening *own, const struct kn_opening *other)
{
    const int missing = other->assertion & ~own->assertion;
    if (missing & (MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED))
        kn_finding(KN_FINDING_EPOCH, other->side, own->side,
                   "rank %d gives MPI_Win_fence %s and rank %d does not; all must, or none",
                   other->side.rank,
                   missing & MPI_MODE_NOPRECEDE ? "MPI_MODE_NOPRECEDE" : "MPI_MODE_NOSUCCEED",
                   own->side.rank);
}

int kn_checked_win_fence(struct kn_checked_call *call, __typeof__(kn_win_fence) *core,
                         int assertion, struct kn_win *win)
{
    KN_TRY(kn_check_assertion(assertion));
    KN_TRY(kn_epoch_allow_collective(win));
    kn_win_tell_tools(win, false);
    struct kn_checked_win *checked = win->checked;
    const struct kn_opening fence = kn_opening_of(checked, call, assertion, KN_ACCESS_EXPOSURE);
    if (assertion & MPI_MODE_NOPRECEDE && checked->first_operation.call)
        kn_finding(KN_FINDING_EPOCH, checked->first_operation, call->side,
                   "MPI_MODE_NOPRECEDE of MPI_Win_fence is false: it completes %s",
                   checked->first_operation.call);
    struct kn_heard heard = {0};
    struct kn_opening other = fence;
    const bool has_heard =
        checked->is_whole && succeeds(kn_window_exchange(checked, &fence, &other, &heard));
    check_fence_assertions(&fence, &other);
    kn_review_active(checked, &checked->fence, &heard);
    kn_review_passive(checked, &heard);
    KN_LIST_FOR_EACH (link, &checked->used_logs)
        kn_log_end_buffers(KN_CONTAINER(link, struct kn_target_log, used));
    kn_logs_clear(checked);
    checked->fence = fence;
    checked->is_after_fence = true;
    checked->first_operation = KN_NO_SIDE;

    int rc = core(assertion, win);
    if (has_heard) {
        if (rc == MPI_SUCCESS)
            kn_contents_check_puts(checked, &heard, call->side);
        else
            rc = kn_error_capture(rc);
        kn_contents_check_no_store(checked, &fence, &heard.active);
        kn_contents_settle(checked, &heard);
        kn_contents_remember(checked, call->side);
        /* The next epoch's operations must wait until every rank has looked at its part. */
        succeeds(kn_barrier(checked->comm, KN_BLOCKING_FORM));
    }
    kn_heard_clear(&heard);
    return rc;
}

static int rank_of(const struct kn_win *win, const struct kn_group *group, int member)
{
    return kn_group_find(win->comm->group, kn_procs_at(&group->procs, member));
}

/* The checker's notice of a post takes the place of the core's, and is sent whatever is asserted.
 */
static int without_notice(const struct kn_checked_win *checked, int assertion)
{
    return checked->is_whole ? assertion | MPI_MODE_NOCHECK : assertion;
}

int kn_checked_win_post(struct kn_checked_call *call, __typeof__(kn_win_post) *core,
                        struct kn_group *group, int assertion, struct kn_win *win)
{
    KN_TRY(kn_check_assertion(assertion));
    struct kn_checked_win *checked = win->checked;
    KN_TRY(core(group, without_notice(checked, assertion), win));
    kn_win_tell_tools(win, false);
    checked->post = kn_opening_of(checked, call, assertion, KN_ACCESS_EXPOSURE);
    kn_access_close(&checked->post.period, kn_moment_now(checked));
    kn_contents_check_no_store(checked, &checked->post, &(struct kn_accesses){0});
    kn_contents_forget(checked);
    for (int member = 0; checked->is_whole && member < group->procs.size; member++)
        kn_window_tell(checked, rank_of(win, group, member), KN_TAG_POSTED, &checked->post, NULL);
    return MPI_SUCCESS;
}

static bool began_first(const struct kn_access *a, const struct kn_access *b)
{
    return a->periods[KN_CLOCK_COLLECTIVES].from <= b->periods[KN_CLOCK_COLLECTIVES].until ||
           (a->time_id == b->time_id &&
            a->periods[KN_CLOCK_TIME].from <= b->periods[KN_CLOCK_TIME].until);
}

static void check_match(const struct kn_opening *start, const struct kn_opening *post)
{
    const bool start_asserts = start->assertion & MPI_MODE_NOCHECK;
    if ((start->assertion ^ post->assertion) & MPI_MODE_NOCHECK)
        kn_finding(KN_FINDING_EPOCH, post->side, start->side,
                   "%s asserts MPI_MODE_NOCHECK and the matching %s does not; both must, or none",
                   (start_asserts ? start : post)->side.call,
                   (start_asserts ? post : start)->side.call);
    else if (start_asserts && began_first(&start->period, &post->period))
        kn_finding(KN_FINDING_EPOCH, post->side, start->side,
                   "MPI_MODE_NOCHECK is false: MPI_Win_start was called before the matching "
                   "MPI_Win_post had returned");
}

int kn_checked_win_start(struct kn_checked_call *call, __typeof__(kn_win_start) *core,
                         struct kn_group *group, int assertion, struct kn_win *win)
{
    KN_TRY(kn_check_assertion(assertion));
    struct kn_checked_win *checked = win->checked;
    const struct kn_opening start = kn_opening_of(checked, call, assertion, KN_ACCESS_EXPOSURE);
    KN_TRY(core(group, without_notice(checked, assertion), win));
    checked->access = start;
    checked->is_after_fence = false;
    kn_contents_forget(checked);
    for (int member = 0; checked->is_whole && member < group->procs.size; member++) {
        struct kn_opening post;
        const int rc = kn_window_hear(checked, rank_of(win, group, member), KN_TAG_POSTED, &post,
                                      &(struct kn_heard){0});
        if (rc != MPI_SUCCESS)
            return kn_win_note_error(win, rc);
        check_match(&start, &post);
    }
    return MPI_SUCCESS;
}

int kn_checked_win_complete(struct kn_checked_call *call, __typeof__(kn_win_complete) *core,
                            struct kn_win *win)
{
    if (win->epoch != KN_EPOCH_START)
        return core(win);
    struct kn_checked_win *checked = win->checked;
    kn_contents_forget(checked);
    KN_LIST_FOR_EACH (link, &win->in_epoch) {
        struct kn_target_log *log =
            kn_log_use(checked, KN_CONTAINER(link, struct kn_target, in_epoch)->rank);
        kn_log_end_buffers(log);
        if (checked->is_whole)
            kn_window_tell(checked, log->rank, KN_TAG_COMPLETED, &checked->access, log);
        kn_log_leave_epoch(log);
    }
    return core(win);
}

static void end_exposure(const struct kn_checked_call *call, struct kn_win *win)
{
    struct kn_checked_win *checked = win->checked;
    struct kn_heard heard = {0};
    struct kn_opening start;
    for (int member = 0; member < win->posted_group->procs.size; member++)
        succeeds(kn_window_hear(checked, rank_of(win, win->posted_group, member), KN_TAG_COMPLETED,
                                &start, &heard));
    kn_review_active(checked, &checked->post, &heard);
    kn_contents_check_puts(checked, &heard, call->side);
    kn_contents_remember(checked, call->side);
    kn_heard_clear(&heard);
}

/* An error may come with the end of the epoch, or without. To a lock, the epoch ended with the
 * beginning of this call. */
static int after_waiting(const struct kn_checked_call *call, struct kn_win *win,
                         struct kn_moment called, int rc)
{
    struct kn_checked_win *checked = win->checked;
    if (win->is_posted || !checked->is_whole)
        return rc;
    if (rc != MPI_SUCCESS)
        rc = kn_error_capture(rc);
    end_exposure(call, win);
    kn_log_keep(kn_log_of(checked, win->rank), checked->post.period, called);
    return rc;
}

int kn_checked_win_wait(struct kn_checked_call *call, __typeof__(kn_win_wait) *core,
                        struct kn_win *win)
{
    const struct kn_moment now = kn_moment_now(win->checked);
    return win->is_posted ? after_waiting(call, win, now, core(win)) : core(win);
}

int kn_checked_win_test(struct kn_checked_call *call, __typeof__(kn_win_test) *core,
                        struct kn_win *win, int *flag)
{
    const struct kn_moment now = kn_moment_now(win->checked);
    return win->is_posted ? after_waiting(call, win, now, core(win, flag)) : core(win, flag);
}
