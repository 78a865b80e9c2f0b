/* An origin asks a target for its keys when it first uses it, so that a window keeps nothing for
 * the ranks that it never touches. Messages carry the operations until the keys have come. */
#include "base/memory.h"
#include "rma/fabric/state.h"

bool kn_keys_may_reach(const struct kn_target_fabric *state)
{
    return state->is_on_node || state->peer->is_unsettled ||
           state->peer->transport == &state->target->win->fabric->fabric->transport;
}

void kn_keys_request(struct kn_target_fabric *state)
{
    if (state->peer)
        return;
    const struct kn_win *win = state->target->win;
    state->peer = kn_peer_of(kn_win_proc(win, state->target->rank));
    if (kn_keys_may_reach(state))
        kn_win_notify(win, state->peer, KN_WIRE_KEY_REQUEST, 0);
}

void kn_keys_return(struct kn_target_fabric *state)
{
    if (state->peer)
        kn_win_notify(state->target->win, state->peer, KN_WIRE_KEYS_RETURNED, 0);
}

bool kn_keys_are_held(const struct kn_win *win)
{
    for (size_t i = 0; win->fabric && i < win->fabric->key_holders.capacity; i++) {
        const struct kn_peer *holder = win->fabric->key_holders.entries[i].value;
        if (holder && !holder->failure)
            return true;
    }
    return false;
}

void kn_keys_send(const struct kn_win *win, struct kn_peer *origin)
{
    struct kn_win_fabric *own = win->fabric;
    if (win->may_fail)
        kn_map_put(&own->key_holders, origin->proc, origin);
    struct kn_win_keys keys = {.memory_bytes = (uint32_t)own->memory.key_bytes,
                               .lock_bytes = (uint32_t)own->lock.key_bytes};
    strncpy(keys.fabric, own->fabric->transport.name, sizeof keys.fabric - 1);
    struct kn_packet_buffer buffer = {0};
    memcpy(kn_packet_buffer_extend(&buffer, sizeof keys), &keys, sizeof keys);
    const struct kn_memory_region *regions[] = {&own->memory, &own->lock};
    for (size_t i = 0; i < KN_LENGTH(regions); i++)
        if (regions[i]->key_bytes)
            memcpy(kn_packet_buffer_extend(&buffer, regions[i]->key_bytes), regions[i]->key,
                   regions[i]->key_bytes);
    kn_wire_send_buffer(origin, kn_wire_header(KN_WIRE_KEY, own->win, (uint32_t)own->win->rank, 0),
                        &buffer, (struct kn_send_completion){0});
}

static void fail(struct kn_target_fabric *state, const char *text)
{
    state->is_lost = state->is_halted = true;
    kn_target_fail(state->target, text ?: "the target is of another job, which has ended");
    kn_transfers_fail(state);
    kn_atomic_queue_close(&state->atomics, state->target);
    kn_atomic_queue_close(&state->locking, state->target);
}

static void memory_failed(struct kn_remote *remote, const char *text)
{
    fail(KN_CONTAINER(remote, struct kn_target_fabric, memory), text);
}

static void lock_failed(struct kn_remote *remote, const char *text)
{
    fail(KN_CONTAINER(remote, struct kn_target_fabric, lock), text);
}

/* The request has left, so the peer's transport is settled. */
void kn_keys_arrived(struct kn_target_fabric *state, const void *payload, size_t bytes)
{
    struct kn_fabric *fabric = state->target->win->fabric->fabric;
    const struct kn_win_keys *keys = state->keys = memcpy(kn_allocate(1, bytes), payload, bytes);
    if (!kn_keys_may_reach(state) || strcmp(keys->fabric, fabric->transport.name) != 0)
        return;
    state->reaches_memory = keys->memory_bytes;
    state->reaches_lock = keys->lock_bytes;
    if (state->reaches_memory)
        kn_remote_open(&state->memory, fabric, state->peer->proc, keys->bytes, memory_failed);
    if (state->reaches_lock)
        kn_remote_open(&state->lock, fabric, state->peer->proc, keys->bytes + keys->memory_bytes,
                       lock_failed);
}

void kn_keys_close(struct kn_target_fabric *state)
{
    if (state->reaches_memory)
        kn_remote_close(&state->memory);
    if (state->reaches_lock)
        kn_remote_close(&state->lock);
    free(state->keys);
}
