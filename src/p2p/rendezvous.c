#include "p2p/rendezvous.h"

#include <math.h>

#include "base/memory.h"
#include "gpu/ipc.h"
#include "object/errhandler.h"
#include "p2p/failure.h"
#include "p2p/gpu/gpu.h"
#include "p2p/prompt_send.h"
#include "transport/peer.h"

/* A single copy gives other work a turn after this much. */
enum { BYTES_PER_READ = 4 << 20 };

/* The tag of a FIN after a single copy that only the sender's absence called for. */
enum { WOULD_TAKE_TWO_COPIES = 1 };

struct cts {
    uint64_t bytes;
    /* The receive's. It is wide so that no padding is sent. */
    uint64_t token;
};

/* Without an offer, it ends before that. */
struct gpu_cts {
    struct cts cts;
    struct kn_gpu_export offer;
};

static void payload_left(struct kn_pending_send *pending)
{
    kn_request_complete(KN_CONTAINER(pending, struct kn_request, pending));
}

void kn_send_payload(struct kn_request *send, struct kn_peer *peer, struct kn_header header)
{
    send->pending.header = header;
    send->pending.data = send->destination.data;
    send->pending.data.bytes = kn_header_length(&header);
    send->pending.done = payload_left;
    kn_peer_send(peer, &send->pending);
}

void kn_fail_pending_sends(struct kn_peer *peer)
{
    KN_LIST_FOR_EACH (link, &peer->backlog) {
        struct kn_pending_send *pending = KN_CONTAINER(link, struct kn_pending_send, link);
        if (pending->done == payload_left)
            kn_request_set_peer_error(KN_CONTAINER(pending, struct kn_request, pending), peer);
    }
}

/* No timer is set while there is a poller, so that must see to a peer that does not answer. */
static void wake_sleeping_poller(struct kn_endpoint *endpoint)
{
    if (kn_unlikely(endpoint->poller_sleeps))
        kn_endpoint_wake_poller(endpoint);
}

void kn_rendezvous_send_rts(struct kn_request *send, struct kn_peer *peer, struct kn_header header)
{
    const struct kn_data *data = &send->destination.data;
    const struct kn_single_copy *single_copy = peer->transport->single_copy;
    send->unmatched = true;
    peer->unanswered_rts++;
    kn_endpoint_add_work(peer->endpoint, 1);
    wake_sleeping_poller(peer->endpoint);
    if (kn_header_kind(&header) == KN_PACKET_SYNCHRONOUS) {
        header.length_and_kind |= data->bytes << 8;
        if (kn_peer_try_send(peer, &header, data))
            return;
        header.length_and_kind = KN_PACKET_RTS;
    }
    struct kn_rts rts = {.bytes = data->bytes};
    if (kn_data_gpu(data))
        rts.address = kn_gpu_rts_address(peer, data);
    else if (single_copy)
        rts.address = single_copy->locate(peer, data, send->is_awaited || peer->endpoint->poller);
    header.length_and_kind |= sizeof rts << 8;
    kn_peer_send_rts(peer, &header, &rts, data);
}

static struct kn_request *take_answered_send(struct kn_peer *peer, uint32_t token)
{
    if (peer->transport->rget)
        peer->transport->rget->answered(peer, token);
    peer->unanswered_rts--;
    kn_endpoint_add_work(peer->endpoint, -1);
    struct kn_request *send = kn_request_of_token(token);
    send->unmatched = false;
    return send;
}

void kn_cts_arrived(struct kn_peer *peer, const struct kn_header *header, const void *payload)
{
    struct cts cts;
    memcpy(&cts, payload, sizeof cts);
    kn_note_cts(peer);
    struct kn_request *send = take_answered_send(peer, header->token);
    if (kn_data_gpu(&send->destination.data))
        kn_gpu_send_data(send, peer, cts.token, cts.bytes, NULL);
    else
        kn_send_payload(send, peer, kn_header_of(KN_PACKET_DATA, cts.token, cts.bytes));
}

void kn_gpu_cts_arrived(struct kn_peer *peer, const struct kn_header *header, const void *payload)
{
    struct gpu_cts answer;
    const size_t bytes = kn_header_length(header);
    memcpy(&answer, payload, bytes);
    kn_gpu_send_data(take_answered_send(peer, header->token), peer, answer.cts.token,
                     answer.cts.bytes, bytes == sizeof answer ? &answer.offer : NULL);
}

