/* Receiving messages: posting receives, and matching them with the packets that arrive. */
#include "p2p/receive.h"

#include <assert.h>
#include <math.h>
#include <stdio.h>

#include "core_api.h"
#include "object/errhandler.h"
#include "p2p/context.h"
#include "p2p/failure.h"
#include "p2p/flow_control.h"
#include "p2p/gpu/gpu.h"
#include "p2p/overflow.h"
#include "p2p/rendezvous.h"
#include "p2p/takeover.h"
#include "p2p/transfer.h"
#include "transport/peer.h"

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

static KN_NOINLINE void deliver_to_gpu(struct kn_request *request, const void *payload)
{
    const int rc =
        kn_any_write(&request->destination.data, 0, payload, (size_t)request->status.bytes);
    if (rc != MPI_SUCCESS)
        request->status.error = kn_error_capture(rc);
}

KN_INLINE void deliver(struct kn_endpoint *endpoint, struct kn_request *request,
                       const void *payload)
{
    const struct kn_data *data = &request->destination.data;
    size_t bytes = (size_t)request->status.bytes;
    if (kn_likely(bytes <= KN_SMALL_PAYLOAD && !data->type))
        kn_copy_small(data->base, payload, bytes);
    else if (kn_data_gpu(data))
        deliver_to_gpu(request, payload);
    else
        kn_data_write(data, 0, payload, bytes);
    kn_request_complete_on(endpoint, request);
}

/* If nothing else has, the peer's GPU has failed. */
static KN_COLD void fail_for_lost(struct kn_request *request, const struct kn_unexpected *message)
{
    if (message->peer->failure)
        kn_request_set_peer_error(request, message->peer);
    else if (kn_envelope_has_fault(&request->envelope))
        request->status.error = kn_error_capture(kn_fail_for_comm(request->envelope.comm));
    else
        request->status.error = kn_error_capture(kn_fail_for_senders_gpu(message->peer));
    kn_request_complete(request);
}

static KN_NOINLINE void take_unexpected(struct kn_request *request, struct kn_unexpected *message)
{
    record_match(request, message->match.source, message->match.tag, message->bytes);
    if (message->is_synchronous) {
        kn_rendezvous_acknowledge(message->peer, message->token);
        message->token = 0;
    }
    if (message->incomplete) {
        message->receive = request;
        request->destination.done = NULL;
        return;
    }
    if (kn_unlikely(message->is_lost))
        fail_for_lost(request, message);
    else if (message->token)
        kn_rendezvous_answer(request, message->peer, message->token, message->address);
    else
        deliver(kn_request_endpoint(request), request, message->destination.data.base);
    kn_unexpected_destroy(message);
}

static KN_NOINLINE void heed_alerts(struct kn_request *request, bool is_for_user)
{
    if (kn_unlikely(kn_request_endpoint(request)->has_faults))
        kn_review_posted_receive(request);
    if (is_for_user)
        kn_takeover_review_slowly(kn_request_endpoint(request));
}

/* With `is_for_user`, the caller returns to the application next. A sender of this node then wakes
 * the progress thread by itself, unless it has tried already. */
KN_INLINE void post(struct kn_control_block *control, struct kn_queues *queues,
                    struct kn_request *request, const struct kn_envelope *from, bool is_for_user)
{
    control->posted_receives++;
    request->unmatched = true;
    kn_queue_append(&queues->posted, &request->match, from->rank, from->tag);
    if (kn_unlikely(atomic_load_explicit(&control->alerts, memory_order_relaxed)))
        heed_alerts(request, is_for_user);
}

KN_INLINE void start_receive(struct kn_request *request, const struct kn_envelope *from,
                             bool is_for_user)
{
    if (kn_unlikely(from->rank == MPI_PROC_NULL)) {
        request->status = KN_STATUS_NOBODY;
        /* MPI_MESSAGE_NO_PROC has no communicator. */
        if (from->comm && kn_comm_base_is_revoked(from->comm))
            request->status.error = kn_error_capture(kn_fail_for_comm(from->comm));
        kn_request_complete(request);
        return;
    }
    struct kn_queues *queues = queues_of(from);
    struct kn_unexpected *found =
        kn_queue_first(&queues->unexpected) && !kn_envelope_has_fault(from)
            ? kn_unexpected_take(&queues->unexpected, from->rank, from->tag)
            : NULL;
    if (found) {
        take_unexpected(request, found);
        if (is_for_user && kn_unlikely(request->phase == KN_REQUEST_ACTIVE))
            kn_takeover_review_slowly(kn_request_endpoint(request));
        return;
    }
    post(kn_request_endpoint(request)->control, queues, request, from, is_for_user);
}

