/* The origin's side of accumulations in a window that may use the NIC's atomics. It has the
 * target's leave for either the NIC or the processor; see grants.c. */
#include "rma/fabric/state.h"
#include "rma/target_queue.h"

/* The longest runs that go element by element: as a rule, and where a hint asks for that. */
enum { SHORT_RUN = 8, HINTED_RUN = 256 };

#define AWAIT_OWNER(state, condition)                                                              \
    KN_AWAIT_FABRIC(state, (condition) || kn_queue_has_failed(kn_queue_of((state)->target)))

static void set_permission(struct kn_target_fabric *state, enum kn_permission permission)
{
    struct kn_target *target = state->target;
    state->permission = permission;
    if (state->below != &kn_route_direct || target->has_failed)
        return;
    /* A flush must wait for the NIC's atomics, so it has no fast path while there may be any. */
    target->fast_paths = permission == KN_MAY_USE_CPU ? KN_FAST_COPIES | KN_FAST_UPDATES
                         : state->holds_grant         ? 0
                                                      : KN_FAST_COPIES;
    kn_target_set_open(target, target->is_open);
}

/* A holder must answer a revocation promptly, even under the hint no_locks. */
static void set_holds_grant(struct kn_target_fabric *state, bool holds)
{
    struct kn_endpoint *endpoint = state->target->win->endpoint;
    kn_endpoint_add_work(endpoint, holds - state->holds_grant);
    state->holds_grant = holds;
    if (holds)
        kn_expect_progress(endpoint);
}

static void return_grant_if_due(struct kn_atomic_queue *atomics)
{
    struct kn_target_fabric *state = KN_CONTAINER(atomics, struct kn_target_fabric, atomics);
    if (!state->is_revoked || !state->holds_grant || atomics->updates)
        return;
    set_holds_grant(state, false);
    kn_win_notify(state->target->win, state->peer, KN_WIRE_GRANT_RETURNED, 0);
}

void kn_accumulations_open(struct kn_target_fabric *state)
{
    state->atomics.remote = &state->memory;
    state->atomics.on_idle = return_grant_if_due;
    set_permission(state,
                   state->target->win->fabric->uses.accumulates ? KN_UNASKED : KN_MAY_USE_CPU);
}

void kn_accumulations_close(struct kn_target_fabric *state)
{
    set_holds_grant(state, false);
    kn_atomic_queue_close(&state->atomics, state->target);
}

void kn_permission_arrived(struct kn_target_fabric *state, bool is_for_nic)
{
    if (is_for_nic)
        set_holds_grant(state, true);
    set_permission(state, is_for_nic ? KN_MAY_USE_NIC : KN_MAY_USE_CPU);
}

void kn_revocation_arrived(struct kn_target_fabric *state)
{
    state->is_revoked = true;
    if (state->permission == KN_MAY_USE_NIC)
        set_permission(state, KN_UNASKED);
    return_grant_if_due(&state->atomics);
}

static void ask(struct kn_target_fabric *state, bool for_nic)
{
    kn_keys_request(state);
    set_permission(state, for_nic ? KN_ASKED_FOR_NIC : KN_ASKED_FOR_CPU);
    kn_win_notify(state->target->win, state->peer, KN_WIRE_PERMISSION_REQUEST, for_nic);
}

void kn_limit_held_bytes(struct kn_target_fabric *state, size_t bytes)
{
    const enum kn_permission asked = state->permission;
    if (kn_likely(asked != KN_ASKED_FOR_NIC && asked != KN_ASKED_FOR_CPU))
        return;
    state->bytes_since_asking += sizeof(struct kn_record) + bytes;
    if (state->bytes_since_asking > KN_MAX_PENDING_BYTES)
        AWAIT_OWNER(state, state->permission != asked);
}

static bool has_word_size(const struct kn_type *basic)
{
    return basic->size == sizeof(uint32_t) || basic->size == sizeof(uint64_t);
}

static bool is_short_run(const struct kn_win_fabric_info *uses, const struct kn_rma_access *access)
{
    const size_t most = uses->has_granularity_hint ? HINTED_RUN : SHORT_RUN;
    return has_word_size(access->basic) && !access->there.type && !access->result.type &&
           access->there.bytes <= most * (size_t)access->basic->size;
}

