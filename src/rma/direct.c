#include "rma/direct.h"

#include "rma/fault.h"
#include "rma/lock_cache.h"

/* Another thread's flush may clear the flag during the copy, so it is set afterwards. */
void kn_direct_copy_unlocked(struct kn_win *win, void *to, const void *from, size_t bytes)
{
    KN_WIN_ACCESS(win, KN_UNLOCKED(memmove(to, from, bytes)));
    win->has_unfenced_stores = true;
}

/* False as for kn_update(). */
static bool accumulate(const struct kn_target *target, const struct kn_data *there,
                       const struct kn_rma_access *access)
{
    enum { PACKED_PIECE = 16 << 10 };
    char packed_operand[PACKED_PIECE], packed_result[PACKED_PIECE];
    const struct kn_data *operand = &access->operand, *result = &access->result;
    const size_t most = operand->type || result->type ? PACKED_PIECE : KN_DIRECT_PIECE;
    struct kn_update update = {.basic = access->basic, .expected = access->expected};
    for (size_t done = 0; done < there->bytes; done += update.bytes) {
        update.bytes = kn_rma_access_piece(access, done, most, &update.op);
        if (done < operand->bytes) {
            update.operand = operand->type ? packed_operand : operand->base + done;
            if (operand->type)
                kn_data_gather(operand, done, packed_operand, update.bytes);
        }
        if (result->bytes)
            update.result = result->type ? packed_result : result->base + done;
        if (!(there->bytes < KN_BULK_BYTES ? kn_update : kn_update_unlocked)(
                target->acc_lock, there, done, &update, target->win))
            return false;
        if (result->type)
            kn_data_scatter(result, done, packed_result, update.bytes);
    }
    return true;
}

static int issue(struct kn_target *target, const struct kn_rma_access *access,
                 struct kn_request **request)
{
    struct kn_data there = access->there;
    there.base = (char *)((uintptr_t)target->base + (uintptr_t)there.base);
    const struct kn_data *to = access->operand.bytes ? &there : &access->result;
    const struct kn_data *from = access->operand.bytes ? &access->operand : &there;
    if (access->op) {
        bool is_done;
        KN_WIN_ACCESS(target->win, is_done = accumulate(target, &there, access));
        if (kn_unlikely(!is_done))
            return kn_win_report_failure(target->win);
    } else if (!to->type && !from->type) {
        kn_direct_copy(target->win, to->base, from->base, there.bytes);
    } else {
        KN_WIN_COPY(target->win, there.bytes, kn_data_copy(to, from));
    }
    target->win->has_unfenced_stores = true;
    return MPI_SUCCESS;
}

static int issue_if_attached(struct kn_target *target, const struct kn_rma_access *access,
                             struct kn_request **request)
{
    uintptr_t bad_address;
    if (!kn_win_is_attached(target->win, &access->there, 0, access->there.bytes, &bad_address))
        return kn_fail_unattached(target->rank, bad_address);
    return issue(target, access, request);
}

static void lock(struct kn_target *target, bool exclusive)
{
    struct kn_lock_attempt attempt = {.exclusive = exclusive};
    if (kn_likely(kn_rwlock_try(target->lock, &attempt)))
        return;
    if (exclusive)
        kn_lock_cache_ask_for_recall(target);
    KN_WAIT_UNTIL(target->has_failed || kn_rwlock_try(target->lock, &attempt));
}

static void start_sync(struct kn_target *target, unsigned flags)
{
    struct kn_win *win = target->win;
    if (flags & KN_SYNC_UNLOCKS) {
        /* A rank that polls under a lock would take it again before those who wait could. */
        if (kn_rwlock_release(target->lock, flags & KN_SYNC_UNLOCK_EXCLUSIVE))
            kn_progress_or_yield();
        return;
    }
    kn_order_direct_accesses(win);
    if (flags & KN_SYNC_COMPLETE && target->rank == win->rank) {
        win->completions++;
        kn_wake_threads();
    } else if (flags & KN_SYNC_COMPLETE) {
        struct kn_header header = kn_wire_header(KN_WIRE_BATCH, win, KN_SYNC_COMPLETE, 0);
        struct kn_peer *peer = kn_peer_of(kn_win_proc(win, target->rank));
        kn_peer_send_copy(peer, &header, NULL);
        if (peer->backlog.first)
            kn_expect_progress(win->endpoint);
    }
}

const struct kn_route kn_route_direct = {.issue = issue, .lock = lock, .start_sync = start_sync};
const struct kn_route kn_route_own_attached = {
    .issue = issue_if_attached, .lock = lock, .start_sync = start_sync};
