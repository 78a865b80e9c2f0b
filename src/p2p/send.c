/* Sending messages. */
#include "core_api.h"
#include "p2p/buffer.h"
#include "p2p/counters.h"
#include "p2p/packet.h"
#include "p2p/transfer.h"
#include "transport/peer.h"

/* After sending this much at once, a rank polls, to learn whether it is throttled. Each message
 * counts for what it may take in the receiver's queue. */
enum { EAGER_ROOM = 1 << 20, MESSAGE_OVERHEAD = 256 };

KN_INLINE struct kn_header header_to(const struct kn_envelope *to, enum kn_packet_kind kind,
                                     uint32_t token, size_t length)
{
    return (struct kn_header){.token = token,
                              .context = kn_envelope_context(to),
                              .source = to->comm->rank,
                              .tag = to->tag,
                              .length_and_kind = kn_header_of(kind, token, length).length_and_kind};
}

KN_INLINE int proc_of(const struct kn_envelope *to)
{
    return kn_procs_at(&to->comm->peers, to->rank);
}

static KN_NOINLINE bool renew_eager_room(struct kn_peer *peer)
{
    if (peer->messages_sent && kn_transports_poll())
        kn_wake_threads();
    /* The receiver cannot object to what it has not seen, so a backlog must leave first. */
    if (peer->throttles_us || (peer->messages_sent && peer->backlog.first))
        return false;
    peer->eager_room = EAGER_ROOM;
    return true;
}

KN_INLINE bool may_be_eager(struct kn_peer *peer, size_t bytes)
{
    return bytes <= peer->transport->eager_limit &&
           (kn_likely(peer->eager_room > 0) || renew_eager_room(peer));
}

KN_INLINE void count_message(struct kn_peer *peer, size_t bytes)
{
    peer->eager_room -= (ptrdiff_t)(bytes + MESSAGE_OVERHEAD);
    peer->messages_sent++;
    peer->bytes_sent += bytes;
}

struct kn_traffic kn_count_sent(const struct kn_transport *transport)
{
    struct kn_traffic total = {0};
    for (size_t proc = 0; proc < kn_peers.capacity; proc++) {
        const struct kn_peer *peer = kn_peers.table[proc];
        if (peer && peer->transport == transport) {
            total.messages += peer->messages_sent;
            total.bytes += peer->bytes_sent;
        }
    }
    return total;
}

/* A small message through shared memory, with no call. */
KN_INLINE bool try_quickly(const struct kn_envelope *to, const struct kn_data *data)
{
    if (kn_unlikely(to->rank == MPI_PROC_NULL))
        return true;
    struct kn_peer *peer = kn_peer_if_known(proc_of(to));
    if (kn_unlikely(!peer) || kn_unlikely(peer->transport != &kn_transport_shm) ||
        kn_unlikely(peer->backlog.first) || kn_unlikely(peer->eager_room <= 0))
        return false;
    struct kn_header header = header_to(to, KN_PACKET_EAGER, 0, data->bytes);
    if (!kn_ring_try_send_small(peer->link, &header, data))
        return false;
    kn_activity.packets_sent++;
    count_message(peer, data->bytes);
    return true;
}

static KN_NOINLINE bool try_any_transport(const struct kn_envelope *to, const struct kn_data *data)
{
    struct kn_peer *peer = kn_peer_of(proc_of(to));
    struct kn_header header = header_to(to, KN_PACKET_EAGER, 0, data->bytes);
    if (!may_be_eager(peer, data->bytes) || !kn_peer_try_send(peer, &header, data))
        return false;
    count_message(peer, data->bytes);
    return true;
}

KN_INLINE bool try_transmit(const struct kn_envelope *to, const struct kn_data *data)
{
    return kn_likely(try_quickly(to, data)) || try_any_transport(KN_SPILL(to, data));
}

bool kn_try_transmit(const struct kn_envelope *to, const struct kn_data *data)
{
    return try_transmit(to, data);
}

static void parcel_left(struct kn_pending_send *pending)
{
    kn_request_complete(KN_CONTAINER(pending, struct kn_request, pending));
}

static void send_payload(struct kn_request *request, struct kn_peer *peer, struct kn_header header)
{
    request->pending.header = header;
    request->pending.data = request->destination.data;
    request->pending.data.bytes = kn_header_length(&header);
    request->pending.done = parcel_left;
    kn_peer_send(peer, &request->pending);
}

static bool try_pledge(struct kn_peer *peer, const struct kn_header *header,
                       const struct kn_data *data)
{
    const struct kn_rget *rget = peer->transport->rget;
    bool sent = rget && !peer->backlog.first && rget->try_send_rts(peer, header, data);
    kn_activity.packets_sent += sent;
    return sent;
}

