/* Receiving messages: posting receives, and meeting them with the packets that arrive. */
#include <stdio.h>

#include "core_api.h"
#include "object/errhandler.h"
#include "p2p/context.h"
#include "p2p/overflow.h"
#include "p2p/transfer.h"
#include "p2p/watch.h"
#include "transport/peer.h"

struct kn_packet_handlers kn_one_sided_handlers;

KN_INLINE struct kn_queues *queues_of(const struct kn_envelope *envelope)
{
    return &envelope->channel->context->lanes[envelope->lane];
}

static KN_NOINLINE void report_truncation(struct kn_request *request, size_t bytes)
{
    struct kn_status *status = &request->status;
    status->bytes = (MPI_Count)request->sink.data.bytes;
    char tag[32] = "";
    if (request->envelope.lane == KN_LANE_USER)
        snprintf(tag, sizeof tag, " with tag %d", status->tag);
    status->error = kn_error_capture(kn_fail(
        MPI_ERR_TRUNCATE, "the message from rank %d%s has %zu bytes, but the buffer holds %zu",
        status->source, tag, bytes, request->sink.data.bytes));
}

KN_INLINE void record_match(struct kn_request *request, int source, int tag, size_t bytes)
{
    request->status.source = source;
    request->status.tag = tag;
    request->status.bytes = (MPI_Count)bytes;
    if (kn_unlikely(bytes > request->sink.data.bytes))
        report_truncation(request, bytes);
}

KN_INLINE void deliver(struct kn_request *request, const void *payload)
{
    const struct kn_data *data = &request->sink.data;
    size_t bytes = (size_t)request->status.bytes;
    if (kn_likely(bytes <= KN_SMALL_PAYLOAD && !data->type))
        kn_copy_small(data->base, payload, bytes);
    else
        kn_data_write(data, 0, payload, bytes);
    kn_request_complete(request);
}

static void ask_for(struct kn_request *request, struct kn_peer *peer, uint32_t token, size_t bytes)
{
    struct kn_acceptance acceptance = {bytes, request->object.handle};
    struct kn_header header = kn_header_of(KN_PACKET_ACCEPT, token, sizeof acceptance);
    peer->awaited += acceptance.bytes > 0;
    kn_peer_send_copy(peer, &header, &acceptance);
    if (!acceptance.bytes)
        kn_request_complete(request);
}

static void pledge_read(struct kn_sink *sink)
{
    struct kn_request *request = KN_CONTAINER(sink, struct kn_request, sink);
    ask_for(request, request->pledge.peer, request->pledge.token, 0);
}

static void accept_offer(struct kn_request *request, struct kn_peer *peer, uint32_t token)
{
    if (peer->transport->pledging) {
        request->pledge.peer = peer;
        request->pledge.token = token;
        request->sink.done = pledge_read;
        if (peer->transport->pledging->take(peer, token, &request->sink))
            return;
    }
    ask_for(request, peer, token, (size_t)request->status.bytes);
}

static KN_NOINLINE void take_arrival(struct kn_request *request, struct kn_arrival *arrival)
{
    record_match(request, arrival->match.source, arrival->match.tag, arrival->bytes);
    if (arrival->incomplete) {
        arrival->taker = request;
        return;
    }
    if (arrival->token)
        accept_offer(request, arrival->peer, arrival->token);
    else
        deliver(request, arrival->sink.data.base);
    kn_arrival_destroy(arrival);
}

KN_INLINE int start_receive(struct kn_request *request)
{
    const struct kn_envelope *from = &request->envelope;
    if (kn_unlikely(from->rank == MPI_PROC_NULL)) {
        request->status = KN_STATUS_NOBODY;
        kn_request_complete(request);
        return MPI_SUCCESS;
    }
    struct kn_queues *queues = queues_of(from);
    struct kn_arrival *found = kn_arrival_take(&queues->unexpected, from->rank, from->tag);
    if (found) {
        take_arrival(request, found);
    } else {
        request->unmatched = true;
        kn_queue_append(&queues->posted, &request->match, from->rank, from->tag);
    }
    return MPI_SUCCESS;
}

static int restart_receive(struct kn_request *request)
{
    return start_receive(request);
}

