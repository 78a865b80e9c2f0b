#include "rma/dispatch.h"

#include "base/memory.h"
#include "rma/fabric/fabric.h"
#include "rma/lock_cache.h"

static struct kn_win *window_of(const struct kn_peer *peer, const struct kn_header *header)
{
    return kn_map_get(&kn_rma_state_of(peer->endpoint)->windows, header->context);
}

static bool is_held_back(const struct kn_win *win, const struct kn_peer *origin)
{
    return kn_unlikely(win->fabric) && kn_grants_hold_back(win, origin);
}

static void cacheable_grant_arrived(struct kn_target *target, const struct kn_header *header)
{
    kn_lock_cache_granted(target->state);
    kn_answer_arrived(target, header, NULL);
}

/* Nobody waits for a bare unlock or for keys, so they may come after the window is freed. One that
 * has failed only takes its keys back. */
static KN_COLD void arrived_late(struct kn_peer *peer, const struct kn_header *header)
{
    struct kn_win *win =
        kn_map_get(&kn_rma_state_of(peer->endpoint)->failed_windows, header->context);
    if (win && kn_wire_kind_of(header) == KN_WIRE_KEYS_RETURNED)
        kn_win_fabric_packet_arrived(win, peer, header, NULL);
}

static void arrived(struct kn_peer *peer, const struct kn_header *header, const void *payload)
{
    struct kn_win *win = window_of(peer, header);
    if (!win) {
        arrived_late(peer, header);
        return;
    }
    const enum kn_wire_kind kind = kn_wire_kind_of(header);
    if (kind == KN_WIRE_ANSWER)
        kn_answer_arrived(win->targets[header->token], header, payload);
    else if (kind < KN_WIRE_ANSWER && !is_held_back(win, peer))
        kn_serve_packet(win, peer, header, payload);
    else if (kind < KN_WIRE_ANSWER)
        kn_grants_hold(win, peer, header, payload);
    else if (kind >= KN_WIRE_KEY_REQUEST)
        kn_win_fabric_packet_arrived(win, peer, header, payload);
    else if (kind == KN_WIRE_CACHEABLE_GRANT)
        cacheable_grant_arrived(win->targets[header->token], header);
    else if (kind == KN_WIRE_LOCK_RECALL)
        kn_lock_cache_recall_arrived(win->targets[header->token]->state);
    else
        kn_refusal_arrived(win->targets[header->token], header, payload);
}

/* A payload that comes in pieces: straight to its place if it has one, else into `buffer`. */
struct inbound {
    struct kn_destination destination;
    struct kn_peer *peer;
    struct kn_header header;
    struct kn_packet_buffer buffer;
    struct kn_link link;
};

static void free_inbound(struct inbound *inbound)
{
    kn_list_remove(&kn_rma_state_of(inbound->peer->endpoint)->inbounds, &inbound->link);
    kn_packet_buffer_discard(&inbound->buffer);
    free(inbound);
}

static void filled(struct kn_destination *destination)
{
    struct inbound *inbound = (struct inbound *)destination;
    if (kn_wire_kind_of(&inbound->header) != KN_WIRE_PUT || inbound->buffer.bytes)
        arrived(inbound->peer, &inbound->header, inbound->buffer.bytes);
    free_inbound(inbound);
}

static struct kn_destination *arriving(struct kn_peer *peer, const struct kn_header *header)
{
    struct kn_win *win = window_of(peer, header);
    size_t bytes = kn_header_length(header);
    struct inbound *inbound = kn_reallocate(NULL, 1, sizeof *inbound);
    *inbound = (struct inbound){.destination.done = filled, .peer = peer, .header = *header};
    kn_list_append(&kn_rma_state_of(peer->endpoint)->inbounds, &inbound->link);
    struct kn_data *place = &inbound->destination.data;
    if (!win)
        return &inbound->destination;
    if (kn_wire_kind_of(header) == KN_WIRE_PUT && !is_held_back(win, peer) && !win->has_gpu_memory)
        *place = kn_serve_put(win, peer, header);
    else if (kn_wire_kind_of(header) != KN_WIRE_ANSWER ||
             !kn_answer_has_place(win->targets[header->token], bytes, place))
        *place = kn_data_bytes(kn_packet_buffer_extend(&inbound->buffer, bytes), bytes);
    return &inbound->destination;
}

bool kn_wire_is_receiving(const struct kn_win *win)
{
    bool is_receiving = false;
    KN_LIST_FOR_EACH (link, &win->rma->inbounds) {
        struct inbound *inbound = KN_CONTAINER(link, struct inbound, link);
        /* Its transport has let go of it. */
        if (inbound->peer->failure)
            free_inbound(inbound);
        else if (inbound->header.context == kn_win_id(win))
            is_receiving |= inbound->destination.data.bytes && !inbound->buffer.bytes;
    }
    return is_receiving;
}

void kn_wire_listen(void)
{
    kn_packets_register(KN_PACKET_ONE_SIDED, KN_PACKET_KINDS - 1,
                        (struct kn_packet_handlers){arrived, arriving});
}
