/* A ring carries packets one way between two ranks, without locks. Each packet, or piece of one,
 * takes a slot of one cache line. A small payload lies in the slot, or goes on in the next.
 *
 * Writing a cache line that another core has just read costs as much as the copy itself. So a
 * larger payload goes in a bounce buffer, which then belongs to the receiver and carries its next
 * packet back. A sender that holds none uses its copy buffer, which it fills round and round. The
 * receiver dirties the lines there (node/dirty_lines.h). Where that does not pay, the copy buffer
 * grows with use until lines have left the receiver's cache by the time they are rewritten. */
#pragma once

#include "node/adaptive_copy.h"
#include "node/copy_choice.h"
#include "node/region.h"
#include "node/sleep.h"
#include "transport/transport.h"

struct kn_ring_piece {
    /* The region of the copy buffer or bounce buffer. */
    uint64_t name;
    uint32_t capacity;
    /* The bounce buffer's number, or KN_BOUNCE_BUFFERS for the copy buffer. */
    uint32_t bounce_buffer;
    uint32_t offset, bytes;
    /* The sender's `written` after this piece. */
    uint32_t end;
};

struct kn_slot {
    /* header.framing is the number of slots sent, this one included; it is written last. */
    _Alignas(KN_CACHE_LINE) struct kn_header header;
    union {
        char payload[KN_SMALL_PAYLOAD];
        struct kn_ring_piece piece;
    };
};

/* A packet's second slot keeps its framing, and has the rest of the payload from this offset. */
enum { KN_SECOND_SLOT_OFFSET = 8 };
enum { KN_TWO_SLOT_PAYLOAD = KN_SMALL_PAYLOAD + sizeof(struct kn_slot) - KN_SECOND_SLOT_OFFSET };

enum { KN_RING_SLOTS = 124, KN_SLOTS_CLAIMED = 16 };

enum { KN_SHM_EAGER_LIMIT = 128 << 10 };

/* A piece takes about as long as copying this much more. */
enum { KN_PIECE_OVERHEAD = 1 << 10 };

/* Each rank of a pair may make half of them. */
enum { KN_BOUNCE_BUFFERS = 8 };

/* An entry in a stack of active rings is one word: the ring's name in these units, above its
 * sender's local rank. */
enum { KN_NAME_UNIT = 4096, KN_MOST_LOCAL_RANKS = 1 << 20 };

struct kn_ring {
    /* The receiver writes these; the sender reads them only when it seems to have no room. */
    KN_APART _Atomic uint32_t slots_read;
    _Atomic uint32_t bytes_read;
    /* 0 in a new ring, and once the receiver means to stop polling it. The sender then sets it, and
     * pushes the ring on the receiver's stack of active rings. */
    KN_APART _Atomic uint32_t is_polled;
    /* Whether the sender has more than it found room for. */
    _Atomic uint32_t backlogged;
    /* The receiver's kn_copy_choice.singles. */
    _Atomic uint16_t single_copies;
    uint64_t next_active;
    KN_APART struct kn_slot slots[KN_RING_SLOTS];
};

struct kn_ring_end {
    struct kn_ring *ring;
    struct kn_slot *slot;
    /* The number of slots passed, which like all the counts here wraps round. */
    uint32_t turn;
    struct kn_region copy_buffer;
};

struct kn_shm_link {
    struct kn_peer *peer;
    /* The peer's. */
    struct kn_control_block *control;

    bool is_watched;

    struct kn_ring_end out;
    /* The turn at which the ring is full, and how far `written` may go, as last seen. */
    uint32_t full_turn, written_limit;
    /* Bytes put in all copy buffers, and in this one, rounded up to cache lines. */
    uint32_t written;
    uint64_t written_here;
    uint64_t ring_name;
    struct kn_copy_costs copy_costs;
    /* The bytes sent in pieces, and those of all the buffers that were made for them. */
    uint64_t carried, spent, carried_at_reclaim;

    struct kn_ring_end in;
    /* Where the rest of a payload in pieces goes. */
    struct kn_destination *destination;
    size_t received;
    uint32_t turn_at_sweep;
    int position;
    bool is_dropping;

