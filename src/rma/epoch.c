#include "rma/epoch.h"

#include "base/memory.h"
#include "rma/direct.h"

int kn_win_calls_left;

/* Every call polls while an origin may be waiting for an answer, and else few do. */
KN_NOINLINE void kn_win_move(void)
{
    enum { CALLS_PER_YIELD = 128 };
    static unsigned calls;
    kn_win_calls_left = kn_windows_taking_messages ? 0 : CALLS_PER_YIELD;
    if (kn_win_calls_left || ++calls % CALLS_PER_YIELD == 0)
        kn_progress_or_yield();
    else
        kn_progress();
}

int kn_check_assertion(int assertion)
{
    if (assertion & ~(MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE |
                      MPI_MODE_NOSUCCEED))
        return kn_fail(MPI_ERR_ASSERT,
                       "assert is %d, which is no sum of assertions such as MPI_MODE_NOCHECK",
                       assertion);
    return MPI_SUCCESS;
}

int kn_fail_in_epoch(const struct kn_win *win, const char *complaint)
{
    static const char *const states[] = {
        [KN_NO_EPOCH] = "no access epoch is open",
        [KN_EPOCH_FENCE] = "the window is in an epoch of MPI_Win_fence",
        [KN_EPOCH_START] = "the window is in an epoch of MPI_Win_start",
        [KN_EPOCH_LOCK] = "the window is in an epoch of MPI_Win_lock",
        [KN_EPOCH_LOCK_ALL] = "the window is in an epoch of MPI_Win_lock_all",
    };
    return kn_fail(MPI_ERR_RMA_SYNC, "%s: %s", complaint, states[win->epoch]);
}

int kn_epoch_allow_access(const struct kn_win *win)
{
    if (win->epoch == KN_NO_EPOCH || (win->epoch == KN_EPOCH_FENCE && !win->held.first))
        return MPI_SUCCESS;
    return kn_fail_in_epoch(win, "the last epoch has not ended");
}

int kn_epoch_allow_collective(const struct kn_win *win)
{
    if (win->is_posted)
        return kn_fail(MPI_ERR_RMA_SYNC, "MPI_Win_post has not been followed by MPI_Win_wait");
    return win->epoch == KN_EPOCH_FENCE ? MPI_SUCCESS : kn_epoch_allow_access(win);
}

void kn_epoch_hold(struct kn_target *target, enum kn_hold hold)
{
    target->hold = hold;
    kn_list_append(&target->win->held, &target->held);
    if (hold != KN_HELD_WITHOUT_LOCK) {
        target->route->lock(target, hold == KN_HELD_EXCLUSIVE);
        kn_wake_threads();
    }
    target->is_open = true;
}

void kn_epoch_drop(struct kn_target *target)
{
    target->is_open = false;
    target->hold = KN_NOT_HELD;
    kn_list_remove(&target->win->held, &target->held);
}

int kn_epoch_admit(struct kn_win *win, int rank, struct kn_target **out)
{
    KN_TRY(kn_win_check_rank(win, "target_rank", rank));
    if (win->epoch == KN_NO_EPOCH)
        return kn_fail(MPI_ERR_RMA_SYNC, "no access epoch is open; call MPI_Win_fence, "
                                         "MPI_Win_start, MPI_Win_lock or MPI_Win_lock_all first");
    if (win->epoch == KN_EPOCH_START || win->epoch == KN_EPOCH_LOCK)
        return kn_fail(MPI_ERR_RMA_SYNC, "target_rank is %d, which is not %s", rank,
                       win->epoch == KN_EPOCH_LOCK ? "locked" : "in the group of MPI_Win_start");
    struct kn_target *target = *out = kn_win_target(win, rank);
    if (target->hold == KN_NOT_HELD) {
        bool locks = win->epoch == KN_EPOCH_LOCK_ALL && !win->skips_locks;
        kn_epoch_hold(target, locks ? KN_HELD_SHARED : KN_HELD_WITHOUT_LOCK);
    }
    /* Another thread may be waiting for the lock. */
    KN_WAIT_UNTIL(target->is_open);
    return MPI_SUCCESS;
}

int kn_epoch_report_refusal(struct kn_win *win)
{
    if (kn_likely(!win->refusal.is_pending))
        return MPI_SUCCESS;
    win->refusal.is_pending = false;
    return kn_fail_unattached(win->refusal.rank, win->refusal.address);
}

static void await(struct kn_target *target, unsigned sequel)
{
    if (target->route->await)
        target->route->await(target, sequel & KN_CONFIRM);
}

int kn_epoch_flush(struct kn_target *target, unsigned sequel)
{
    target->route->push(target, sequel);
    await(target, sequel);
    return kn_epoch_report_refusal(target->win);
}

/* Works on a copy of the list, which changes during every wait. */
static KN_NOINLINE void flush_busy_targets(struct kn_win *win, unsigned sequel)
{
    size_t count = 0;
    KN_LIST_FOR_EACH (link, &win->busy)
        count++;
    struct kn_target **targets = kn_reallocate(NULL, count, sizeof *targets);
    count = 0;
    KN_LIST_FOR_EACH (link, &win->busy)
        targets[count++] = KN_CONTAINER(link, struct kn_target, busy);
    for (size_t i = 0; i < count; i++)
        targets[i]->route->push(targets[i], sequel);
    for (size_t i = 0; i < count; i++)
        await(targets[i], sequel);
    free(targets);
}

int kn_epoch_flush_all(struct kn_win *win, unsigned sequel)
{
    if (sequel & KN_CONFIRM)
        kn_flush_direct_operations();
    if (win->busy.first)
        flush_busy_targets(win, sequel);
    return kn_epoch_report_refusal(win);
}

void kn_epoch_settle(struct kn_win *win, unsigned sequel)
{
    KN_LIST_FOR_EACH (link, &win->held) {
        struct kn_target *target = KN_CONTAINER(link, struct kn_target, held);
        target->route->push(target, sequel | kn_unlock_sequel(target));
    }
    KN_LIST_FOR_EACH (link, &win->held) {
        struct kn_target *target = KN_CONTAINER(link, struct kn_target, held);
        await(target, sequel);
        kn_epoch_drop(target);
    }
    win->epoch = KN_NO_EPOCH;
}
