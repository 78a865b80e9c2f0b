#include "p2p/arrival.h"

#include "base/events.h"
#include "base/memory.h"
#include "p2p/flow_control.h"
#include "p2p/overflow.h"
#include "transport/shm/ring.h"

/* From here on, memory counts for more than the speed of matching. */
enum { OVERFLOW_ABOVE = 16 << 20 };

/* Short arrivals all have this much room, and some are kept for reuse. */
enum { SHORT_PAYLOAD = 64, MOST_SPARES = 1024 };

static struct kn_arrival *spares[MOST_SPARES];
static int spare_count;

static size_t size_of(size_t payload)
{
    return sizeof(struct kn_arrival) + KN_MAX(payload, SHORT_PAYLOAD);
}

KN_INLINE struct kn_arrival *allocate(struct kn_peer *peer, size_t bytes, uint32_t token)
{
    size_t payload = token ? 0 : bytes;
    struct kn_arrival *arrival = payload <= SHORT_PAYLOAD && spare_count
                                     ? spares[--spare_count]
                                     : kn_reallocate(NULL, 1, size_of(payload));
    arrival->peer = peer;
    arrival->bytes = bytes;
    arrival->token = token;
    arrival->is_held_back = arrival->incomplete = false;
    arrival->taker = NULL;
    arrival->overflow = NULL;
    arrival->sink.data = kn_data_bytes(arrival->payload, payload);
    kn_flow.held_bytes += size_of(payload);
    return arrival;
}

struct kn_arrival *kn_arrival_allocate(struct kn_peer *peer, size_t bytes, uint32_t token)
{
    return allocate(peer, bytes, token);
}

KN_INLINE struct kn_arrival *from_packet(struct kn_peer *peer, const struct kn_header *header,
                                         size_t bytes, const void *payload)
{
    const enum kn_packet_kind kind = kn_header_kind(header);
    struct kn_arrival *arrival = allocate(peer, bytes, kind == KN_PACKET_EAGER ? 0 : header->token);
    arrival->is_held_back = kind == KN_PACKET_HELD_BACK;
    if (payload && bytes <= KN_SMALL_PAYLOAD)
        kn_copy_small(arrival->payload, payload, bytes);
    else if (payload)
        memcpy(arrival->payload, payload, bytes);
    return arrival;
}

static KN_NOINLINE struct kn_arrival *add_to_many(struct kn_queue *queue, struct kn_peer *peer,
                                                  const struct kn_header *header, size_t bytes,
                                                  const void *payload)
{
    struct kn_overflow *overflow = kn_overflow_of(queue, header->source);
    struct kn_arrival *arrival = NULL;
    if (!overflow) {
        arrival = from_packet(peer, header, bytes, payload);
        kn_queue_append(queue, &arrival->match, header->source, kn_header_tag(header));
        if (kn_flow.held_bytes > OVERFLOW_ABOVE && arrival->sink.data.bytes <= KN_COMPACT_PAYLOAD)
            kn_overflow_begin(queue, arrival);
    } else if (!kn_overflow_add_compactly(overflow, peer, header, bytes, payload)) {
        arrival = from_packet(peer, header, bytes, payload);
        kn_overflow_add(overflow, arrival, kn_header_tag(header));
    }
    kn_flow_check_sender(peer);
    return arrival;
}

struct kn_arrival *kn_arrival_create(struct kn_queue *queue, struct kn_peer *peer,
                                     const struct kn_header *header, size_t bytes,
                                     const void *payload)
{
    struct kn_arrival *arrival;
    if (kn_unlikely(kn_has_overflows() || kn_flow.held_bytes > OVERFLOW_ABOVE)) {
        arrival = add_to_many(queue, peer, header, bytes, payload);
    } else {
        arrival = from_packet(peer, header, bytes, payload);
        kn_queue_append(queue, &arrival->match, header->source, kn_header_tag(header));
    }
    kn_flow.held_back += kn_header_kind(header) == KN_PACKET_HELD_BACK;
    if (header->context % KN_LANES == KN_LANE_USER)
        KN_EVENT(KN_EVENT_UNEXPECTED, peer->proc, header->tag, (int64_t)bytes);
    kn_wake_threads();
    return arrival;
}

uint32_t kn_arrival_make_room(struct kn_arrival *arrival)
{
    const uint32_t token = arrival->token;
    arrival->sink.data = kn_data_bytes(kn_allocate(arrival->bytes + 1, 1), arrival->bytes);
    arrival->token = 0;
    arrival->is_held_back = false;
    arrival->incomplete = true;
    kn_flow.held_bytes += arrival->bytes;
    kn_flow.held_back--;
    return token;
}

void kn_arrival_destroy(struct kn_arrival *arrival)
{
    size_t payload = arrival->sink.data.bytes;
    if (kn_unlikely(arrival->sink.data.base != arrival->payload)) {
        free(arrival->sink.data.base);
        kn_flow.held_bytes -= payload;
        payload = 0;
    }
    kn_flow.held_bytes -= size_of(payload);
    kn_flow.held_back -= arrival->is_held_back;
    if (payload <= SHORT_PAYLOAD && spare_count < MOST_SPARES)
        spares[spare_count++] = arrival;
    else
        free(arrival);
    if (kn_unlikely(kn_flow.held_bytes < kn_flow.relax_below))
        kn_flow_relax();
}
