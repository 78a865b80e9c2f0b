#include "p2p/unexpected.h"

#include "base/events.h"
#include "base/memory.h"
#include "p2p/flow_control.h"
#include "p2p/overflow.h"
#include "p2p/rendezvous.h"
#include "transport/shm/ring.h"

/* From here on, memory counts for more than the speed of matching. */
enum { OVERFLOW_ABOVE = 16 << 20 };

/* Short ones all have this much room, and some are kept for reuse. */
enum { SHORT_PAYLOAD = 64, MOST_SPARES = 1024 };

static size_t size_of(size_t payload)
{
    return sizeof(struct kn_unexpected) + KN_MAX(payload, SHORT_PAYLOAD);
}

KN_INLINE struct kn_unexpected *allocate(struct kn_peer *peer, size_t bytes, uint32_t token)
{
    struct kn_flow *flow = kn_flow_of(peer->endpoint);
    const size_t payload = token ? 0 : bytes;
    struct kn_unexpected *message;
    if (payload <= SHORT_PAYLOAD && flow->spares) {
        message = KN_CONTAINER(flow->spares, struct kn_unexpected, match.link);
        flow->spares = flow->spares->next;
        flow->spare_count--;
    } else {
        message = kn_reallocate(NULL, 1, size_of(payload));
    }
    message->address = 0;
    message->peer = peer;
    message->bytes = bytes;
    message->token = token;
    message->is_throttled = message->is_synchronous = message->incomplete = message->is_lost =
        false;
    message->receive = NULL;
    message->overflow = NULL;
    message->destination.data = kn_data_bytes(message->payload, payload);
    flow->held_bytes += size_of(payload);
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
    const bool has_data = kind == KN_PACKET_EAGER || kind == KN_PACKET_SYNCHRONOUS;
    struct kn_unexpected *message = allocate(peer, bytes, has_data ? 0 : header->token);
    message->token = header->token;
    message->is_throttled = kn_header_is_fetchable(header);
    message->is_synchronous = kind == KN_PACKET_SYNCHRONOUS;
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
    const struct kn_flow *flow = kn_flow_of(peer->endpoint);
    struct kn_overflow *overflow = kn_overflow_of(queue, header->source);
    struct kn_unexpected *message = NULL;
    if (!overflow) {
        message = from_packet(peer, header, bytes, payload);
        kn_queue_append(queue, &message->match, header->source, kn_header_tag(header));
        if (flow->held_bytes > OVERFLOW_ABOVE &&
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
    struct kn_flow *flow = kn_flow_of(peer->endpoint);
    struct kn_unexpected *message;
    if (kn_unlikely(flow->overflows.count || flow->held_bytes > OVERFLOW_ABOVE)) {
        message = add_to_many(queue, peer, header, bytes, payload);
    } else {
        message = from_packet(peer, header, bytes, payload);
        kn_queue_append(queue, &message->match, header->source, kn_header_tag(header));
    }
    flow->throttled_rts += kn_header_is_fetchable(header);
    if (header->context % KN_SUBCONTEXTS == KN_SUBCONTEXT_USER)
        KN_EVENT(KN_EVENT_UNEXPECTED, peer->proc, header->tag, (int64_t)bytes);
    if (kn_unlikely(peer->endpoint->has_sleepers))
        kn_wake_for_message(peer->endpoint, header->context, header->source, header->tag);
    return message;
}

uint32_t kn_unexpected_make_room(struct kn_unexpected *message)
{
    struct kn_flow *flow = kn_flow_of(message->peer->endpoint);
    const uint32_t token = message->token;
    message->destination.data = kn_data_bytes(kn_allocate(message->bytes + 1, 1), message->bytes);
    message->token = 0;
    message->is_throttled = false;
    message->incomplete = true;
    flow->held_bytes += message->bytes;
    flow->throttled_rts--;
    flow->fetches_started++;
    return token;
}

void kn_unexpected_destroy(struct kn_unexpected *message)
{
    struct kn_flow *flow = kn_flow_of(message->peer->endpoint);
    size_t payload = message->destination.data.bytes;
    if (kn_unlikely(message->destination.data.base != message->payload)) {
        free(message->destination.data.base);
        flow->held_bytes -= payload;
        payload = 0;
    }
    flow->held_bytes -= size_of(payload);
    flow->throttled_rts -= message->is_throttled;
    if (payload <= SHORT_PAYLOAD && flow->spare_count < MOST_SPARES) {
        message->match.link.next = flow->spares;
        flow->spares = &message->match.link;
        flow->spare_count++;
    } else {
        free(message);
    }
    if (kn_unlikely(flow->held_bytes < flow->relax_below))
        kn_flow_relax(flow);
}

void kn_unexpected_discard(struct kn_queue *queue)
{
    for (struct kn_link *kept = NULL, *link; (link = kept ? kept->next : queue->entries.first);) {
        struct kn_unexpected *message = KN_CONTAINER(link, struct kn_unexpected, match.link);
        if (message->incomplete || (message->token && !message->peer->failure)) {
            kept = link;
        } else {
            kn_unexpected_unqueue(queue, message);
            kn_unexpected_destroy(message);
        }
    }
}

void kn_unexpected_give_up(struct kn_unexpected *message)
{
    if (!message->peer->failure)
        kn_rendezvous_refuse(message->peer, message->token, MPIX_ERR_REVOKED);
    kn_flow_of(message->peer->endpoint)->throttled_rts -= message->is_throttled;
    message->token = 0;
    message->is_throttled = message->is_synchronous = false;
    message->is_lost = true;
}
