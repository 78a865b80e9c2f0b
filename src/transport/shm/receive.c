/* The receiving ends of this rank's rings. Only those that were used lately are polled. */
#include "base/caches.h"
#include "base/log.h"
#include "base/memory.h"
#include "node/dirty_lines.h"
#include "transport/shm/ring.h"
#include "wireup/wireup.h"

/* Polling so few rings costs less than telling their senders to call. */
enum { ALWAYS_POLLED = 4, POLLS_PER_SWEEP = 1 << 18 };

/* A link's turn ends after this many bytes, so that one busy sender does not starve the rest, or
 * this rank's own sending. */
enum { BYTES_PER_TURN = 128 << 10 };

/* The links that have an incoming ring; the first `polled` are. */
static struct kn_shm_link **links;
static int known, polled;

static void attach_or_die(uint64_t name, size_t bytes, struct kn_region *region)
{
    if (kn_region_attach(name, bytes, region) != MPI_SUCCESS)
        kn_fatal("%s", kn_fault());
}

static void move_link(struct kn_shm_link *link, int to)
{
    links[link->position] = links[to];
    links[to]->position = link->position;
    links[to] = link;
    link->position = to;
}

static void start_polling(struct kn_shm_link *link)
{
    link->turn_at_sweep = link->in.turn - 1;
    if (link->position >= polled)
        move_link(link, polled++);
}

static KN_NOINLINE void answer_callers(void)
{
    /* Pairs with the release in kn_ring_call_receiver(). */
    uint64_t caller =
        atomic_exchange_explicit(&kn_own_control_block->callers, 0, memory_order_acquire);
    while (caller) {
        int proc = kn_job_local_peer((int)(caller % KN_MOST_LOCAL_RANKS));
        struct kn_shm_link *link = kn_peer_find(proc)->link;
        if (!link->in.ring) {
            struct kn_region region;
            attach_or_die(caller / KN_MOST_LOCAL_RANKS * KN_NAME_UNIT, sizeof(struct kn_ring),
                          &region);
            link->in.ring = region.base;
            link->in.slot = link->in.ring->slots;
            links = kn_reallocate(links, known + 1, sizeof *links);
            link->position = known;
            links[known++] = link;
        }
        caller = link->in.ring->next_caller;
        link->unwatched = false;
        start_polling(link);
    }
}

/* An idle ring is marked in one sweep and dropped in the next. A sender reads the mark with no
 * fence, so it may miss one made just as it sent; that packet is visible long before the next
 * sweep. Each sweep also looks at one dropped ring, so that nothing rests on timing. */
static KN_NOINLINE void sweep(void)
{
    for (int i = polled - 1; i >= 0; i--) {
        struct kn_shm_link *link = links[i];
        if (link->in.turn != link->turn_at_sweep || kn_ring_has_packet(link)) {
            link->turn_at_sweep = link->in.turn;
        } else if (!link->unwatched) {
            link->unwatched = true;
            atomic_store_explicit(&link->in.ring->watched, 0, memory_order_seq_cst);
        } else {
            move_link(link, --polled);
        }
    }
    static unsigned next_dropped;
    if (known > polled) {
        struct kn_shm_link *link = links[polled + next_dropped++ % (known - polled)];
        if (kn_ring_has_packet(link))
            start_polling(link);
    }
}

/* Whoever replaces a shuttle holds it, and has freed it. An old area is the receiver's to free. */
static KN_NOINLINE void follow_sender(struct kn_region *region, const struct kn_ring_piece *piece)
{
    kn_region_detach(region, piece->shuttle == KN_SHUTTLES);
    attach_or_die(piece->name, piece->capacity, region);
}

KN_INLINE const char *piece_address(struct kn_shm_link *link, const struct kn_ring_piece *piece)
{
    struct kn_region *region =
        piece->shuttle < KN_SHUTTLES ? &link->shuttles[piece->shuttle] : &link->in.area;
    if (kn_unlikely(piece->name != region->name || piece->capacity != region->bytes))
        follow_sender(region, piece);
    return (char *)region->base + piece->offset;
}