static int restart_receive(struct kn_request *request)
{
    start_receive(request, &request->envelope, false);
    return MPI_SUCCESS;
}

static void unpost(struct kn_request *request)
{
    kn_queue_remove(&queues_of(&request->envelope)->posted, &request->match);
    kn_request_endpoint(request)->control->posted_receives--;
    request->unmatched = false;
    request->status = KN_STATUS_EMPTY;
}

static int cancel_receive(struct kn_request *request)
{
    if (request->unmatched) {
        unpost(request);
        request->status.cancelled = true;
        kn_request_complete(request);
    }
    return MPI_SUCCESS;
}

void kn_fail_posted_receive(struct kn_request *receive, int error)
{
    unpost(receive);
    receive->status.error = kn_error_capture(error);
    kn_request_complete(receive);
}

static const struct kn_request_class single_receive = {.cancel = cancel_receive,
                                                       .release = kn_transfer_release};
const struct kn_request_class kn_contiguous_receive = {.cancel = cancel_receive,
                                                       .release = kn_transfer_release};
static const struct kn_request_class persistent_receive = {
    .start = restart_receive, .cancel = cancel_receive, .release = kn_transfer_release};

/* See kn_unexpected_fetch(). */
static const struct kn_request_class fetch;

bool kn_request_is_receive(const struct kn_request *request)
{
    const struct kn_request_class *class = kn_request_own_class(request);
    return class == &single_receive || class == &kn_contiguous_receive ||
           class == &persistent_receive || class == &fetch;
}

KN_INLINE const struct kn_request_class *class_for(const struct kn_data *data)
{
    return kn_unlikely(data->type) ? &single_receive : &kn_contiguous_receive;
}

struct kn_request *kn_post_receive(const struct kn_envelope *from, const struct kn_data *data)
{
    assert(!from->comm || from->comm->object.lock == kn_held_lock());
    struct kn_request *request = kn_transfer_create(class_for(data), from, data);
    start_receive(request, from, false);
    return request;
}

struct kn_request *kn_receive_unexpected(struct kn_comm_base *comm, struct kn_unexpected *message,
                                         const struct kn_data *data)
{
    const struct kn_envelope *nobody = KN_USER_ENVELOPE(comm, MPI_PROC_NULL, MPI_ANY_TAG);
    if (!message)
        return kn_post_receive(nobody, data);
    struct kn_request *request = kn_transfer_create(class_for(data), nobody, data);
    take_unexpected(request, message);
    return request;
}

static KN_NOINLINE struct kn_request *post_for_user(const struct kn_envelope *from,
                                                    const struct kn_data *data)
{
    struct kn_request *request = kn_transfer_create(class_for(data), from, data);
    start_receive(request, from, true);
    return request;
}

static KN_NOINLINE int post_any(void *buf, MPI_Count count, struct kn_type *datatype, int source,
                                int tag, struct kn_comm_base *comm, struct kn_request **request)
{
    KN_USER_DATA(data, buf, source == MPI_PROC_NULL ? 0 : count, datatype);
    *request = post_for_user(KN_USER_ENVELOPE(comm, source, tag), &data);
    return MPI_SUCCESS;
}