    /* See single_copy.c. */
    bool sender_was_absent, accepted_invitation;
    uint16_t invitations_ignored, last_ignored, missed_receivers;
    /* When the first piece of a payload that is being timed came, or 0. */
    int64_t timed_since;
    uint64_t last_stall;

    /* A stack of the bounce buffers that this end holds, the warmest on top. */
    uint8_t held[KN_BOUNCE_BUFFERS], held_count, bounce_buffers_made;
    /* Whether one has ever come; and since the last look for idle links. */
    bool bounce_buffer_came, received_bounce_buffer;
    struct kn_region bounce_buffers[KN_BOUNCE_BUFFERS];
    struct kn_link among_links, among_watched;
    struct kn_copy_choice choice;
    struct kn_sent_buffers sent;
};

/* An endpoint's links. */
struct kn_shm_state {
    /* Those that have an incoming ring; the first `polled` are. */
    struct kn_shm_link **links;
    int known, polled;
    unsigned polls, next_dropped;
    /* See buffers.c. */
    size_t buffer_bytes;
    int64_t last_reclaim;
    /* The second has every link whose peer may keep this endpoint waiting. */
    struct kn_list all_links, watched_links;
};

KN_INLINE struct kn_shm_state *kn_shm_state(struct kn_endpoint *endpoint)
{
    return kn_endpoint_state(endpoint, KN_STATE_SHM, sizeof(struct kn_shm_state));
}

KN_INLINE void kn_shm_watch(struct kn_shm_link *link)
{
    if (kn_likely(link->is_watched))
        return;
    link->is_watched = true;
    kn_list_append(&kn_shm_state(link->peer->endpoint)->watched_links, &link->among_watched);
}

KN_INLINE _Atomic uint32_t *kn_slot_turn(struct kn_slot *slot)
{
    return (_Atomic uint32_t *)&slot->header.framing;
}

KN_INLINE struct kn_slot *kn_ring_second_slot(const struct kn_ring_end *end)
{
    return kn_unlikely(end->slot + 1 == end->ring->slots + KN_RING_SLOTS) ? end->ring->slots
                                                                          : end->slot + 1;
}

KN_INLINE void kn_ring_advance(struct kn_ring_end *end)
{
    end->turn++;
    end->slot = kn_ring_second_slot(end);
}

/* memcpy() of at most KN_SMALL_PAYLOAD bytes, without the call. */
KN_INLINE void kn_copy_small(char *to, const char *from, size_t bytes)
{
    if (bytes >= 16) {
        memcpy(to, from, 16);
        memcpy(to + bytes - 16, from + bytes - 16, 16);
    } else if (bytes >= 8) {
        memcpy(to, from, 8);
        memcpy(to + bytes - 8, from + bytes - 8, 8);
    } else if (bytes >= 4) {
        memcpy(to, from, 4);
        memcpy(to + bytes - 4, from + bytes - 4, 4);
    } else if (bytes) {
        to[0] = from[0];
        to[bytes / 2] = from[bytes / 2];
        to[bytes - 1] = from[bytes - 1];
    }
}

/* The receiver copies one piece out while the sender copies the next in. */
enum { KN_SMALLEST_PIECE = 4 << 10, KN_LARGEST_PIECE = 32 << 10 };

KN_INLINE size_t kn_ring_piece_size(size_t length)
{
    return KN_MIN(KN_MAX(length / 4, KN_SMALLEST_PIECE), KN_LARGEST_PIECE) / KN_CACHE_LINE *
           KN_CACHE_LINE;
}

KN_NOINLINE void kn_ring_activate(struct kn_shm_link *link);
KN_NOINLINE void kn_ring_claim_slots(struct kn_shm_link *link);

