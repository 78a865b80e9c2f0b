/* The sending end of a ring. */
#include "transport/shm/buffers.h"
#include "wireup/wireup.h"

void kn_ring_activate(struct kn_shm_link *link)
{
    struct kn_ring *ring = link->out.ring;
    /* Pairs with the release in sweep(): the receiver has read the last next_active. */
    atomic_exchange_explicit(&ring->is_polled, 1, memory_order_acquire);
    uint64_t entry = link->ring_name / KN_NAME_UNIT * KN_MOST_LOCAL_RANKS + kn_job.local_rank;
    uint64_t top = atomic_load_explicit(&link->control->active_rings, memory_order_relaxed);
    do
        ring->next_active = top;
    while (!atomic_compare_exchange_weak_explicit(&link->control->active_rings, &top, entry,
                                                  memory_order_release, memory_order_relaxed));
}

static KN_NOINLINE void look_for_room(struct kn_shm_link *link)
{
    if (kn_unlikely(!link->out.ring)) {
        struct kn_region region;
        kn_ring_create_near_reader(link, sizeof(struct kn_ring), &region);
        link->out.ring = region.base;
        link->out.slot = link->out.ring->slots;
        link->ring_name = region.name;
    }
    struct kn_ring *ring = link->out.ring;
    link->full_turn = atomic_load_explicit(&ring->slots_read, memory_order_acquire) + KN_RING_SLOTS;
    uint32_t unread = link->written - atomic_load_explicit(&ring->bytes_read, memory_order_acquire);
    /* What is unread in an earlier copy buffer takes no room in this one. */
    unread = (uint32_t)KN_MIN(unread, link->written_here);
    link->written_limit = link->written + (uint32_t)link->out.copy_buffer.bytes - unread;
}

KN_INLINE bool has_room(struct kn_shm_link *link, size_t slots, size_t bytes)
{
    if (link->full_turn - link->out.turn >= slots && link->written_limit - link->written >= bytes)
        return true;
    look_for_room(link);
    return link->full_turn - link->out.turn >= slots &&
           link->written_limit - link->written >= bytes;
}

/* A store to a slot waits for its line to come from the receiver, and few messages fit in the
 * processor's queue of stores. One store to each of many slots fetches them all at once, which a
 * prefetch does not do for a line that is shared. The slots that the receiver polls are left out.
 */
void kn_ring_claim_slots(struct kn_shm_link *link)
{
    enum { POLLED = 2 };
    if (!has_room(link, POLLED + KN_SLOTS_CLAIMED, 0))
        return;
    struct kn_slot *slots = link->out.ring->slots;
    size_t at = (size_t)(link->out.slot - slots) + POLLED;
    for (size_t end = at + KN_SLOTS_CLAIMED; at < end; at++)
        slots[at < KN_RING_SLOTS ? at : at - KN_RING_SLOTS].header.token = 0;
}

static bool holds_bounce_buffer(struct kn_shm_link *link, size_t length)
{
    return (link->held_count &&
            link->bounce_buffers[link->held[link->held_count - 1]].bytes >= length) ||
           kn_ring_make_bounce_buffer(link, length);
}

static size_t piece_size_in_copy_buffer(const struct kn_shm_link *link, size_t length)
{
    return KN_MIN(kn_ring_piece_size(length), link->out.copy_buffer.bytes / 4);
}

static size_t pieces_of(size_t length, size_t piece)
{
    return length <= KN_SMALLEST_PIECE ? 1 : length / piece + 1;
}

static void send_bounce_buffer(struct kn_shm_link *link, const struct kn_header *header,
                               const struct kn_data *data)
{
    uint32_t number = link->held[--link->held_count];
    const struct kn_region *bounce_buffer = &link->bounce_buffers[number];
    size_t most = kn_ring_piece_size(data->bytes);
    link->carried += data->bytes + KN_PIECE_OVERHEAD;
    for (size_t at = 0; at < data->bytes; at += most) {
        size_t bytes = KN_MIN(most, data->bytes - at);
        kn_data_read(data, at, (char *)bounce_buffer->base + at, bytes);
        link->out.slot->piece =
            (struct kn_ring_piece){bounce_buffer->name, bounce_buffer->bytes, number, at, bytes, 0};
        kn_ring_publish(link, header, 1);
    }
}

