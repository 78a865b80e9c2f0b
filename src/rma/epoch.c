#include "rma/epoch.h"

#include "base/memory.h"
#include "rma/direct.h"
#include "rma/fabric/fabric.h"

/* Every call polls while an origin may be waiting for an answer, and else few do. */
KN_NOINLINE void kn_win_progress(struct kn_win *win)
{
    enum { CALLS_PER_YIELD = 128 };
    struct kn_rma_state *rma = win->rma;
    win->calls_until_progress = rma->windows_taking_messages ? 0 : CALLS_PER_YIELD;
    if (win->calls_until_progress || ++rma->progress_calls % CALLS_PER_YIELD == 0)
        kn_progress_or_yield();
    else
        kn_progress();
}

void kn_win_update_listening(struct kn_win *win)
{
    const bool is_exposed = !win->has_no_locks_hint || win->is_posted ||
                            win->epoch == KN_EPOCH_FENCE || win->cached_locks || win->has_failed;
    const bool listens = win->has_network_origins && is_exposed;
    if (listens == win->is_listening)
        return;
    win->is_listening = listens;
    kn_endpoint_add_work(win->endpoint, listens ? 1 : -1);
    if (listens)
        kn_expect_progress(win->endpoint);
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

int kn_fail_in_epoch(struct kn_win *win, const char *problem)
{
    static const char *const states[] = {
        [KN_NO_EPOCH] = "no access epoch is open",
        [KN_EPOCH_FENCE] = "the window is in an epoch of MPI_Win_fence",
        [KN_EPOCH_START] = "the window is in an epoch of MPI_Win_start",
        [KN_EPOCH_LOCK] = "the window is in an epoch of MPI_Win_lock",
        [KN_EPOCH_LOCK_ALL] = "the window is in an epoch of MPI_Win_lock_all",
    };
    KN_TRY(kn_win_check(win));
    return kn_fail(MPI_ERR_RMA_SYNC, "%s: %s", problem, states[win->epoch]);
}

int kn_epoch_allow_access(struct kn_win *win)
{
    KN_TRY(kn_win_check(win));
    if (win->epoch == KN_NO_EPOCH || (win->epoch == KN_EPOCH_FENCE && !win->in_epoch.first))
        return MPI_SUCCESS;
    return kn_fail_in_epoch(win, "the last epoch has not ended");
}

int kn_epoch_allow_collective(struct kn_win *win)
{
    KN_TRY(kn_win_check(win));
    if (win->is_posted)
        return kn_fail(MPI_ERR_RMA_SYNC, "MPI_Win_post has not been followed by MPI_Win_wait");
    return win->epoch == KN_EPOCH_FENCE ? MPI_SUCCESS : kn_epoch_allow_access(win);
}

void kn_epoch_add_target(struct kn_target *target, enum kn_lock_state lock_state)
{
    target->lock_state = lock_state;
    kn_list_append(&target->win->in_epoch, &target->in_epoch);
    if (lock_state != KN_IN_EPOCH_UNLOCKED) {
        target->route->lock(target, lock_state == KN_LOCKED_EXCLUSIVE);
        kn_wake_threads();
    }
    kn_target_set_open(target, true);
}

void kn_epoch_remove_target(struct kn_target *target)
{
    kn_target_set_open(target, false);
    target->lock_state = KN_NOT_IN_EPOCH;
    kn_list_remove(&target->win->in_epoch, &target->in_epoch);
}

int kn_epoch_open_target(struct kn_win *win, int rank, struct kn_target **out)
{
    KN_TRY(kn_win_check_rank(win, "target_rank", rank));
    if (win->epoch == KN_NO_EPOCH)
        return kn_win_check(win)
                   ?: kn_fail(MPI_ERR_RMA_SYNC,
                              "no access epoch is open; call MPI_Win_fence, "
                              "MPI_Win_start, MPI_Win_lock or MPI_Win_lock_all first");
    if (win->epoch == KN_EPOCH_START || win->epoch == KN_EPOCH_LOCK)
        return kn_win_check(win)
                   ?: kn_fail(MPI_ERR_RMA_SYNC, "target_rank is %d, which is not %s", rank,
                              win->epoch == KN_EPOCH_LOCK ? "locked"
                                                          : "in the group of MPI_Win_start");
    struct kn_target *target = *out = kn_win_target(win, rank);
    if (target->lock_state == KN_NOT_IN_EPOCH) {
        bool locks = win->epoch == KN_EPOCH_LOCK_ALL && !win->skips_locks;
        kn_epoch_add_target(target, locks ? KN_LOCKED_SHARED : KN_IN_EPOCH_UNLOCKED);
    }
    /* Another thread may be waiting for the lock. */
    KN_WAIT_UNTIL(target->is_open || win->has_failed);
    return MPI_SUCCESS;
}

void kn_win_note_refusal(struct kn_win *win, int error_class)
{
    if (!win->refusal) {
        win->refusal = error_class;
        kn_decline(&win->refusal_text, "%s", kn_fault());
    }
    kn_forget_fault();
}

int kn_epoch_report_refusal(struct kn_win *win)
{
    const int error_class = win->refusal;
    if (kn_likely(!error_class))
        return MPI_SUCCESS;
    win->refusal = MPI_SUCCESS;
    return kn_fail(error_class, "%s", win->refusal_text.text);
}

static void wait_sync(struct kn_target *target, unsigned flags)
{
    if (target->route->wait_sync)
        target->route->wait_sync(target, flags & KN_SYNC_FLUSH);
}

int kn_epoch_flush(struct kn_target *target, unsigned flags)
{
    target->route->start_sync(target, flags);
    wait_sync(target, flags);
    KN_TRY(kn_target_check(target));
    return kn_epoch_report_refusal(target->win);
}

/* Works on a copy of the list, which changes during every wait. */
static KN_NOINLINE void flush_busy_targets(struct kn_win *win, unsigned flags)
{
    size_t count = 0;
    KN_LIST_FOR_EACH (link, &win->busy)
        count++;
    struct kn_target **targets = kn_reallocate(NULL, count, sizeof *targets);
    count = 0;
    KN_LIST_FOR_EACH (link, &win->busy)
        targets[count++] = KN_CONTAINER(link, struct kn_target, busy);
    for (size_t i = 0; i < count; i++)
        targets[i]->route->start_sync(targets[i], flags);
    for (size_t i = 0; i < count; i++)
        wait_sync(targets[i], flags);
    free(targets);
}

int kn_epoch_flush_all(struct kn_win *win, unsigned flags)
{
    if (flags & KN_SYNC_FLUSH)
        kn_flush_direct_operations(win);
    if (win->busy.first)
        flush_busy_targets(win, flags);
    if (kn_unlikely(win->has_failed_targets)) {
        KN_TRY(kn_win_check(win));
        KN_LIST_FOR_EACH (link, &win->in_epoch)
            KN_TRY(kn_target_check(KN_CONTAINER(link, struct kn_target, in_epoch)));
    }
    return kn_epoch_report_refusal(win);
}

/* An epoch's end waits for each target's puts in turn, so their round trips must all begin first.
 */
static KN_NOINLINE void confirm_puts(const struct kn_win *win)
{
    KN_LIST_FOR_EACH (link, &win->in_epoch) {
        const struct kn_target *target = KN_CONTAINER(link, struct kn_target, in_epoch);
        if (target->fabric)
            kn_transfers_confirm(target->fabric);
    }
}

int kn_epoch_end(struct kn_win *win, unsigned flags)
{
    const struct kn_target *failed = NULL;
    if (kn_unlikely(win->fabric))
        confirm_puts(win);
    KN_LIST_FOR_EACH (link, &win->in_epoch) {
        struct kn_target *target = KN_CONTAINER(link, struct kn_target, in_epoch);
        target->route->start_sync(target, flags | kn_unlock_flag(target));
    }
    KN_LIST_FOR_EACH (link, &win->in_epoch) {
        struct kn_target *target = KN_CONTAINER(link, struct kn_target, in_epoch);
        wait_sync(target, flags);
        failed = target->has_failed ? target : failed;
        kn_epoch_remove_target(target);
    }
    win->epoch = KN_NO_EPOCH;
    return failed ? kn_target_check(failed) : kn_win_check(win);
}