/* Sends the next slot or two, whose payload or piece is filled in. */
KN_INLINE void kn_ring_publish(struct kn_shm_link *link, const struct kn_header *header,
                               uint32_t slots)
{
    struct kn_slot *slot = link->out.slot;
    slot->header.token = header->token;
    slot->header.context = header->context;
    slot->header.source = header->source;
    slot->header.tag = header->tag;
    slot->header.length_and_kind = header->length_and_kind;
    /* Pairs with the acquire in kn_ring_end_has_packet(). */
    atomic_store_explicit(kn_slot_turn(slot), link->out.turn + 1, memory_order_release);
    for (uint32_t i = 0; i < slots; i++)
        kn_ring_advance(&link->out);
    /* No fence: see sweep() in receive.c. */
    atomic_signal_fence(memory_order_seq_cst);
    if (kn_unlikely(!atomic_load_explicit(&link->out.ring->is_polled, memory_order_relaxed)))
        kn_ring_activate(link);
    kn_control_block_wake(link->control, KN_ASLEEP);
    if (kn_unlikely(link->out.turn % KN_SLOTS_CLAIMED < slots))
        kn_ring_claim_slots(link);
}

bool kn_shm_try_send(struct kn_peer *peer, const struct kn_header *header,
                     const struct kn_data *data);
bool kn_shm_push(struct kn_peer *peer, struct kn_pending_send *pending);

/* The quick case of kn_shm_try_send(). */
KN_INLINE bool kn_ring_try_send_small(struct kn_shm_link *link, const struct kn_header *header,
                                      const struct kn_data *data)
{
    if (kn_unlikely(data->bytes > KN_SMALL_PAYLOAD) || kn_unlikely(data->type) ||
        kn_unlikely(link->out.turn == link->full_turn))
        return false;
    kn_copy_small(link->out.slot->payload, data->base, data->bytes);
    kn_ring_publish(link, header, 1);
    return true;
}

/* Whether the peer has read all that was sent to it. Pairs with kn_ring_give_back(). */
KN_INLINE bool kn_ring_is_read(const struct kn_shm_link *link)
{
    return !link->out.ring || atomic_load_explicit(&link->out.ring->slots_read,
                                                   memory_order_acquire) == link->out.turn;
}

KN_INLINE bool kn_shm_peer_has_receive(const struct kn_shm_link *link)
{
    return __atomic_load_n(&link->control->posted_receives, __ATOMIC_RELAXED);
}

KN_INLINE bool kn_ring_end_has_packet(const struct kn_ring_end *end)
{
    return atomic_load_explicit(kn_slot_turn(end->slot), memory_order_acquire) == end->turn + 1;
}

/* Only once link->in.ring exists. */
KN_INLINE bool kn_ring_has_packet(const struct kn_shm_link *link)
{
    return kn_ring_end_has_packet(&link->in);
}

/* Gives back the slots that were passed. Pairs with the acquire in look_for_room(). */
KN_INLINE void kn_ring_give_back(struct kn_shm_link *link)
{
    atomic_store_explicit(&link->in.ring->slots_read, link->in.turn, memory_order_release);
    kn_control_block_wake(link->control, KN_WANTS_ROOM);
}

KN_INLINE void kn_ring_consume(struct kn_shm_link *link)
{
    kn_ring_advance(&link->in);
    kn_ring_give_back(link);
}

/* Copies the payload in the next two slots to `data`, which is as long, and consumes them. */
void kn_ring_consume_two_slots(struct kn_shm_link *link, const struct kn_data *data);

/* Copies the piece in the next slot to that offset of `data`, and consumes it. */
void kn_ring_consume_piece(struct kn_shm_link *link, const struct kn_data *data, size_t offset);

bool kn_shm_poll(struct kn_endpoint *endpoint);

/* For a peer that has failed: delivers what it sent, and never reads its ring again. */
void kn_ring_finish_receiving(struct kn_shm_link *link);

/* Wakes the progress threads of the ranks that keep this endpoint waiting and do not poll. */
void kn_shm_wake_absent_peers(struct kn_endpoint *endpoint);
/* The same, but only for those that have done nothing since the last call. */
void kn_shm_wake_stalled_peers(struct kn_endpoint *endpoint);

/* single_copy.c */
extern const struct kn_single_copy kn_shm_single_copy;
/* After the last piece of a payload that was timed. */
void kn_ring_note_two_copies(struct kn_shm_link *link, size_t bytes);
