#include "p2p/unexpected.h"

#include "base/events.h"
#include "base/memory.h"
#include "p2p/flow_control.h"
#include "p2p/overflow.h"
#include "transport/shm/ring.h"

/* From here on, memory counts for more than the speed of matching. */
enum { OVERFLOW_ABOVE = 16 << 20 };

/* Short arrivals all have this much room, and some are kept for reuse. */
enum { SHORT_PAYLOAD = 64, MOST_SPARES = 1024 };

static struct kn_unexpected *spares[MOST_SPARES];
static int spare_count;

static size_t size_of(size_t payload)
{
    return sizeof(struct kn_unexpected) + KN_MAX(payload, SHORT_PAYLOAD);
}

KN_INLINE struct kn_unexpected *allocate(struct kn_peer *peer, size_t bytes, uint32_t token)
{
    size_t payload = token ? 0 : bytes;
    struct kn_unexpected *message = payload <= SHORT_PAYLOAD && spare_count
                                        ? spares[--spare_count]
                                        : kn_reallocate(NULL, 1, size_of(payload));
    message->peer = peer;
    message->bytes = bytes;
    message->token = token;
    message->is_held_back = message->incomplete = false;
    message->taker = NULL;
    message->overflow = NULL;
    message->destination.data = kn_data_bytes(message->payload, payload);
    kn_flow.held_bytes += size_of(payload);
    return message;
}

struct kn_unexpected *kn_unexpected_allocate(struct kn_peer *peer, size_t bytes, uint32_t token)
{
    return allocate(peer, bytes, token);
}

KN_INLINE struct kn_unexpected *from_packet(struct kn_peer *peer, const struct kn_header *header,
                                            size_t bytes, const void *payload)
{
    const enum kn_packet_kind kind = kn_header_kind(header);
    struct kn_unexpected *message =
        allocate(peer, bytes, kind == KN_PACKET_EAGER ? 0 : header->token);
    message->is_held_back = kind == KN_PACKET_THROTTLED_RTS;
    if (payload && bytes <= KN_SMALL_PAYLOAD)
        kn_copy_small(message->payload, payload, bytes);
    else if (payload)
        memcpy(message->payload, payload, bytes);
    return message;
}

static KN_NOINLINE struct kn_unexpected *add_to_many(struct kn_queue *queue, struct kn_peer *peer,
                                                     const struct kn_header *header, size_t bytes,
                                                     const void *payload)
{
    struct kn_overflow *overflow = kn_overflow_of(queue, header->source);
    struct kn_unexpected *message = NULL;
    if (!overflow) {
        message = from_packet(peer, header, bytes, payload);
        kn_queue_append(queue, &message->match, header->source, kn_header_tag(header));
        if (kn_flow.held_bytes > OVERFLOW_ABOVE &&
            message->destination.data.bytes <= KN_COMPACT_PAYLOAD)
            kn_overflow_begin(queue, message);
    } else if (!kn_overflow_add_compactly(overflow, peer, header, bytes, payload)) {
        message = from_packet(peer, header, bytes, payload);
        kn_overflow_add(overflow, message, kn_header_tag(header));
    }
    kn_flow_check_sender(peer);
    return message;
}

struct kn_unexpected *kn_unexpected_create(struct kn_queue *queue, struct kn_peer *peer,
                                           const struct kn_header *header, size_t bytes,
                                           const void *payload)
{
    struct kn_unexpected *message;
    if (kn_unlikely(kn_has_overflows() || kn_flow.held_bytes > OVERFLOW_ABOVE)) {
        message = add_to_many(queue, peer, header, bytes, payload);
    } else {
        message = from_packet(peer, header, bytes, payload);
        kn_queue_append(queue, &message->match, header->source, kn_header_tag(header));
    }
    kn_flow.held_back += kn_header_kind(header) == KN_PACKET_THROTTLED_RTS;
    if (header->context % KN_SUBCONTEXTS == KN_SUBCONTEXT_USER)
        KN_EVENT(KN_EVENT_UNEXPECTED, peer->proc, header->tag, (int64_t)bytes);
    kn_wake_threads();
    return message;
}

uint32_t kn_unexpected_make_room(struct kn_unexpected *message)
{
    const uint32_t token = message->token;
    message->destination.data = kn_data_bytes(kn_allocate(message->bytes + 1, 1), message->bytes);
    message->token = 0;
    message->is_held_back = false;
    message->incomplete = true;
    kn_flow.held_bytes += message->bytes;
    kn_flow.held_back--;
    return token;
}

void kn_unexpected_destroy(struct kn_unexpected *message)
{
    size_t payload = message->destination.data.bytes;
    if (kn_unlikely(message->destination.data.base != message->payload)) {
        free(message->destination.data.base);
        kn_flow.held_bytes -= payload;
        payload = 0;
    }
    kn_flow.held_bytes -= size_of(payload);
    kn_flow.held_back -= message->is_held_back;
    if (payload <= SHORT_PAYLOAD && spare_count < MOST_SPARES)
        spares[spare_count++] = message;
    else
        free(message);
    if (kn_unlikely(kn_flow.held_bytes < kn_flow.relax_below))
        kn_flow_relax();
}
