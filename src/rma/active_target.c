/* Active target synchronisation: fences, and post, start, complete and wait. */
#include "core_api.h"
#include "fault/clone.h"
#include "object/error_class.h"
#include "p2p/failure.h"
#include "p2p/p2p.h"
#include "rma/direct.h"
#include "rma/epoch.h"
#include "rma/fault.h"

/* No assertion saves the barrier: an operation may not reach a rank before that rank's fence. */
int kn_win_fence(int assertion, struct kn_win *win)
{
    KN_TRY(kn_check_assertion(assertion));
    KN_TRY(kn_epoch_allow_collective(win));
    /* An error waits until after the barrier, in which the other ranks expect this one. But in a
     * failed window they must not take this rank's operations for complete. */
    int error = kn_epoch_end(win, KN_SYNC_FLUSH);
    if (kn_unlikely(error)) {
        KN_TRY(kn_win_check(win));
        error = kn_error_capture(error);
    }
    kn_order_direct_accesses(win);
    const int rc = kn_barrier(win->comm, KN_BLOCKING_FORM);
    if (kn_unlikely(rc))
        return kn_win_note_error(win, rc);
    win->epoch = assertion & MPI_MODE_NOSUCCEED ? KN_NO_EPOCH : KN_EPOCH_FENCE;
    kn_win_update_listening(win);
    return error ?: kn_epoch_report_refusal(win);
}

static int check_group(const struct kn_win *win, const struct kn_group *group)
{
    int outsider = kn_group_first_rank(group, false, win->comm->group);
    if (outsider != MPI_UNDEFINED)
        return kn_fail(MPI_ERR_GROUP, "rank %d of group is not in the window's group", outsider);
    return MPI_SUCCESS;
}

/* To or from a member of the group: the empty message that says "posted". */
static struct kn_envelope notice_for(struct kn_win *win, const struct kn_group *group, int member)
{
    int rank = kn_group_find(win->comm->group, kn_procs_at(&group->procs, member));
    return kn_clone_envelope(win->comm, rank, 0);
}

static const struct kn_data nothing;

int kn_win_post(struct kn_group *group, int assertion, struct kn_win *win)
{
    KN_TRY(kn_check_assertion(assertion));
    KN_TRY(check_group(win, group));
    KN_TRY(kn_win_check(win));
    if (win->is_posted)
        return kn_fail(MPI_ERR_RMA_SYNC, "the window is already posted; call MPI_Win_wait first");
    win->is_posted = true;
    kn_win_update_listening(win);
    win->completions_due = group->procs.size;
    if (win->posted_group != group) {
        kn_release(win->posted_group);
        win->posted_group = kn_retain(group);
    }
    kn_order_direct_accesses(win);
    for (int member = 0; member < group->procs.size && !(assertion & MPI_MODE_NOCHECK); member++) {
        struct kn_envelope origin = notice_for(win, group, member);
        if (!kn_try_transmit(&origin, &nothing))
            kn_request_then(kn_post_send(&origin, &nothing, KN_SEND_STANDARD), NULL, NULL);
    }
    return MPI_SUCCESS;
}

/* It waits for the posts, because loads and stores may follow it as well as operations. */
int kn_win_start(struct kn_group *group, int assertion, struct kn_win *win)
{
    KN_TRY(kn_check_assertion(assertion));
    KN_TRY(check_group(win, group));
    KN_TRY(kn_epoch_allow_access(win));
    win->epoch = KN_EPOCH_START;
    kn_win_update_listening(win);
    for (int member = 0; member < group->procs.size; member++) {
        struct kn_envelope target = notice_for(win, group, member);
        const int rc =
            assertion & MPI_MODE_NOCHECK ? MPI_SUCCESS : kn_receive(&target, &nothing, NULL);
        if (kn_unlikely(rc))
            return kn_win_note_error(win, rc);
        kn_epoch_add_target(kn_win_target(win, target.rank), KN_IN_EPOCH_UNLOCKED);
    }
    return kn_win_check(win);
}

int kn_win_complete(struct kn_win *win)
{
    if (win->epoch != KN_EPOCH_START)
        return kn_fail_in_epoch(win, "MPI_Win_start was not called");
    /* This call must report memory that is not attached. A failed GPU is reported at the target. */
    KN_TRY(kn_epoch_end(win, KN_SYNC_COMPLETE |
                                 (win->flavor == MPI_WIN_FLAVOR_DYNAMIC ? KN_SYNC_FLUSH : 0)));
    return kn_epoch_report_refusal(win);
}

static int check_posted(struct kn_win *win)
{
    if (win->is_posted)
        return MPI_SUCCESS;
    KN_TRY(kn_win_check(win));
    return kn_fail(MPI_ERR_RMA_SYNC, "MPI_Win_post was not called");
}

static KN_COLD int check_origins(struct kn_win *win)
{
    for (int member = 0; member < win->posted_group->procs.size; member++) {
        const struct kn_envelope origin = notice_for(win, win->posted_group, member);
        const struct kn_peer *failed = kn_failed_peer_of(&origin);
        if (failed)
            return kn_fail_for_peer(failed);
    }
    return MPI_SUCCESS;
}

/* True once every origin has completed, or with an error in `rc` once one has failed. Completions
 * do not say whose they are, so the epoch then stays open, or late ones would count for the next.
 */
static bool end_exposure(struct kn_win *win, int *rc)
{
    if (win->completions < win->completions_due) {
        if (kn_unlikely(win->has_failed))
            *rc = kn_fail_for_clone(win->comm);
        else if (kn_unlikely(win->endpoint->has_failed_peers))
            *rc = check_origins(win);
        return *rc != MPI_SUCCESS;
    }
    win->completions -= win->completions_due;
    win->is_posted = false;
    kn_win_update_listening(win);
    kn_order_direct_accesses(win);
    return true;
}

static int report_own_failure(struct kn_win *win)
{
    return win->refusal == MPI_ERR_RMA_RANGE ? MPI_SUCCESS : kn_epoch_report_refusal(win);
}

int kn_win_wait(struct kn_win *win)
{
    KN_TRY(check_posted(win));
    int rc = MPI_SUCCESS;
    KN_WAIT_UNTIL(end_exposure(win, &rc));
    return rc ? kn_win_note_error(win, rc) : report_own_failure(win);
}

int kn_win_test(struct kn_win *win, int *flag)
{
    KN_TRY(check_posted(win));
    if (win->completions < win->completions_due)
        kn_progress_or_yield();
    int rc = MPI_SUCCESS;
    *flag = end_exposure(win, &rc) && rc == MPI_SUCCESS;
    if (kn_unlikely(rc))
        return kn_win_note_error(win, rc);
    return *flag ? report_own_failure(win) : MPI_SUCCESS;
}