static int start_send(struct kn_request *request)
{
    const struct kn_envelope *to = &request->envelope;
    if (to->rank == MPI_PROC_NULL || request->mode == KN_SEND_BUFFERED) {
        if (to->rank != MPI_PROC_NULL)
            KN_TRY(kn_send_buffered(to, &request->destination.data));
        kn_request_complete(request);
        return MPI_SUCCESS;
    }
    struct kn_peer *peer = kn_peer_of(proc_of(to));
    struct kn_rts offer = {request->destination.data.bytes};
    bool eager = request->mode == KN_SEND_STANDARD && may_be_eager(peer, offer.bytes);
    count_message(peer, offer.bytes);
    if (eager) {
        send_payload(request, peer, header_to(to, KN_PACKET_EAGER, 0, offer.bytes));
    } else {
        const bool is_short =
            request->mode == KN_SEND_STANDARD && offer.bytes <= peer->transport->eager_limit;
        struct kn_header header = header_to(to, is_short ? KN_PACKET_THROTTLED_RTS : KN_PACKET_RTS,
                                            request->object.handle, sizeof offer);
        request->unmatched = true;
        if (!try_pledge(peer, &header, &request->destination.data))
            kn_peer_send_copy(peer, &header, &offer);
    }
    return MPI_SUCCESS;
}

static struct kn_request *end_offer(struct kn_peer *peer, uint32_t token)
{
    if (peer->transport->rget)
        peer->transport->rget->answered(peer, token);
    struct kn_request *request = kn_request_of_token(token);
    request->unmatched = false;
    return request;
}

void kn_send_accepted(struct kn_peer *peer, uint32_t token, struct kn_cts acceptance)
{
    struct kn_request *request = end_offer(peer, token);
    if (acceptance.bytes)
        send_payload(request, peer,
                     kn_header_of(KN_PACKET_DATA, acceptance.token, acceptance.bytes));
    else
        kn_request_complete(request);
}

/* The receiver answers only if the offer is still unmatched; else its acceptance is on the way. */
static int cancel_send(struct kn_request *request)
{
    if (request->unmatched) {
        const struct kn_envelope *to = &request->envelope;
        struct kn_header header = header_to(to, KN_PACKET_CANCEL, request->object.handle, 0);
        kn_peer_send_copy(kn_peer_of(proc_of(to)), &header, NULL);
    }
    return MPI_SUCCESS;
}

void kn_send_withdrawn(struct kn_peer *peer, uint32_t token)
{
    struct kn_request *request = end_offer(peer, token);
    request->status.cancelled = true;
    kn_request_complete(request);
}

static const struct kn_request_class single_send = {.cancel = cancel_send,
                                                    .release = kn_transfer_release};
static const struct kn_request_class persistent_send = {
    .start = start_send, .cancel = cancel_send, .release = kn_transfer_release};

bool kn_request_is_send(const struct kn_request *request)
{
    return request->class == &single_send || request->class == &persistent_send;
}

struct kn_request *kn_post_send(const struct kn_envelope *to, const struct kn_data *data,
                                enum kn_send_mode mode)
{
    struct kn_request *request = kn_transfer_create(&single_send, to, data);
    request->mode = mode;
    start_send(request);
    return request;
}

static KN_NOINLINE struct kn_request *post_standard(const struct kn_envelope *to,
                                                    const struct kn_data *data)
{
    return kn_post_send(to, data, KN_SEND_STANDARD);
}

KN_INLINE int transmit(const struct kn_envelope *to, const struct kn_data *data)
{
    return try_transmit(to, data) ? MPI_SUCCESS
                                  : kn_request_finish(post_standard(KN_SPILL(to, data)), NULL);
}

int kn_transmit(const struct kn_envelope *to, const struct kn_data *data)
{
    return transmit(to, data);
}

KN_HOT int kn_send(const void *buf, MPI_Count count, struct kn_type *datatype, int dest, int tag,
                   struct kn_comm_base *comm)
{
    struct kn_data data = kn_data_of(buf, count, datatype);
    return transmit(KN_USER_ENVELOPE(comm, dest, tag), &data);
}

KN_HOT int kn_isend(const void *buf, MPI_Count count, struct kn_type *datatype, int dest, int tag,
                    struct kn_comm_base *comm, struct kn_request **request)
{
    struct kn_data data = kn_data_of(buf, count, datatype);
    const struct kn_envelope *to = KN_USER_ENVELOPE(comm, dest, tag);
    *request = try_transmit(to, &data) ? &kn_request_done : post_standard(KN_SPILL(to, &data));
    return MPI_SUCCESS;
}

int kn_issend(const void *buf, MPI_Count count, struct kn_type *datatype, int dest, int tag,
              struct kn_comm_base *comm, struct kn_request **request)
{
    struct kn_data data = kn_data_of(buf, count, datatype);
    *request = kn_post_send(KN_USER_ENVELOPE(comm, dest, tag), &data, KN_SEND_SYNCHRONOUS);
    return MPI_SUCCESS;
}

int kn_ssend(const void *buf, MPI_Count count, struct kn_type *datatype, int dest, int tag,
             struct kn_comm_base *comm)
{
    struct kn_request *request;
    KN_TRY(kn_issend(buf, count, datatype, dest, tag, comm, &request));
    return kn_request_finish(request, NULL);
}

int kn_send_init(int mode, const void *buf, MPI_Count count, struct kn_type *datatype, int dest,
                 int tag, struct kn_comm_base *comm, struct kn_request **request)
{
    struct kn_data data = kn_data_of(buf, count, datatype);
    *request = kn_transfer_create(&persistent_send, KN_USER_ENVELOPE(comm, dest, tag), &data);
    (*request)->mode = mode;
    return MPI_SUCCESS;
}
