/* The origin's side of a lock word. See lock_word.h. */
#include "rma/direct.h"
#include "rma/fabric/lock_word.h"
#include "rma/fabric/state.h"

static void tell_owner_if_due(struct kn_atomic_queue *locking)
{
    struct kn_target_fabric *state = KN_CONTAINER(locking, struct kn_target_fabric, locking);
    const uint64_t left = state->lock_before - state->released;
    if (state->released && left & KN_LOCK_QUEUED &&
        (state->released == KN_LOCK_WRITER || left == KN_LOCK_QUEUED))
        kn_win_notify(state->target->win, state->peer, KN_WIRE_LOCK_RELEASED, 0);
    state->released = 0;
}

void kn_nic_lock_open(struct kn_target_fabric *state)
{
    state->locking.remote = &state->lock;
    state->locking.on_idle = tell_owner_if_due;
}

void kn_nic_unlock(struct kn_target_fabric *state, bool exclusive)
{
    if (state->is_halted)
        return;
    state->released = kn_lock_share(exclusive);
    kn_atomic_queue_add_word(&state->locking, -state->released, NULL, &state->lock_before);
}

static bool try_to_take(struct kn_target_fabric *state, bool exclusive)
{
    static const uint64_t unlocked = 0;
    kn_atomic_queue_add_word(&state->locking, kn_lock_share(exclusive),
                             exclusive ? &unlocked : NULL, &state->lock_before);
    KN_AWAIT_FABRIC(state, !state->locking.updates);
    if (exclusive)
        return state->lock_before == unlocked;
    if (!(state->lock_before & (KN_LOCK_WRITER | KN_LOCK_QUEUED)))
        return true;
    kn_nic_unlock(state, false);
    KN_AWAIT_FABRIC(state, !state->locking.updates);
    return false;
}

void kn_nic_lock(struct kn_target_fabric *state, bool exclusive)
{
    struct kn_target *target = state->target;
    const bool is_taken =
        state->reaches_lock && !target->has_failed && try_to_take(state, exclusive);
    if (!is_taken && !target->has_failed)
        kn_route_messages.lock(target, exclusive);
    kn_order_direct_accesses(target->win);
}