/* In an active-target epoch no answer is awaited before its end, and batches of messages carry more
 * operations than a NIC does. So there only a hint calls for the NIC. */
static bool is_worth_asking(const struct kn_target_fabric *state)
{
    const struct kn_win *win = state->target->win;
    const struct kn_win_fabric_info *uses = &win->fabric->uses;
    return !state->is_revoked &&
           (win->epoch >= KN_EPOCH_LOCK || uses->has_intrinsic_hint || uses->has_granularity_hint);
}

/* Says whether the origin has the NIC's atomics, and room for more. */
static bool await_nic(struct kn_target_fabric *state)
{
    if (state->permission == KN_UNASKED && is_worth_asking(state)) {
        kn_keys_request(state);
        AWAIT_OWNER(state, !state->peer->is_unsettled);
        if (state->permission == KN_UNASKED && kn_keys_may_reach(state))
            ask(state, true);
    }
    if (state->permission == KN_ASKED_FOR_NIC)
        AWAIT_OWNER(state, state->permission != KN_ASKED_FOR_NIC);
    if (state->permission == KN_MAY_USE_NIC)
        KN_AWAIT_FABRIC(state, kn_atomic_queue_has_room(&state->atomics));
    return state->permission == KN_MAY_USE_NIC && state->reaches_memory &&
           !state->target->has_failed;
}

static void start(struct kn_target_fabric *state, const struct kn_rma_access *access,
                  struct kn_request **request)
{
    static const struct kn_request_class class;
    struct kn_request *fetching = NULL;
    if (request && access->result.bytes)
        *request = fetching = kn_request_create(&class, state->target->win, NULL);
    uint64_t operand;
    struct kn_update update = {
        .basic = access->basic, .operand = (char *)&operand, .expected = access->expected};
    for (size_t done = 0; done < access->there.bytes; done += update.bytes) {
        update.bytes = kn_rma_access_piece(access, done, (size_t)access->basic->size, &update.op);
        if (done < access->operand.bytes)
            kn_data_read(&access->operand, done, &operand, update.bytes);
        if (access->result.bytes)
            update.result = access->result.base + done;
        kn_atomic_queue_add(&state->atomics, (uintptr_t)access->there.base + done, &update,
                            fetching);
    }
    kn_target_set_busy(state->target, KN_BUSY_ON_FABRIC, true);
}

/* Messages may follow the request at once, since the target holds them back if it must. */
static void await_cpu(struct kn_target_fabric *state)
{
    if (state->permission == KN_ASKED_FOR_NIC)
        AWAIT_OWNER(state, state->permission != KN_ASKED_FOR_NIC);
    const struct kn_target *target = state->target;
    if (target->has_failed)
        return;
    const bool is_direct = state->below == &kn_route_direct;
    if (state->permission == KN_UNASKED && is_direct &&
        kn_atomics_mode_propose(KN_CONTAINER(target->acc_lock, struct kn_win_locks, acc_lock),
                                KN_ATOMICS_BY_CPU) == KN_ATOMICS_BY_CPU)
        set_permission(state, KN_MAY_USE_CPU);
    if (state->permission == KN_UNASKED || state->permission == KN_MAY_USE_NIC)
        ask(state, false);
    if (is_direct)
        AWAIT_OWNER(state, state->permission == KN_MAY_USE_CPU);
}

bool kn_accumulate_by_nic(struct kn_target_fabric *state, const struct kn_rma_access *access,
                          struct kn_request **request)
{
    const struct kn_win_fabric_info *uses = &state->target->win->fabric->uses;
    const size_t size = (size_t)access->basic->size;
    /* Under the hint's promise, such an element is not part of a word that the NIC updates. */
    if (state->permission == KN_MAY_USE_CPU ||
        (uses->has_intrinsic_hint && !has_word_size(access->basic) && access->there.bytes == size))
        return false;
    if (is_short_run(uses, access) && await_nic(state) &&
        (state->memory.base + (uintptr_t)access->there.base) % size == 0) {
        start(state, access, request);
        return true;
    }
    await_cpu(state);
    return false;
}
