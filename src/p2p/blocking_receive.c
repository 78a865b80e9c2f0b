/* A blocking receive. When its message is the next in a shared-memory ring and no other receive or
 * message could come first, it needs no request and no queue. */
#include "core_api.h"
#include "p2p/context.h"
#include "p2p/rendezvous.h"
#include "p2p/takeover.h"
#include "p2p/transfer.h"
#include "transport/peer.h"

/* A few microseconds, for which all other progress can wait. */
enum { SPINS = 128 };

KN_INLINE struct kn_shm_link *ring_to_poll(const struct kn_envelope *from)
{
    if (from->rank < 0)
        return NULL;
    const struct kn_queues *queues = &from->comm->context->subcontexts[from->subcontext];
    const struct kn_peer *peer =
        kn_peer_if_known(kn_endpoint_of(from->comm), kn_quick_proc(from->comm, from->rank));
    if (kn_unlikely(!peer) || kn_unlikely(peer->transport != &kn_transport_shm) ||
        kn_unlikely(kn_queue_first(&queues->posted)) ||
        kn_unlikely(kn_queue_first(&queues->unexpected)))
        return NULL;
    struct kn_shm_link *link = peer->link;
    return kn_likely(link->in.ring) && kn_likely(!link->received) ? link : NULL;
}

KN_INLINE bool await_packet(const struct kn_endpoint *endpoint, const struct kn_shm_link *link,
                            size_t bytes)
{
    if (kn_ring_has_packet(link))
        return true;
    /* A sender accepts an invitation only from a rank that it sees waiting. */
    if (!kn_endpoint_may_spin(endpoint) || endpoint->work ||
        kn_chooses_single_copy(link->choice.singles, bytes))
        return false;
    for (int i = 0; i < SPINS; i++) {
        kn_relax();
        if (kn_ring_has_packet(link))
            return true;
    }
    return false;
}

static KN_NOINLINE void acknowledge(struct kn_peer *peer, uint32_t token)
{
    kn_rendezvous_acknowledge(peer, token);
    kn_takeover_review(peer->endpoint);
}

KN_INLINE bool receive_directly(const struct kn_envelope *from, const struct kn_data *data,
                                struct kn_status *status)
{
    struct kn_endpoint *endpoint = kn_endpoint_of(from->comm);
    struct kn_shm_link *link = ring_to_poll(from);
    if (kn_unlikely(!link) || !await_packet(endpoint, link, data->bytes))
        return false;
    const struct kn_slot *slot = link->in.slot;
    const struct kn_header *header = &slot->header;
    size_t bytes = kn_header_length(header);
    int tag = kn_matched_tag(from->subcontext, header->tag);
    const uint32_t token = header->token;
    if (kn_unlikely(kn_header_kind(header) > KN_PACKET_SYNCHRONOUS) ||
        kn_unlikely(header->context != kn_envelope_context(from)) ||
        kn_unlikely(!kn_matches(from->rank, from->tag, header->source, tag)) ||
        kn_unlikely(bytes > data->bytes))
        return false;
    if (kn_likely(bytes <= KN_SMALL_PAYLOAD && !data->type)) {
        kn_copy_small(data->base, slot->payload, bytes);
        kn_ring_consume(link);
    } else if (bytes > KN_SMALL_PAYLOAD && bytes <= KN_TWO_SLOT_PAYLOAD) {
        kn_ring_consume_two_slots(link, &(struct kn_data){data->base, data->type, bytes});
    } else if (bytes > KN_TWO_SLOT_PAYLOAD && slot->piece.bytes == bytes) {
        kn_ring_consume_piece(link, &(struct kn_data){data->base, data->type, bytes}, 0);
    } else {
        return false;
    }
    endpoint->activity.packets_received++;
    if (kn_unlikely(token))
        acknowledge(link->peer, token);
    if (status)
        *status = (struct kn_status){from->rank, tag, .bytes = (MPI_Count)bytes};
    return true;
}

static KN_NOINLINE int receive_by_request(const struct kn_envelope *from,
                                          const struct kn_data *data, struct kn_status *status)
{
    return kn_request_finish(kn_post_receive(from, data), status);
}

KN_INLINE int receive(const struct kn_envelope *from, const struct kn_data *data,
                      struct kn_status *status)
{
    /* A rank that only ever took this path would leave its other peers waiting for good. */
    if (kn_unlikely(!++kn_endpoint_of(from->comm)->direct_receives))
        kn_progress();
    return receive_directly(from, data, status) ? MPI_SUCCESS
                                                : receive_by_request(KN_SPILL(from, data), status);
}

int kn_receive(const struct kn_envelope *from, const struct kn_data *data, struct kn_status *status)
{
    return kn_data_gpu(data) ? receive_by_request(from, data, status) : receive(from, data, status);
}

static KN_NOINLINE int receive_any(void *buf, MPI_Count count, struct kn_type *datatype, int source,
                                   int tag, struct kn_comm_base *comm, struct kn_status *status)
{
    KN_USER_DATA(data, buf, source == MPI_PROC_NULL ? 0 : count, datatype);
    return kn_receive(KN_USER_ENVELOPE(comm, source, tag), &data, status);
}

KN_HOT int kn_recv(void *buf, MPI_Count count, struct kn_type *datatype, int source, int tag,
                   struct kn_comm_base *comm, struct kn_status *status)
{
    if (kn_gpu_may_be_loaded())
        return receive_any(buf, count, datatype, source, tag, comm, status);
    struct kn_data data = kn_data_of(buf, count, datatype);
    return receive(KN_USER_ENVELOPE(comm, source, tag), &data, status);
}