/* With no unexpected message to look at, it stores only what a posted receive needs. */
KN_HOT int kn_irecv(void *buf, MPI_Count count, struct kn_type *datatype, int source, int tag,
                    struct kn_comm_base *comm, struct kn_request **request)
{
    if (kn_gpu_may_be_loaded())
        return post_any(buf, count, datatype, source, tag, comm, request);
    struct kn_data data = kn_data_of(buf, count, datatype);
    const struct kn_envelope *from = KN_USER_ENVELOPE(comm, source, tag);
    struct kn_endpoint *endpoint = kn_endpoint_of(comm);
    struct kn_control_block *control = endpoint->control;
    struct kn_queues *queues = queues_of(from);
    if (kn_unlikely(source == MPI_PROC_NULL) || kn_unlikely(kn_queue_first(&queues->unexpected))) {
        *request = post_for_user(KN_SPILL(from, &data));
        return MPI_SUCCESS;
    }
    struct kn_request *receive = *request = kn_request_take_spare(endpoint, class_for(&data), comm);
    /* A match sets the rest of the status, and so does unpost(). */
    receive->status.error = MPI_SUCCESS;
    receive->status.cancelled = false;
    receive->envelope = *from;
    receive->destination.data = data;
    if (kn_unlikely(data.type))
        kn_retain(data.type);
    post(control, queues, receive, from, true);
    return MPI_SUCCESS;
}

int kn_recv_init(void *buf, MPI_Count count, struct kn_type *datatype, int source, int tag,
                 struct kn_comm_base *comm, struct kn_request **request)
{
    KN_USER_DATA(data, buf, count, datatype);
    *request = kn_transfer_create(&persistent_receive, KN_USER_ENVELOPE(comm, source, tag), &data);
    return MPI_SUCCESS;
}

/* The receive that a message of that many bytes matches, out of its queue; or NULL. */
KN_INLINE struct kn_request *match(struct kn_endpoint *endpoint, struct kn_queues *queues,
                                   const struct kn_header *header, size_t bytes)
{
    struct kn_match_entry *found =
        kn_queue_find_receive(&queues->posted, header->source, header->tag);
    if (kn_unlikely(!found) && kn_unlikely(kn_header_tag(header) != header->tag))
        found = kn_queue_search_receives(&queues->posted, header->source, kn_header_tag(header));
    if (kn_unlikely(!found))
        return NULL;
    endpoint->control->posted_receives--;
    kn_queue_remove(&queues->posted, found);
    endpoint->may_end_poll = !kn_queue_first(&queues->posted);
    struct kn_request *request = KN_CONTAINER(found, struct kn_request, match);
    request->unmatched = false;
    record_match(request, header->source, header->tag, bytes);
    return request;
}

/* Returns the message if it is unexpected, and not in an overflow's compact form. */
static struct kn_unexpected *take_rts(struct kn_peer *peer, const struct kn_header *header,
                                      const void *payload)
{
    const struct kn_rts rts = kn_rts_of(header, payload);
    struct kn_queues *queues = kn_queues_named(peer->endpoint, header->context);
    struct kn_request *request = match(peer->endpoint, queues, header, rts.bytes);
    if (request) {
        kn_rendezvous_answer(request, peer, header->token, rts.address);
        return NULL;
    }
    struct kn_unexpected *message =
        kn_unexpected_create(&queues->unexpected, peer, header, rts.bytes, NULL);
    if (message)
        message->address = rts.address;
    return message;
}

void kn_rts_arrived(struct kn_peer *peer, const struct kn_header *header, const void *payload)
{
    take_rts(peer, header, payload);
}

/* The program may count on such a send's completing with no receive. */
void kn_invited_rts_arrived(struct kn_peer *peer, const struct kn_header *header,
                            const void *payload)
{
    struct kn_unexpected *message = take_rts(peer, header, payload);
    if (!message)
        return;
    peer->transport->single_copy->finish(peer, message->address, message->bytes, INFINITY);
    kn_unexpected_fetch(message);
}

void kn_cancel_arrived(struct kn_peer *peer, const struct kn_header *header, const void *payload)
{
    struct kn_queue *queue = &kn_queues_named(peer->endpoint, header->context)->unexpected;
    struct kn_unexpected *found = kn_overflow_take_rts(queue, peer, header);
    for (struct kn_link *link = queue->entries.last; link && !found; link = link->previous) {
        struct kn_unexpected *message = KN_CONTAINER(link, struct kn_unexpected, match.link);
        if (message->peer == peer && message->token == header->token) {
            kn_unexpected_unqueue(queue, message);
            found = message;
        }
    }
    if (found) {
        kn_unexpected_destroy(found);
        kn_rendezvous_refuse(peer, header->token, MPI_SUCCESS);
    }
}

