/* Sharing a target's operations between the fabric and the route below, and completing them. */
#include "base/memory.h"
#include "rma/direct.h"
#include "rma/fabric/state.h"

static bool can_transfer(struct kn_target_fabric *state, const struct kn_rma_access *access)
{
    if (state->is_on_node || access->there.type || access->operand.type || access->result.type)
        return false;
    kn_keys_request(state);
    return state->reaches_memory;
}

static int issue(struct kn_target *target, const struct kn_rma_access *access,
                 struct kn_request **request)
{
    struct kn_target_fabric *state = target->fabric;
    KN_TRY(kn_target_check(target));
    if (access->op && kn_accumulate_by_nic(state, access, request))
        return MPI_SUCCESS;
    if (!access->op && can_transfer(state, access)) {
        kn_transfer(state, access, request);
        return MPI_SUCCESS;
    }
    kn_limit_held_bytes(state, access->there.bytes);
    KN_TRY(kn_target_check(target));
    return state->below->issue(target, access, request);
}

/* Where the lock needs a message, the keys come with its answer. */
static void lock(struct kn_target *target, bool exclusive)
{
    struct kn_target_fabric *state = target->fabric;
    const bool has_lock_word = target->win->lock_server;
    if (has_lock_word || !state->is_on_node)
        kn_keys_request(state);
    if (has_lock_word)
        kn_nic_lock(state, exclusive);
    else
        state->below->lock(target, exclusive);
}

static bool is_idle(const struct kn_target_fabric *state)
{
    return !state->transfers.pending && !state->atomics.updates;
}

/* Behind operations that are still travelling as messages, the unlock travels with them. */
static void unlock_word(struct kn_target *target, unsigned flags)
{
    struct kn_target_fabric *state = target->fabric;
    kn_order_direct_accesses(target->win);
    if (state->reaches_lock && !(target->busy_for & KN_BUSY_WITH_MESSAGES))
        kn_nic_unlock(state, flags & KN_SYNC_UNLOCK_EXCLUSIVE);
    else
        kn_route_messages.start_sync(target, flags);
}

static void start_sync(struct kn_target *target, unsigned flags)
{
    struct kn_target_fabric *state = target->fabric;
    if (flags)
        kn_transfers_confirm(state);
    /* What ends an epoch could overtake its operations. */
    if (flags & ~KN_SYNC_FLUSH)
        KN_AWAIT_FABRIC(state, is_idle(state));
    if (kn_unlikely(target->win->has_failed))
        return;
    if (flags & KN_SYNC_UNLOCKS && target->win->lock_server)
        unlock_word(target, flags);
    else
        state->below->start_sync(target, flags);
}

static void wait_sync(struct kn_target *target, bool remotely)
{
    struct kn_target_fabric *state = target->fabric;
    const uint64_t last = remotely ? state->atomics.last : state->atomics.last_fetch;
    kn_transfers_await(state);
    KN_AWAIT_FABRIC(state, kn_atomic_queue_has_ended(&state->atomics, last));
    /* An unlock may have to tell the owner, which must not be left until this rank's next call. */
    KN_AWAIT_FABRIC(state, !state->released);
    kn_target_set_busy(target, KN_BUSY_ON_FABRIC,
                       (state->has_unconfirmed_puts || !is_idle(state)) && !state->is_halted);
    if (state->below->wait_sync && target->state)
        state->below->wait_sync(target, remotely);
}

static void close_route(struct kn_target *target)
{
    struct kn_target_fabric *state = target->fabric;
    KN_AWAIT_FABRIC(state, is_idle(state));
    /* Requests for a lock word are messages on every route. */
    kn_route_messages.close(target);
    kn_accumulations_close(state);
    kn_atomic_queue_close(&state->locking, target);
    kn_keys_close(state);
    free(state);
}

/* Operations on a live target go on to their end, since a library cannot cancel them. */
static bool drain(struct kn_target *target)
{
    struct kn_target_fabric *state = target->fabric;
    (state->below->drain ?: kn_route_messages.drain)(target);
    return state->is_lost ||
           (kn_transfers_try_to_confirm(state) && is_idle(state) && !state->locking.updates);
}

void kn_target_fabric_halt(struct kn_target_fabric *state)
{
    state->is_halted = true;
}

void kn_target_add_fabric(struct kn_target *target)
{
    static const struct kn_route route = {issue, lock, start_sync, wait_sync, close_route, drain};
    const struct kn_win *win = target->win;
    if (!win->fabric)
        return;
    const bool is_on_node =
        target->rank == win->rank || kn_shm_reaches(kn_win_proc(win, target->rank));
    if (is_on_node && !win->fabric->uses.locks && !win->fabric->uses.accumulates)
        return;
    struct kn_target_fabric *state = target->fabric = KN_NEW(struct kn_target_fabric);
    state->target = target;
    state->below = target->route;
    state->is_on_node = is_on_node;
    target->route = &route;
    kn_transfers_open(state);
    kn_accumulations_open(state);
    kn_nic_lock_open(state);
}