KN_INLINE void give_back_piece(struct kn_shm_link *link)
{
    const struct kn_slot *slot = link->in.slot;
    if (slot->piece.shuttle == KN_SHUTTLES) {
        atomic_store_explicit(&link->in.ring->bytes_read, slot->piece.end, memory_order_release);
    } else if (slot->piece.offset + slot->piece.bytes == kn_header_length(&slot->header)) {
        link->held[link->held_count++] = (uint8_t)slot->piece.shuttle;
        link->shuttle_came = true;
    }
    kn_ring_consume(link);
}

/* A shuttle's next writer is this rank. */
KN_INLINE bool wants_marks(const struct kn_ring_piece *piece)
{
    return piece->shuttle == KN_SHUTTLES && kn_dirtying_pays();
}

void kn_ring_consume_piece(struct kn_shm_link *link, const struct kn_data *data, size_t offset)
{
    const struct kn_ring_piece *piece = &link->in.slot->piece;
    const char *bytes = piece_address(link, piece);
    const bool huge = kn_outgrows_caches(kn_header_length(&link->in.slot->header));
    if (wants_marks(piece))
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
        if (wants_marks(&slot->piece))
            kn_dirty_lines(payload, bytes);
        give_back_piece(link);
        return;
    }
    if (!link->received)
        link->destination = kn_packet_arriving(link->peer, &slot->header);
    kn_ring_consume_piece(link, &link->destination->data, link->received);
    link->received += bytes;
    if (link->received == length) {
        link->received = 0;
        kn_destination_done(link->destination);
    }
}

/* Takes a run of packets that lie in their slots. A sender with a full ring watches the count of
 * slots read, so a store for each would cost a transfer between cores for each. */
KN_INLINE void receive_small_packets(struct kn_shm_link *link)
{
    struct kn_peer *peer = link->peer;
    struct kn_ring_end end = link->in;
    const uint32_t last = end.turn + KN_RING_SLOTS / 4;
    for (;;) {
        kn_packet_arrived(peer, &end.slot->header, end.slot->payload);
        kn_ring_advance(&end);
        if (kn_receiver_is_content || end.turn == last || !kn_ring_end_has_packet(&end) ||
            kn_header_length(&end.slot->header) > KN_SMALL_PAYLOAD)
            break;
    }
    link->in.slot = end.slot;
    link->in.turn = end.turn;
    kn_ring_give_back(link);
}

static KN_NOINLINE void drain(struct kn_shm_link *link)
{
    kn_receiver_is_content = false;
    size_t budget = BYTES_PER_TURN;
    do {
        const struct kn_slot *slot = link->in.slot;
        size_t cost = KN_PIECE_OVERHEAD;
        if (kn_header_length(&slot->header) <= KN_SMALL_PAYLOAD) {
            uint32_t first = link->in.turn;
            receive_small_packets(link);
            cost *= link->in.turn - first;
        } else {
            cost = KN_MAX(cost, slot->piece.bytes);
            receive_piece(link);
        }
        budget -= KN_MIN(budget, cost);
    } while (budget && (link->received || !kn_receiver_is_content) && kn_ring_has_packet(link));
}

KN_HOT bool kn_shm_poll(void)
{
    if (kn_unlikely(atomic_load_explicit(&kn_own_control_block->callers, memory_order_relaxed)))
        answer_callers();
    bool busy = false;
    for (int i = 0; i < polled; i++) {
        if (kn_ring_has_packet(links[i])) {
            drain(links[i]);
            busy = true;
        }
    }
    static unsigned polls;
    if (kn_unlikely(known > ALWAYS_POLLED) && (polls += polled + 1) > POLLS_PER_SWEEP) {
        polls = 0;
        sweep();
    }
    return busy;
}

void kn_shm_nudge_debtors(void)
{
    for (int i = 0; i < known; i++)
        if (links[i]->peer->awaited ||
            atomic_load_explicit(&links[i]->in.ring->backlogged, memory_order_relaxed))
            kn_control_block_nudge(links[i]->mailbox);
}