struct arriving_cts {
    struct kn_destination destination;
    struct kn_peer *peer;
    struct kn_header header;
    struct gpu_cts payload;
};

static void gpu_cts_filled(struct kn_destination *destination)
{
    struct arriving_cts *arriving = (struct arriving_cts *)destination;
    kn_gpu_cts_arrived(arriving->peer, &arriving->header, &arriving->payload);
    free(arriving);
}

struct kn_destination *kn_gpu_cts_arriving(struct kn_peer *peer, const struct kn_header *header)
{
    struct arriving_cts *arriving = KN_NEW(struct arriving_cts);
    *arriving = (struct arriving_cts){
        {kn_data_bytes(&arriving->payload, sizeof arriving->payload), gpu_cts_filled},
        peer,
        .header = *header};
    return &arriving->destination;
}

void kn_fin_arrived(struct kn_peer *peer, const struct kn_header *header, const void *payload)
{
    struct kn_request *send = take_answered_send(peer, header->token);
    if (header->tag == WOULD_TAKE_TWO_COPIES &&
        send->destination.data.bytes > peer->transport->eager_limit)
        kn_note_overlapped_send(peer);
    /* A reply may follow, which its receive can then take straight from the ring. */
    peer->endpoint->may_end_poll = send->is_awaited;
    kn_request_complete(send);
}

void kn_rget_was_read(struct kn_peer *peer, uint32_t token)
{
    const struct kn_header fin = kn_header_of(KN_PACKET_FIN, token, 0);
    kn_packet_arrived(peer, &fin, NULL);
}

void kn_cancelled_arrived(struct kn_peer *peer, const struct kn_header *header, const void *payload)
{
    struct kn_request *send = take_answered_send(peer, header->token);
    if (header->tag != MPI_SUCCESS && send->status.error == MPI_SUCCESS)
        send->status.error =
            kn_error_capture(kn_fail(header->tag, "the receiver has given up the message"));
    send->status.cancelled = send->status.error == MPI_SUCCESS;
    kn_request_complete(send);
}

void kn_rendezvous_fail_send(struct kn_request *send, struct kn_peer *peer)
{
    peer->unanswered_rts--;
    kn_endpoint_add_work(peer->endpoint, -1);
    send->unmatched = false;
    kn_request_set_peer_error(send, peer);
    kn_request_complete(send);
}

struct kn_rts kn_rts_of(const struct kn_header *header, const void *payload)
{
    struct kn_rts rts = {0};
    memcpy(&rts, payload, KN_MIN(kn_header_length(header), sizeof rts));
    return rts;
}

void kn_rendezvous_acknowledge(struct kn_peer *peer, uint32_t token)
{
    const struct kn_header header = kn_header_of(KN_PACKET_FIN, token, 0);
    kn_peer_send_copy(peer, &header, NULL);
}

void kn_rendezvous_refuse(struct kn_peer *peer, uint32_t token, int class)
{
    if (peer->transport->rget)
        peer->transport->rget->take(peer, token, NULL);
    struct kn_header header = kn_header_of(KN_PACKET_CANCELLED, token, 0);
    header.tag = class;
    kn_peer_send_copy(peer, &header, NULL);
}

static void end_receive(struct kn_destination *destination)
{
    struct kn_request *receive = KN_CONTAINER(destination, struct kn_request, destination);
    kn_endpoint_add_work(kn_request_endpoint(receive), -1);
    kn_request_complete(receive);
}

void kn_rendezvous_end_read(struct kn_destination *destination)
{
    const struct kn_request *receive = KN_CONTAINER(destination, struct kn_request, destination);
    kn_rendezvous_acknowledge(receive->rendezvous.peer, receive->rendezvous.token);
    end_receive(destination);
}

void kn_rendezvous_fail_receive(struct kn_request *receive, struct kn_peer *peer)
{
    struct kn_destination *destination = &receive->destination;
    if ((destination->done != kn_rendezvous_end_read && destination->done != end_receive) ||
        receive->rendezvous.peer != peer)
        return;
    peer->unanswered_cts = 0;
    kn_request_set_peer_error(receive, peer);
    end_receive(destination);
}

void kn_rendezvous_send_cts(struct kn_request *receive, const struct kn_gpu_export *offer)
{
    struct kn_peer *peer = receive->rendezvous.peer;
    struct gpu_cts answer;
    answer.cts = (struct cts){(uint64_t)receive->status.bytes, receive->object.handle};
    if (offer)
        answer.offer = *offer;
    const struct kn_header header =
        kn_header_of(kn_data_gpu(&receive->destination.data) ? KN_PACKET_GPU_CTS : KN_PACKET_CTS,
                     receive->rendezvous.token, offer ? sizeof answer : sizeof answer.cts);
    peer->unanswered_cts++;
    kn_peer_send_copy(peer, &header, &answer);
}