/* Sends as many pieces as there is room for, and returns the new offset. It stops after a copy
 * buffer's worth, since a fast receiver would keep it going and the lock held. A piece stops at the
 * end of the copy buffer, so that no room is lost there. */
static size_t send_pieces(struct kn_shm_link *link, const struct kn_header *header,
                          const struct kn_data *data, size_t offset)
{
    const struct kn_region *copy_buffer = &link->out.copy_buffer;
    size_t most = piece_size_in_copy_buffer(link, data->bytes);
    for (const size_t end = KN_MIN(data->bytes, offset + copy_buffer->bytes); offset < end;) {
        size_t at = link->written_here & (copy_buffer->bytes - 1);
        size_t bytes = KN_MIN(KN_MIN(most, data->bytes - offset), copy_buffer->bytes - at);
        size_t taken = KN_ROUND_UP(bytes, KN_CACHE_LINE);
        if (!has_room(link, 1, taken))
            break;
        kn_adaptive_read(&link->copy_costs, data, offset, (char *)copy_buffer->base + at, bytes);
        link->written += taken;
        link->written_here += taken;
        link->carried += taken + KN_PIECE_OVERHEAD;
        link->out.slot->piece = (struct kn_ring_piece){
            copy_buffer->name, copy_buffer->bytes, KN_BOUNCE_BUFFERS, at, bytes, link->written};
        kn_ring_publish(link, header, 1);
        offset += bytes;
    }
    return offset;
}

static void send_two_slots(struct kn_shm_link *link, const struct kn_header *header,
                           const struct kn_data *data)
{
    struct kn_slot *second = kn_ring_second_slot(&link->out);
    /* An old number that stayed there would come round again. */
    atomic_store_explicit(kn_slot_turn(second), link->out.turn + 2, memory_order_relaxed);
    kn_data_read(data, KN_SMALL_PAYLOAD, (char *)second + KN_SECOND_SLOT_OFFSET,
                 data->bytes - KN_SMALL_PAYLOAD);
    kn_data_read(data, 0, link->out.slot->payload, KN_SMALL_PAYLOAD);
    kn_ring_publish(link, header, 2);
}

bool kn_shm_try_send(struct kn_peer *peer, const struct kn_header *header,
                     const struct kn_data *data)
{
    struct kn_shm_link *link = peer->link;
    kn_shm_watch(link);
    if (data->bytes <= KN_SMALL_PAYLOAD) {
        if (!has_room(link, 1, 0))
            return false;
        kn_data_read(data, 0, link->out.slot->payload, data->bytes);
        kn_ring_publish(link, header, 1);
        return true;
    }
    if (data->bytes <= KN_TWO_SLOT_PAYLOAD) {
        if (!has_room(link, 2, 0))
            return false;
        send_two_slots(link, header, data);
        return true;
    }
    if (has_room(link, pieces_of(data->bytes, kn_ring_piece_size(data->bytes)), 0) &&
        holds_bounce_buffer(link, data->bytes)) {
        send_bounce_buffer(link, header, data);
        return true;
    }
    kn_ring_fit_copy_buffer(link, data->bytes);
    size_t pieces = pieces_of(data->bytes, piece_size_in_copy_buffer(link, data->bytes));
    if (!has_room(link, pieces + 1, KN_ROUND_UP(data->bytes, KN_CACHE_LINE)))
        return false;
    send_pieces(link, header, data, 0);
    return true;
}

static bool push(struct kn_peer *peer, struct kn_pending_send *pending)
{
    struct kn_shm_link *link = peer->link;
    if (pending->data.bytes <= KN_TWO_SLOT_PAYLOAD)
        return kn_shm_try_send(peer, &pending->header, &pending->data);
    if (!pending->sent)
        kn_ring_fit_copy_buffer(link, pending->data.bytes);
    pending->sent = send_pieces(link, &pending->header, &pending->data, pending->sent);
    return pending->sent == pending->data.bytes;
}

bool kn_shm_push(struct kn_peer *peer, struct kn_pending_send *pending)
{
    bool whole = push(peer, pending);
    struct kn_shm_link *link = peer->link;
    kn_shm_watch(link);
    if (link->out.ring)
        atomic_store_explicit(&link->out.ring->backlogged, !whole, memory_order_relaxed);
    return whole;
}
