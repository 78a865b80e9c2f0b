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
    return &envelope->comm->context->subcontexts[envelope->subcontext];
}

static KN_NOINLINE void report_truncation(struct kn_request *request, size_t bytes)
{
    struct kn_status *status = &request->status;
    status->bytes = (MPI_Count)request->destination.data.bytes;
    char tag[32] = "";
    if (request->envelope.subcontext == KN_SUBCONTEXT_USER)
        snprintf(tag, sizeof tag, " with tag %d", status->tag);
    status->error = kn_error_capture(kn_fail(
        MPI_ERR_TRUNCATE, "the message from rank %d%s has %zu bytes, but the buffer holds %zu",
        status->source, tag, bytes, request->destination.data.bytes));
}

KN_INLINE void record_match(struct kn_request *request, int source, int tag, size_t bytes)
{
    request->status.source = source;
    request->status.tag = tag;
    request->status.bytes = (MPI_Count)bytes;
    if (kn_unlikely(bytes > request->destination.data.bytes))
        report_truncation(request, bytes);
}

KN_INLINE void deliver(struct kn_request *request, const void *payload)
{
    const struct kn_data *data = &request->destination.data;
    size_t bytes = (size_t)request->status.bytes;
    if (kn_likely(bytes <= KN_SMALL_PAYLOAD && !data->type))
        kn_copy_small(data->base, payload, bytes);
    else
        kn_data_write(data, 0, payload, bytes);
    kn_request_complete(request);
}

static void ask_for(struct kn_request *request, struct kn_peer *peer, uint32_t token, size_t bytes)
{
    struct kn_cts acceptance = {bytes, request->object.handle};
    struct kn_header header = kn_header_of(KN_PACKET_CTS, token, sizeof acceptance);
    peer->awaited += acceptance.bytes > 0;
    kn_peer_send_copy(peer, &header, &acceptance);
    if (!acceptance.bytes)
        kn_request_complete(request);
}

static void pledge_read(struct kn_destination *destination)
{
    struct kn_request *request = KN_CONTAINER(destination, struct kn_request, destination);
    ask_for(request, request->pledge.peer, request->pledge.token, 0);
}

static void accept_offer(struct kn_request *request, struct kn_peer *peer, uint32_t token)
{
    if (peer->transport->rget) {
        request->pledge.peer = peer;
        request->pledge.token = token;
        request->destination.done = pledge_read;
        if (peer->transport->rget->take(peer, token, &request->destination))
            return;
    }
    ask_for(request, peer, token, (size_t)request->status.bytes);
}

static KN_NOINLINE void take_unexpected(struct kn_request *request, struct kn_unexpected *message)
{
    record_match(request, message->match.source, message->match.tag, message->bytes);
    if (message->incomplete) {
        message->taker = request;
        return;
    }
    if (message->token)
        accept_offer(request, message->peer, message->token);
    else
        deliver(request, message->destination.data.base);
    kn_unexpected_destroy(message);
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
    struct kn_unexpected *found = kn_unexpected_take(&queues->unexpected, from->rank, from->tag);
    if (found) {
        take_unexpected(request, found);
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

struct kn_request *kn_receive_unexpected(struct kn_comm_base *comm, struct kn_unexpected *message,
                                         const struct kn_data *data)
{
    const struct kn_envelope *nobody = KN_USER_ENVELOPE(comm, MPI_PROC_NULL, MPI_ANY_TAG);
    if (!message)
        return kn_post_receive(nobody, data);
    struct kn_request *request = kn_transfer_create(&kn_single_receive, nobody, data);
    take_unexpected(request, message);
    return request;
}

KN_HOT int kn_irecv(void *buf, MPI_Count count, struct kn_type *datatype, int source, int tag,
                    struct kn_comm_base *comm, struct kn_request **request)
{
    struct kn_data data = kn_data_of(buf, count, datatype);
    *request = post_receive(KN_USER_ENVELOPE(comm, source, tag), &data);
    return MPI_SUCCESS;
}

int kn_recv_init(void *buf, MPI_Count count, struct kn_type *datatype, int source, int tag,
                 struct kn_comm_base *comm, struct kn_request **request)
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
    struct kn_rts offer;
    memcpy(&offer, payload, sizeof offer);
    struct kn_queues *queues = kn_queues_named(header->context);
    struct kn_request *request = meet(queues, header, offer.bytes);
    if (request)
        accept_offer(request, peer, header->token);
    else
        kn_unexpected_create(&queues->unexpected, peer, header, offer.bytes, NULL);
}

static void withdraw_offer(struct kn_peer *peer, const struct kn_header *header)
{
    struct kn_queue *queue = &kn_queues_named(header->context)->unexpected;
    struct kn_unexpected *found = kn_overflow_take_offer(queue, peer, header);
    for (struct kn_link *link = queue->entries.last; link && !found; link = link->previous) {
        struct kn_unexpected *message = KN_CONTAINER(link, struct kn_unexpected, match.link);
        if (message->peer == peer && message->token == header->token) {
            kn_unexpected_unqueue(queue, message);
            found = message;
        }
    }
    if (found) {
        kn_unexpected_destroy(found);
        if (peer->transport->rget)
            peer->transport->rget->take(peer, header->token, NULL);
        struct kn_header answer = kn_header_of(KN_PACKET_CANCELLED, header->token, 0);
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
    struct kn_cts acceptance;
    switch (kn_header_kind(header)) {
    case KN_PACKET_RTS:
    case KN_PACKET_THROTTLED_RTS:
        offer_arrived(peer, header, payload);
        break;
    case KN_PACKET_CTS:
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
    case KN_PACKET_CANCEL:
        withdraw_offer(peer, header);
        break;
    case KN_PACKET_CANCELLED:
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
        kn_unexpected_create(&queues->unexpected, peer, header, bytes, payload);
}

static void request_filled(struct kn_destination *destination)
{
    kn_request_complete(KN_CONTAINER(destination, struct kn_request, destination));
}

static void unexpected_filled(struct kn_destination *destination)
{
    struct kn_unexpected *message = KN_CONTAINER(destination, struct kn_unexpected, destination);
    message->incomplete = false;
    if (message->taker) {
        deliver(message->taker, message->destination.data.base);
        kn_unexpected_destroy(message);
    }
}

static void unexpected_fetched(struct kn_request *request, void *message)
{
    unexpected_filled(&((struct kn_unexpected *)message)->destination);
}

void kn_unexpected_fetch(struct kn_unexpected *message)
{
    static const struct kn_request_class fetch;
    const uint32_t token = kn_unexpected_make_room(message);
    struct kn_request *request = kn_request_create(&fetch, NULL, NULL);
    request->destination.data = message->destination.data;
    request->status.bytes = (MPI_Count)message->bytes;
    kn_request_then(request, unexpected_fetched, message);
    accept_offer(request, message->peer, token);
}

struct kn_destination *kn_packet_arriving(struct kn_peer *peer, const struct kn_header *header)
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
        request->destination.done = request_filled;
        return &request->destination;
    }
    struct kn_unexpected *message =
        kn_unexpected_create(&queues->unexpected, peer, header, bytes, NULL);
    message->incomplete = true;
    message->destination.done = unexpected_filled;
    return &message->destination;
}
