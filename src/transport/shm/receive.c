/* The receiving ends of this rank's rings. Only those that were used lately are polled. */
#include "base/caches.h"
#include "base/memory.h"
#include "node/dirty_lines.h"
#include "transport/shm/buffers.h"
#include "wireup/wireup.h"

/* Polling so few rings costs less than having their senders activate them. */
enum { ALWAYS_POLLED = 4, POLLS_PER_SWEEP = 1 << 18 };

/* A link's turn ends after this many bytes, so that one busy sender does not starve the rest, or
 * this rank's own sending. */
enum { BYTES_PER_TURN = 128 << 10 };

static void move_link(struct kn_shm_state *state, struct kn_shm_link *link, int to)
{
    state->links[link->position] = state->links[to];
    state->links[to]->position = link->position;
    state->links[to] = link;
    link->position = to;
}

static void start_polling(struct kn_shm_state *state, struct kn_shm_link *link)
{
    link->turn_at_sweep = link->in.turn - 1;
    kn_shm_watch(link);
    if (link->position >= state->polled)
        move_link(state, link, state->polled++);
}

static KN_NOINLINE void take_active_rings(struct kn_endpoint *endpoint)
{
    struct kn_shm_state *state = kn_shm_state(endpoint);
    /* Pairs with the release in kn_ring_activate(). */
    uint64_t entry =
        atomic_exchange_explicit(&endpoint->control->active_rings, 0, memory_order_acquire);
    while (entry) {
        int proc = kn_job_local_peer((int)(entry % KN_MOST_LOCAL_RANKS));
        struct kn_shm_link *link = kn_peer_find(proc)->link;
        if (!link->in.ring) {
            struct kn_region region;
            kn_region_attach_or_die(entry / KN_MOST_LOCAL_RANKS * KN_NAME_UNIT,
                                    sizeof(struct kn_ring), &region);
            link->in.ring = region.base;
        }
        entry = link->in.ring->next_active;
        if (link->peer->failure)
            continue;
        if (!link->in.slot) {
            link->in.slot = link->in.ring->slots;
            state->links = kn_reallocate(state->links, state->known + 1, sizeof *state->links);
            link->position = state->known;
            state->links[state->known++] = link;
        }
        link->is_dropping = false;
        start_polling(state, link);
    }
}

/* One sweep clears an idle ring's `is_polled`, and the next drops the ring. A sender reads that
 * word with no fence, so it may miss a change made just as it sent; its packet is visible long
 * before the next sweep. Each sweep also looks at one dropped ring, so that nothing rests on
 * timing. */
static KN_NOINLINE void sweep(struct kn_shm_state *state)
{
    state->polls = 0;
    for (int i = state->polled - 1; i >= 0; i--) {
        struct kn_shm_link *link = state->links[i];
        if (link->in.turn != link->turn_at_sweep || kn_ring_has_packet(link)) {
            link->turn_at_sweep = link->in.turn;
        } else if (!link->is_dropping) {
            link->is_dropping = true;
            atomic_store_explicit(&link->in.ring->is_polled, 0, memory_order_seq_cst);
        } else {
            move_link(state, link, --state->polled);
        }
    }
    const int dropped = state->known - state->polled;
    if (dropped) {
        struct kn_shm_link *link = state->links[state->polled + state->next_dropped++ % dropped];
        if (kn_ring_has_packet(link))
            start_polling(state, link);
    }
}

KN_INLINE const char *piece_address(struct kn_shm_link *link, const struct kn_ring_piece *piece)
{
    struct kn_region *region = piece->bounce_buffer < KN_BOUNCE_BUFFERS
                                   ? &link->bounce_buffers[piece->bounce_buffer]
                                   : &link->in.copy_buffer;
    if (kn_unlikely(piece->name != region->name || piece->capacity != region->bytes))
        kn_ring_follow_sender(link, region, piece);
    return (char *)region->base + piece->offset;
}

KN_INLINE void give_back_piece(struct kn_shm_link *link)
{
    const struct kn_slot *slot = link->in.slot;
    if (slot->piece.bounce_buffer == KN_BOUNCE_BUFFERS) {
        atomic_store_explicit(&link->in.ring->bytes_read, slot->piece.end, memory_order_release);
    } else if (slot->piece.offset + slot->piece.bytes == kn_header_length(&slot->header)) {
        link->held[link->held_count++] = (uint8_t)slot->piece.bounce_buffer;
        link->bounce_buffer_came = link->received_bounce_buffer = true;
    }
    kn_ring_consume(link);
}

/* A bounce buffer's next writer is this rank. */
KN_INLINE bool wants_dirtying(const struct kn_slot *slot)
{
    return slot->piece.bounce_buffer == KN_BOUNCE_BUFFERS &&
           kn_header_length(&slot->header) <= kn_longest_dirtied();
}

void kn_ring_consume_piece(struct kn_shm_link *link, const struct kn_data *data, size_t offset)
{
    const struct kn_ring_piece *piece = &link->in.slot->piece;
    const char *bytes = piece_address(link, piece);
    const bool huge = kn_outgrows_caches(kn_header_length(&link->in.slot->header));
    if (wants_dirtying(link->in.slot))
        kn_store_and_dirty(data, offset, bytes, piece->bytes, huge);
    else
        kn_data_store(data, offset, bytes, piece->bytes, huge);
    give_back_piece(link);
}