void kn_data_arrived(struct kn_peer *peer, const struct kn_header *header, const void *payload)
{
    struct kn_destination *destination = kn_data_arriving(peer, header);
    kn_data_write(&destination->data, 0, payload, kn_header_length(header));
    end_receive(destination);
}

struct kn_destination *kn_data_arriving(struct kn_peer *peer, const struct kn_header *header)
{
    struct kn_destination *destination = &kn_request_of_token(header->token)->destination;
    peer->unanswered_cts--;
    destination->done = end_receive;
    return destination;
}

/* Ends a single copy without the data. */
static void give_up_copy(struct kn_request *receive)
{
    struct kn_peer *peer = receive->rendezvous.peer;
    receive->destination.done = kn_rendezvous_end_read;
    if (peer->failure)
        kn_rendezvous_fail_receive(receive, peer);
    else
        kn_rendezvous_send_cts(receive, NULL);
}

/* It is a task, since a packet handler cannot give up the lock. Until it ends, nothing else may
 * fail the receive. */
static bool copy_from_sender(struct kn_task *task)
{
    struct kn_request *receive = KN_CONTAINER(task, struct kn_request, rendezvous.task);
    struct kn_peer *peer = receive->rendezvous.peer;
    const struct kn_single_copy *single_copy = peer->transport->single_copy;
    const uint64_t location = receive->rendezvous.address;
    const size_t total = (size_t)receive->status.bytes, done = receive->rendezvous.copied;
    const size_t left = total - done, bytes = KN_MIN(left, BYTES_PER_READ);
    if (peer->failure || (!done && !single_copy->is_better(peer, location, total, true))) {
        give_up_copy(receive);
        return true;
    }
    const int64_t began = kn_now();
    bool has_read;
    KN_UNLOCKED(has_read =
                    single_copy->read(peer, location, &receive->destination.data, done, bytes));
    receive->rendezvous.time += kn_now() - began;
    struct kn_header fin = kn_header_of(KN_PACKET_FIN, receive->rendezvous.token, 0);
    if (single_copy->finish && (!has_read || bytes == left) &&
        !single_copy->finish(peer, location, total,
                             has_read ? (float)receive->rendezvous.time / (float)total : INFINITY))
        fin.tag = WOULD_TAKE_TWO_COPIES;
    if (!has_read) {
        give_up_copy(receive);
    } else if (bytes < left) {
        receive->rendezvous.copied += bytes;
        kn_task_enqueue(peer->endpoint, task);
    } else {
        kn_peer_send_copy(peer, &fin, NULL);
        end_receive(&receive->destination);
    }
    return true;
}

void kn_rendezvous_answer(struct kn_request *receive, struct kn_peer *peer, uint32_t token,
                          uint64_t address)
{
    const struct kn_transport *transport = peer->transport;
    receive->rendezvous.peer = peer;
    receive->rendezvous.token = token;
    receive->destination.done = kn_rendezvous_end_read;
    kn_endpoint_add_work(peer->endpoint, 1);
    wake_sleeping_poller(peer->endpoint);
    if (kn_unlikely(peer->failure)) {
        kn_rendezvous_fail_receive(receive, peer);
        return;
    }
    if (transport->rget) {
        receive->destination.done =
            transport->rget->answers_rts ? end_receive : kn_rendezvous_end_read;
        if (transport->rget->take(peer, token, &receive->destination))
            return;
    }
    if (!receive->status.bytes) {
        kn_rendezvous_end_read(&receive->destination);
    } else if (kn_unlikely(kn_rts_is_from_gpu(address) ||
                           kn_data_gpu(&receive->destination.data))) {
        kn_gpu_answer(receive, address);
    } else if (address && transport->single_copy->is_better(peer, address,
                                                            (size_t)receive->status.bytes, false)) {
        receive->destination.done = NULL;
        receive->rendezvous.address = address;
        receive->rendezvous.copied = 0;
        receive->rendezvous.time = 0;
        receive->rendezvous.task = (struct kn_task){.run = copy_from_sender};
        kn_task_enqueue(peer->endpoint, &receive->rendezvous.task);
    } else {
        kn_rendezvous_send_cts(receive, NULL);
    }
}