KN_HOT void kn_eager_arrived(struct kn_peer *peer, const struct kn_header *header,
                             const void *payload)
{
    size_t bytes = kn_header_length(header);
    struct kn_endpoint *endpoint = peer->endpoint;
    struct kn_queues *queues = kn_queues_named(endpoint, header->context);
    struct kn_request *request = match(endpoint, queues, header, bytes);
    if (kn_likely(request))
        deliver(endpoint, request, payload);
    else
        kn_unexpected_create(&queues->unexpected, peer, header, bytes, payload);
}

void kn_synchronous_arrived(struct kn_peer *peer, const struct kn_header *header,
                            const void *payload)
{
    const size_t bytes = kn_header_length(header);
    struct kn_queues *queues = kn_queues_named(peer->endpoint, header->context);
    struct kn_request *request = match(peer->endpoint, queues, header, bytes);
    if (!request) {
        kn_unexpected_create(&queues->unexpected, peer, header, bytes, payload);
        return;
    }
    kn_rendezvous_acknowledge(peer, header->token);
    deliver(peer->endpoint, request, payload);
}

static void request_filled(struct kn_destination *destination)
{
    kn_endpoint_add_work(kn_held_endpoint(), -1);
    kn_request_complete(KN_CONTAINER(destination, struct kn_request, destination));
}

static void complete_unexpected(struct kn_unexpected *message)
{
    message->incomplete = false;
    if (!message->receive)
        return;
    if (kn_unlikely(message->is_lost))
        fail_for_lost(message->receive, message);
    else
        deliver(kn_request_endpoint(message->receive), message->receive,
                message->destination.data.base);
    kn_unexpected_destroy(message);
}

static void unexpected_filled(struct kn_destination *destination)
{
    kn_endpoint_add_work(kn_held_endpoint(), -1);
    complete_unexpected(KN_CONTAINER(destination, struct kn_unexpected, destination));
}

void kn_eager_fail(struct kn_peer *peer, struct kn_destination *unfinished)
{
    if (unfinished->done == request_filled)
        kn_request_set_peer_error(KN_CONTAINER(unfinished, struct kn_request, destination), peer);
    else if (unfinished->done == unexpected_filled)
        KN_CONTAINER(unfinished, struct kn_unexpected, destination)->is_lost = true;
    else
        return;
    unfinished->done(unfinished);
}

static void unexpected_fetched(struct kn_request *request, void *message)
{
    ((struct kn_unexpected *)message)->is_lost = request->status.error != MPI_SUCCESS;
    complete_unexpected(message);
    kn_flow_end_fetch(kn_request_endpoint(request));
}

void kn_unexpected_fetch(struct kn_unexpected *message)
{
    const uint32_t token = kn_unexpected_make_room(message);
    struct kn_request *request = kn_request_create(&fetch, NULL, NULL);
    request->unmatched = false;
    request->destination.data = message->destination.data;
    request->status.bytes = (MPI_Count)message->bytes;
    kn_request_then(request, unexpected_fetched, message);
    kn_rendezvous_answer(request, message->peer, token, 0);
}

struct kn_destination *kn_eager_arriving(struct kn_peer *peer, const struct kn_header *header)
{
    size_t bytes = kn_header_length(header);
    struct kn_queues *queues = kn_queues_named(peer->endpoint, header->context);
    struct kn_request *request = match(peer->endpoint, queues, header, bytes);
    kn_endpoint_add_work(peer->endpoint, 1);
    if (request && kn_header_kind(header) == KN_PACKET_SYNCHRONOUS)
        kn_rendezvous_acknowledge(peer, header->token);
    if (request && !kn_data_gpu(&request->destination.data)) {
        request->destination.done = request_filled;
        return &request->destination;
    }
    /* A GPU takes it whole, in one copy. */
    struct kn_unexpected *message =
        request ? kn_unexpected_allocate(peer, bytes, 0)
                : kn_unexpected_create(&queues->unexpected, peer, header, bytes, NULL);
    if (request) {
        message->receive = request;
        request->destination.done = NULL;
    }
    message->incomplete = true;
    message->destination.done = unexpected_filled;
    return &message->destination;
}