static void receive_piece(struct kn_shm_link *link)
{
    const struct kn_slot *slot = link->in.slot;
    size_t length = kn_header_length(&slot->header), bytes = slot->piece.bytes;
    if (bytes == length) {
        const char *payload = piece_address(link, &slot->piece);
        kn_packet_arrived(link->peer, &slot->header, payload);
        if (wants_dirtying(slot))
            kn_dirty_lines(payload, bytes);
        give_back_piece(link);
        return;
    }
    if (!link->received) {
        link->destination = kn_packet_arriving(link->peer, &slot->header);
        if (length >= KN_SHORTEST_CHOICE && kn_copy_choice_wants_time(&link->choice, length))
            link->timed_since = kn_now();
    }
    kn_ring_consume_piece(link, &link->destination->data, link->received);
    link->received += bytes;
    if (link->received == length) {
        link->received = 0;
        if (link->timed_since)
            kn_ring_note_two_copies(link, length);
        kn_destination_done(link->destination);
    }
}

KN_INLINE void join_two_slots(const struct kn_ring_end *end, char to[KN_TWO_SLOT_PAYLOAD])
{
    memcpy(to, end->slot->payload, KN_SMALL_PAYLOAD);
    memcpy(to + KN_SMALL_PAYLOAD, (char *)kn_ring_second_slot(end) + KN_SECOND_SLOT_OFFSET,
           KN_TWO_SLOT_PAYLOAD - KN_SMALL_PAYLOAD);
}

void kn_ring_consume_two_slots(struct kn_shm_link *link, const struct kn_data *data)
{
    char joined[KN_TWO_SLOT_PAYLOAD];
    join_two_slots(&link->in, joined);
    kn_data_write(data, 0, joined, data->bytes);
    kn_ring_advance(&link->in);
    kn_ring_consume(link);
}

/* Takes a run of packets that lie in their slots. A sender with a full ring polls the count of
 * slots read, so a store for each would cost a transfer between cores for each. */
KN_INLINE void receive_small_packets(struct kn_shm_link *link, const bool *may_end)
{
    struct kn_peer *peer = link->peer;
    struct kn_ring_end end = link->in;
    const uint32_t first = end.turn;
    for (;;) {
        const struct kn_slot *slot = end.slot;
        const char *payload = slot->payload;
        char joined[KN_TWO_SLOT_PAYLOAD];
        if (kn_unlikely(kn_header_length(&slot->header) > KN_SMALL_PAYLOAD)) {
            join_two_slots(&end, joined);
            payload = joined;
            kn_ring_advance(&end);
        }
        kn_packet_arrived(peer, &slot->header, payload);
        kn_ring_advance(&end);
        if (*may_end || end.turn - first >= KN_RING_SLOTS / 4 || !kn_ring_end_has_packet(&end) ||
            kn_header_length(&end.slot->header) > KN_TWO_SLOT_PAYLOAD)
            break;
    }
    link->in.slot = end.slot;
    link->in.turn = end.turn;
    kn_ring_give_back(link);
}

static KN_NOINLINE void drain(struct kn_shm_link *link)
{
    bool *may_end = &link->peer->endpoint->may_end_poll;
    *may_end = false;
    size_t budget = BYTES_PER_TURN;
    do {
        const struct kn_slot *slot = link->in.slot;
        size_t cost = KN_PIECE_OVERHEAD;
        if (kn_header_length(&slot->header) <= KN_TWO_SLOT_PAYLOAD) {
            uint32_t first = link->in.turn;
            receive_small_packets(link, may_end);
            cost *= link->in.turn - first;
        } else {
            cost = KN_MAX(cost, slot->piece.bytes);
            receive_piece(link);
        }
        budget -= KN_MIN(budget, cost);
    } while (budget && (link->received || !*may_end) && kn_ring_has_packet(link));
}

void kn_ring_finish_receiving(struct kn_shm_link *link)
{
    struct kn_shm_state *state = kn_shm_state(link->peer->endpoint);
    take_active_rings(link->peer->endpoint);
    if (!link->in.ring)
        return;
    /* A process that has only been declared failed may still be writing. */
    for (const uint32_t first = link->in.turn;
         kn_ring_has_packet(link) && link->in.turn - first < KN_RING_SLOTS;)
        drain(link);
    if (link->position < state->polled)
        move_link(state, link, --state->polled);
    move_link(state, link, --state->known);
}

KN_HOT bool kn_shm_poll(struct kn_endpoint *endpoint)
{
    if (kn_unlikely(atomic_load_explicit(&endpoint->control->active_rings, memory_order_relaxed)))
        take_active_rings(endpoint);
    struct kn_shm_state *state = kn_shm_state(endpoint);
    bool busy = false;
    for (int i = 0; i < state->polled; i++) {
        if (kn_ring_has_packet(state->links[i])) {
            drain(state->links[i]);
            busy = true;
        }
    }
    if (kn_unlikely(state->known > ALWAYS_POLLED) &&
        (state->polls += state->polled + 1) > POLLS_PER_SWEEP)
        sweep(state);
    return busy;
}
