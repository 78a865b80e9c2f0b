/* Checking locks and flushes. An epoch counts from after the core has begun it until before the
 * core ends it, so two that a lock keeps apart never overlap. */
#include "check/rma/contents.h"
#include "checked_api.h"
#include "rma/memory_tools.h"

static enum kn_access_kind kind_of(int lock_type, int assertion)
{
    if (lock_type == MPI_LOCK_SHARED)
        return assertion & MPI_MODE_NOCHECK ? KN_ACCESS_UNCHECKED_SHARED_LOCK
                                            : KN_ACCESS_SHARED_LOCK;
    return assertion & MPI_MODE_NOCHECK ? KN_ACCESS_UNCHECKED_EXCLUSIVE_LOCK
                                        : KN_ACCESS_EXCLUSIVE_LOCK;
}

static struct kn_access open_epoch(struct kn_checked_win *checked,
                                   const struct kn_checked_call *call, int lock_type, int assertion)
{
    kn_contents_forget(checked);
    kn_win_tell_tools(checked->win, false);
    checked->is_after_fence = false;
    checked->access = kn_opening_of(checked, call, assertion, kind_of(lock_type, assertion));
    return checked->access.period;
}

int kn_checked_win_lock(struct kn_checked_call *call, __typeof__(kn_win_lock) *core, int lock_type,
                        int rank, int assertion, struct kn_win *win)
{
    KN_TRY(core(lock_type, rank, assertion, win));
    struct kn_checked_win *checked = win->checked;
    if (rank != MPI_PROC_NULL)
        kn_log_use(checked, rank)->lock = open_epoch(checked, call, lock_type, assertion);
    return MPI_SUCCESS;
}

int kn_checked_win_lock_all(struct kn_checked_call *call, __typeof__(kn_win_lock_all) *core,
                            int assertion, struct kn_win *win)
{
    KN_TRY(core(assertion, win));
    struct kn_checked_win *checked = win->checked;
    open_epoch(checked, call, MPI_LOCK_SHARED, assertion);
    /* Of the other ranks, only those that an operation reaches are told of the lock. */
    kn_log_use(checked, win->rank);
    return MPI_SUCCESS;
}

static void unlock(struct kn_target_log *log, struct kn_access lock)
{
    kn_log_flush(log, true);
    kn_log_keep(log, lock, kn_moment_now(log->checked));
    kn_log_leave_epoch(log);
}

int kn_checked_win_unlock(struct kn_checked_call *call, __typeof__(kn_win_unlock) *core, int rank,
                          struct kn_win *win)
{
    struct kn_target_log *log = kn_used_log(win->checked, rank);
    if (log && win->epoch == KN_EPOCH_LOCK)
        unlock(log, log->lock);
    kn_contents_forget(win->checked);
    return core(rank, win);
}

int kn_checked_win_unlock_all(struct kn_checked_call *call, __typeof__(kn_win_unlock_all) *core,
                              struct kn_win *win)
{
    struct kn_checked_win *checked = win->checked;
    if (win->epoch == KN_EPOCH_LOCK_ALL)
        KN_LIST_FOR_EACH (link, &checked->used_logs)
            unlock(KN_CONTAINER(link, struct kn_target_log, used), checked->access.period);
    kn_contents_forget(checked);
    return core(win);
}

int kn_checked_win_flush(struct kn_checked_call *call, __typeof__(kn_win_flush) *core,
                         int at_target, int rank, struct kn_win *win)
{
    struct kn_target_log *log = kn_used_log(win->checked, rank);
    if (log)
        kn_log_flush(log, at_target);
    kn_contents_forget(win->checked);
    return core(at_target, rank, win);
}

int kn_checked_win_flush_all(struct kn_checked_call *call, __typeof__(kn_win_flush_all) *core,
                             int at_target, struct kn_win *win)
{
    KN_LIST_FOR_EACH (link, &win->checked->used_logs)
        kn_log_flush(KN_CONTAINER(link, struct kn_target_log, used), at_target);
    kn_contents_forget(win->checked);
    return core(at_target, win);
}

int kn_checked_win_sync(struct kn_checked_call *call, __typeof__(kn_win_sync) *core,
                        struct kn_win *win)
{
    kn_contents_forget(win->checked);
    kn_win_tell_tools(win, false);
    return core(win);
}
