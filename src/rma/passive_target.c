/* Passive target synchronisation: locks and flushes. */
#include "core_api.h"
#include "rma/direct.h"
#include "rma/epoch.h"

static void remove_locked_target(struct kn_target *target)
{
    kn_epoch_remove_target(target);
    if (!target->win->in_epoch.first)
        target->win->epoch = KN_NO_EPOCH;
}

/* It waits for the lock, so that a program which takes locks in a fixed order cannot deadlock. */
int kn_win_lock(int lock_type, int rank, int assertion, struct kn_win *win)
{
    if (lock_type != MPI_LOCK_SHARED && lock_type != MPI_LOCK_EXCLUSIVE)
        return kn_fail(MPI_ERR_LOCKTYPE,
                       "lock_type is %d, but must be MPI_LOCK_SHARED or MPI_LOCK_EXCLUSIVE",
                       lock_type);
    KN_TRY(kn_check_assertion(assertion));
    if (rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    KN_TRY(kn_win_check_rank(win, "rank", rank));
    if (win->epoch != KN_EPOCH_LOCK)
        KN_TRY(kn_epoch_allow_access(win));
    struct kn_target *target = kn_win_target(win, rank);
    if (target->lock_state != KN_NOT_IN_EPOCH)
        return kn_win_check(win)
                   ?: kn_fail(MPI_ERR_RMA_SYNC, "rank %d is already locked by this process", rank);
    win->epoch = KN_EPOCH_LOCK;
    kn_epoch_add_target(target, assertion & MPI_MODE_NOCHECK   ? KN_IN_EPOCH_UNLOCKED
                                : lock_type == MPI_LOCK_SHARED ? KN_LOCKED_SHARED
                                                               : KN_LOCKED_EXCLUSIVE);
    if (kn_unlikely(target->has_failed))
        remove_locked_target(target);
    return kn_target_check(target);
}

static KN_COLD int fail_unlocked(struct kn_win *win, int rank)
{
    KN_TRY(kn_win_check_rank(win, "rank", rank));
    KN_TRY(kn_win_check(win));
    if (win->epoch == KN_EPOCH_LOCK)
        return kn_fail(MPI_ERR_RMA_SYNC, "rank %d is not locked by this process", rank);
    return kn_fail_in_epoch(win, "MPI_Win_lock was not called");
}

int kn_win_unlock(int rank, struct kn_win *win)
{
    if (rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    struct kn_target *target = kn_win_open_target(win, rank);
    if (!target || win->epoch != KN_EPOCH_LOCK)
        return fail_unlocked(win, rank);
    kn_target_set_open(target, false);
    int rc = kn_epoch_flush(target, KN_SYNC_FLUSH | kn_unlock_flag(target));
    remove_locked_target(target);
    if (rc == MPI_SUCCESS)
        kn_win_progress_sometimes(win);
    return rc;
}

/* A lock word needs a connection through the NIC, which is not worth making to every rank of the
 * node. So only memory whose address the program has is locked now. */
static KN_NOINLINE int lock_queried_targets(struct kn_win *win)
{
    struct kn_target *target;
    for (int i = 0; i < win->mappable_count; i++) {
        const int rank = win->mappable_ranks[i].rank;
        if (win->targets[rank] && win->targets[rank]->is_queried)
            KN_TRY(kn_epoch_open_target(win, rank, &target));
    }
    return kn_epoch_open_target(win, win->rank, &target) ?: kn_win_check(win);
}

/* Memory that loads and stores can reach is locked now. Any other is locked by its first operation,
 * so that ranks which are never used cost nothing. */
int kn_win_lock_all(int assertion, struct kn_win *win)
{
    KN_TRY(kn_check_assertion(assertion));
    KN_TRY(kn_epoch_allow_access(win));
    win->epoch = KN_EPOCH_LOCK_ALL;
    win->skips_locks = assertion & MPI_MODE_NOCHECK;
    if (win->skips_locks)
        return MPI_SUCCESS;
    if (kn_unlikely(win->lock_server))
        return lock_queried_targets(win);
    struct kn_target *target;
    for (int i = 0; i < win->mappable_count; i++)
        if (!win->mappable_ranks[i].is_private)
            KN_TRY(kn_epoch_open_target(win, win->mappable_ranks[i].rank, &target));
    return kn_epoch_open_target(win, win->rank, &target) ?: kn_win_check(win);
}

int kn_win_unlock_all(struct kn_win *win)
{
    if (win->epoch != KN_EPOCH_LOCK_ALL)
        return kn_fail_in_epoch(win, "MPI_Win_lock_all was not called");
    KN_TRY(kn_epoch_end(win, KN_SYNC_FLUSH));
    kn_win_progress_sometimes(win);
    return kn_epoch_report_refusal(win);
}

static KN_NOINLINE int flush_any_route(struct kn_win *win, int rank, unsigned flags)
{
    struct kn_target *target = kn_win_open_target(win, rank);
    bool is_unused = !target && win->epoch == KN_EPOCH_LOCK_ALL && rank >= 0 && rank < win->size;
    if (rank != MPI_PROC_NULL && !is_unused && (!target || win->epoch < KN_EPOCH_LOCK))
        return fail_unlocked(win, rank);
    KN_TRY(target ? kn_epoch_flush(target, flags) : kn_win_check(win));
    kn_win_progress_sometimes(win);
    return MPI_SUCCESS;
}

KN_HOT int kn_win_flush(int at_target, int rank, struct kn_win *win)
{
    const struct kn_target *target = kn_win_direct_target(win, rank, KN_FAST_COPIES);
    if (kn_unlikely(!target) || kn_unlikely(win->epoch < KN_EPOCH_LOCK))
        return flush_any_route(win, rank, at_target ? KN_SYNC_FLUSH : 0);
    if (at_target)
        kn_flush_direct_operations(win);
    kn_win_progress_sometimes(win);
    return MPI_SUCCESS;
}

int kn_win_flush_all(int at_target, struct kn_win *win)
{
    if (win->epoch < KN_EPOCH_LOCK)
        return kn_fail_in_epoch(win, "no rank is locked");
    KN_TRY(kn_epoch_flush_all(win, at_target ? KN_SYNC_FLUSH : 0));
    kn_win_progress_sometimes(win);
    return MPI_SUCCESS;
}

int kn_win_sync(struct kn_win *win)
{
    kn_win_progress_sometimes(win);
    kn_order_direct_accesses(win);
    return kn_win_check(win);
}