static int cancel_receive(struct kn_request *request)
{
    if (request->unmatched) {
        kn_queue_remove(&queues_of(&request->envelope)->posted, &request->match);
        request->unmatched = false;
        request->status.cancelled = true;
        kn_request_complete(request);
    }
    return MPI_SUCCESS;
}

const struct kn_request_class kn_single_receive = {.cancel = cancel_receive,
                                                   .release = kn_transfer_release};
static const struct kn_request_class persistent_receive = {
    .start = restart_receive, .cancel = cancel_receive, .release = kn_transfer_release};

KN_INLINE struct kn_request *post_receive(const struct kn_envelope *from,
                                          const struct kn_data *data)
{
    struct kn_request *request = kn_transfer_create(&kn_single_receive, from, data);
    start_receive(request);
    return request;
}

struct kn_request *kn_post_receive(const struct kn_envelope *from, const struct kn_data *data)
{
    return post_receive(from, data);
}

struct kn_request *kn_receive_arrival(struct kn_channel *channel, struct kn_arrival *arrival,
                                      const struct kn_data *data)
{
    const struct kn_envelope *nobody = KN_USER_ENVELOPE(channel, MPI_PROC_NULL, MPI_ANY_TAG);
    if (!arrival)
        return kn_post_receive(nobody, data);
    struct kn_request *request = kn_transfer_create(&kn_single_receive, nobody, data);
    take_arrival(request, arrival);
    return request;
}

KN_HOT int kn_irecv(void *buf, MPI_Count count, struct kn_type *datatype, int source, int tag,
                    struct kn_channel *comm, struct kn_request **request)
{
    struct kn_data data = kn_data_of(buf, count, datatype);
    *request = post_receive(KN_USER_ENVELOPE(comm, source, tag), &data);
    return MPI_SUCCESS;
}

int kn_recv_init(void *buf, MPI_Count count, struct kn_type *datatype, int source, int tag,
                 struct kn_channel *comm, struct kn_request **request)
{
    struct kn_data data = kn_data_of(buf, count, datatype);
    *request = kn_transfer_create(&persistent_receive, KN_USER_ENVELOPE(comm, source, tag), &data);
    return MPI_SUCCESS;
}

/* The receive that a message of that many bytes meets, out of its queue; or NULL. */
KN_INLINE struct kn_request *meet(struct kn_queues *queues, const struct kn_header *header,
                                  size_t bytes)
{
    struct kn_match_entry *found =
        kn_queue_find_receive(&queues->posted, header->source, header->tag);
    if (kn_unlikely(!found) && kn_unlikely(kn_header_tag(header) != header->tag))
        found = kn_queue_search_receives(&queues->posted, header->source, kn_header_tag(header));
    if (kn_unlikely(!found))
        return NULL;
    kn_queue_remove(&queues->posted, found);
    kn_receiver_is_content = !kn_queue_first(&queues->posted);
    struct kn_request *request = KN_CONTAINER(found, struct kn_request, match);
    request->unmatched = false;
    record_match(request, header->source, header->tag, bytes);
    return request;
}

static void offer_arrived(struct kn_peer *peer, const struct kn_header *header, const void *payload)
{
    struct kn_offer offer;
    memcpy(&offer, payload, sizeof offer);
    struct kn_queues *queues = kn_queues_named(header->context);
    struct kn_request *request = meet(queues, header, offer.bytes);
    if (request)
        accept_offer(request, peer, header->token);
    else
        kn_arrival_create(&queues->unexpected, peer, header, offer.bytes, NULL);
}

static void withdraw_offer(struct kn_peer *peer, const struct kn_header *header)
{
    struct kn_queue *queue = &kn_queues_named(header->context)->unexpected;
    struct kn_arrival *found = kn_overflow_take_offer(queue, peer, header);
    for (struct kn_link *link = queue->entries.last; link && !found; link = link->previous) {
        struct kn_arrival *arrival = KN_CONTAINER(link, struct kn_arrival, match.link);
        if (arrival->peer == peer && arrival->token == header->token) {
            kn_arrival_unqueue(queue, arrival);
            found = arrival;
        }
    }
    if (found) {
        kn_arrival_destroy(found);
        if (peer->transport->pledging)
            peer->transport->pledging->take(peer, header->token, NULL);
        struct kn_header answer = kn_header_of(KN_PACKET_WITHDRAWN, header->token, 0);
        kn_peer_send_copy(peer, &answer, NULL);
    }
}

static KN_NOINLINE void control_arrived(struct kn_peer *peer, const struct kn_header *header,
                                        const void *payload)
{
    if (kn_header_kind(header) >= KN_PACKET_ONE_SIDED) {
        kn_one_sided_handlers.arrived(peer, header, payload);
        return;
    }
    struct kn_acceptance acceptance;
    switch (kn_header_kind(header)) {
    case KN_PACKET_OFFER:
    case KN_PACKET_HELD_BACK:
        offer_arrived(peer, header, payload);
        break;
    case KN_PACKET_ACCEPT:
        memcpy(&acceptance, payload, sizeof acceptance);
        kn_send_accepted(peer, header->token, acceptance);
        break;
    case KN_PACKET_SURVEY:
        kn_watcher->packets.arrived(peer, header, payload);
        break;
    case KN_PACKET_DATA:
        peer->awaited--;
        deliver(kn_request_of_token(header->token), payload);
        break;
    case KN_PACKET_WITHDRAW:
        withdraw_offer(peer, header);
        break;
    case KN_PACKET_WITHDRAWN:
        kn_send_withdrawn(peer, header->token);
        break;
    default:
        peer->throttles_us = kn_header_kind(header) == KN_PACKET_THROTTLE;
        peer->eager_room = 0;
    }
}

KN_HOT void kn_packet_arrived(struct kn_peer *peer, const struct kn_header *header,
                              const void *payload)
{
    kn_activity.packets_received++;
    if (kn_unlikely(kn_header_kind(header) != KN_PACKET_EAGER)) {
        control_arrived(peer, header, payload);
        return;
    }
    size_t bytes = kn_header_length(header);
    struct kn_queues *queues = kn_queues_named(header->context);
    struct kn_request *request = meet(queues, header, bytes);
    if (kn_likely(request))
        deliver(request, payload);
    else
        kn_arrival_create(&queues->unexpected, peer, header, bytes, payload);
}

static void request_filled(struct kn_sink *sink)
{
    kn_request_complete(KN_CONTAINER(sink, struct kn_request, sink));
}

static void arrival_filled(struct kn_sink *sink)
{
    struct kn_arrival *arrival = KN_CONTAINER(sink, struct kn_arrival, sink);
    arrival->incomplete = false;
    if (arrival->taker) {
        deliver(arrival->taker, arrival->sink.data.base);
        kn_arrival_destroy(arrival);
    }
}

static void arrival_fetched(struct kn_request *request, void *arrival)
{
    arrival_filled(&((struct kn_arrival *)arrival)->sink);
}

void kn_arrival_fetch(struct kn_arrival *arrival)
{
    static const struct kn_request_class fetch;
    const uint32_t token = kn_arrival_make_room(arrival);
    struct kn_request *request = kn_request_create(&fetch, NULL, NULL);
    request->sink.data = arrival->sink.data;
    request->status.bytes = (MPI_Count)arrival->bytes;
    kn_request_then(request, arrival_fetched, arrival);
    accept_offer(request, arrival->peer, token);
}

struct kn_sink *kn_packet_arriving(struct kn_peer *peer, const struct kn_header *header)
{
    if (kn_header_kind(header) >= KN_PACKET_ONE_SIDED)
        return kn_one_sided_handlers.arriving(peer, header);
    if (kn_header_kind(header) == KN_PACKET_SURVEY)
        return kn_watcher->packets.arriving(peer, header);
    size_t bytes = kn_header_length(header);
    bool eager = kn_header_kind(header) == KN_PACKET_EAGER;
    struct kn_queues *queues = eager ? kn_queues_named(header->context) : NULL;
    struct kn_request *request =
        eager ? meet(queues, header, bytes) : kn_request_of_token(header->token);
    peer->awaited -= !eager;
    if (!eager || request) {
        request->sink.done = request_filled;
        return &request->sink;
    }
    struct kn_arrival *arrival = kn_arrival_create(&queues->unexpected, peer, header, bytes, NULL);
    arrival->incomplete = true;
    arrival->sink.done = arrival_filled;
    return &arrival->sink;
}
