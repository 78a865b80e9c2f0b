/* Sending messages. */
#include <assert.h>

#include "core_api.h"
#include "object/errhandler.h"
#include "p2p/buffer.h"
#include "p2p/failure.h"
#include "p2p/gpu/gpu.h"
#include "p2p/prompt_send.h"
#include "p2p/rendezvous.h"
#include "p2p/takeover.h"
#include "p2p/transfer.h"
#include "transport/peer.h"

/* After sending this much at once, a rank polls, to learn whether it is throttled. Each message
 * counts for what it may take in the receiver's queue. */
enum { EAGER_ROOM = 1 << 20, MESSAGE_OVERHEAD = 256 };

/* A longer synchronous message takes much longer than the round trip that this saves. */
enum { LONGEST_WHOLE_SYNCHRONOUS = 16 << 10 };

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
    if (peer->messages_sent && kn_poll_transports(peer->endpoint))
        kn_takeover_review(peer->endpoint);
    if (peer->failure)
        return peer->drops_messages;
    /* The receiver throttles only once it has seen the messages, so a backlog must leave first. */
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

/* A small message through shared memory, with no call. */
KN_INLINE bool try_quickly(const struct kn_envelope *to, const struct kn_data *data)
{
    /* Here the compiler still knows whether there is a type. */
    if (kn_unlikely(data->type) || kn_unlikely(to->rank == MPI_PROC_NULL))
        return to->rank == MPI_PROC_NULL;
    struct kn_endpoint *endpoint = kn_endpoint_of(to->comm);
    struct kn_peer *peer = kn_peer_if_known(endpoint, kn_quick_proc(to->comm, to->rank));
    if (kn_unlikely(!peer) || kn_unlikely(peer->transport != &kn_transport_shm) ||
        kn_unlikely(peer->backlog.first) || kn_unlikely(peer->eager_room <= 0))
        return false;
    struct kn_header header = header_to(to, KN_PACKET_EAGER, 0, data->bytes);
    if (!kn_ring_try_send_small(peer->link, &header, data))
        return false;
    endpoint->activity.packets_sent++;
    count_message(peer, data->bytes);
    return true;
}

static KN_NOINLINE bool try_any_transport(const struct kn_envelope *to, const struct kn_data *data)
{
    assert(to->comm->object.lock == kn_held_lock());
    struct kn_peer *peer = kn_peer_of(proc_of(to));
    struct kn_header header = header_to(to, KN_PACKET_EAGER, 0, data->bytes);
    if (kn_envelope_has_fault(to) || !may_be_eager(peer, data->bytes) ||
        !(kn_data_gpu(data) ? kn_gpu_try_send_eagerly(peer, &header, data)
                            : kn_peer_try_send(peer, &header, data)))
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

KN_INLINE bool is_invited(struct kn_peer *peer, const struct kn_data *data, bool is_awaited)
{
    const struct kn_single_copy *single_copy = peer->transport->single_copy;
    return data->bytes >= KN_SHORTEST_CHOICE && data->bytes <= peer->transport->eager_limit &&
           single_copy && single_copy->is_invited &&
           single_copy->is_invited(peer, data, is_awaited);
}

static enum kn_packet_kind first_packet_of(const struct kn_request *send, struct kn_peer *peer,
                                           bool is_invited)
{
    const size_t bytes = send->destination.data.bytes;
    if (send->mode != KN_SEND_STANDARD)
        return bytes <= LONGEST_WHOLE_SYNCHRONOUS && may_be_eager(peer, bytes)
                   ? KN_PACKET_SYNCHRONOUS
                   : KN_PACKET_RTS;
    if (may_be_eager(peer, bytes))
        return is_invited && !peer->failure ? KN_PACKET_INVITED_RTS : KN_PACKET_EAGER;
    return bytes <= peer->transport->eager_limit ? KN_PACKET_THROTTLED_RTS : KN_PACKET_RTS;
}

/* Says whether a failure or a fault has completed it. */
KN_INLINE bool fail_if_due(struct kn_request *request)
{
    const int rc = kn_envelope_check(&request->envelope);
    if (kn_likely(rc == MPI_SUCCESS))
        return false;
    request->status.error = kn_error_capture(rc);
    kn_request_complete(request);
    return true;
}

/* Choosing the kind may have polled, and so have brought news of a fault. */
static void send_rts(struct kn_request *request, struct kn_peer *peer, enum kn_packet_kind kind)
{
    const struct kn_envelope *to = &request->envelope;
    if (!fail_if_due(request))
        kn_rendezvous_send_rts(request, peer, header_to(to, kind, request->object.handle, 0));
}

/* One that a host buffer would have sent eagerly may be fetched, so that it is still buffered. */
static KN_NOINLINE void begin_send_from_gpu(struct kn_request *request, struct kn_peer *peer)
{
    const struct kn_envelope *to = &request->envelope;
    const struct kn_data *data = &request->destination.data;
    const bool is_standard = request->mode == KN_SEND_STANDARD;
    if (is_standard && try_any_transport(to, data)) {
        kn_request_complete(request);
        return;
    }
    const enum kn_packet_kind kind = is_standard && data->bytes <= peer->transport->eager_limit
                                         ? KN_PACKET_THROTTLED_RTS
                                         : KN_PACKET_RTS;
    count_message(peer, data->bytes);
    send_rts(request, peer, kind);
}

static int begin_send(struct kn_request *request, bool is_invited)
{
    const struct kn_envelope *to = &request->envelope;
    if (kn_envelope_has_fault(to) && fail_if_due(request))
        return MPI_SUCCESS;
    if (to->rank == MPI_PROC_NULL || request->mode == KN_SEND_BUFFERED) {
        const int rc = to->rank == MPI_PROC_NULL ? MPI_SUCCESS
                                                 : kn_send_buffered(to, &request->destination.data);
        if (rc != MPI_SUCCESS)
            return fail_if_due(request) ? MPI_SUCCESS : rc;
        kn_request_complete(request);
        return MPI_SUCCESS;
    }
    struct kn_peer *peer = kn_peer_of(proc_of(to));
    if (kn_data_gpu(&request->destination.data)) {
        begin_send_from_gpu(request, peer);
        return MPI_SUCCESS;
    }
    const size_t bytes = request->destination.data.bytes;
    const enum kn_packet_kind kind = first_packet_of(request, peer, is_invited);
    count_message(peer, bytes);
    if (kind == KN_PACKET_EAGER)
        kn_send_payload(request, peer, header_to(to, KN_PACKET_EAGER, 0, bytes));
    else
        send_rts(request, peer, kind);
    return MPI_SUCCESS;
}

static int start_send(struct kn_request *request)
{
    return begin_send(request, false);
}

/* The receiver answers only if the RTS is still unmatched; else its CTS or FIN will come. */
static int cancel_send(struct kn_request *request)
{
    if (request->unmatched) {
        const struct kn_envelope *to = &request->envelope;
        struct kn_header header = header_to(to, KN_PACKET_CANCEL, request->object.handle, 0);
        kn_peer_send_copy(kn_peer_of(proc_of(to)), &header, NULL);
    }
    return MPI_SUCCESS;
}

static const struct kn_request_class single_send = {.cancel = cancel_send,
                                                    .release = kn_transfer_release};
static const struct kn_request_class persistent_send = {
    .start = start_send, .cancel = cancel_send, .release = kn_transfer_release};

bool kn_request_is_send(const struct kn_request *request)
{
    const struct kn_request_class *class = kn_request_own_class(request);
    return class == &single_send || class == &persistent_send;
}

KN_INLINE struct kn_request *post_send(const struct kn_envelope *to, const struct kn_data *data,
                                       enum kn_send_mode mode, bool is_awaited, bool is_invited)
{
    assert(to->comm->object.lock == kn_held_lock());
    struct kn_request *request = kn_transfer_create(&single_send, to, data);
    request->mode = mode;
    request->is_awaited = is_awaited;
    begin_send(request, is_invited);
    return request;
}

struct kn_request *kn_post_send(const struct kn_envelope *to, const struct kn_data *data,
                                enum kn_send_mode mode)
{
    return post_send(to, data, mode, false, false);
}

KN_NOINLINE struct kn_request *kn_post_awaited_send(const struct kn_envelope *to,
                                                    const struct kn_data *data,
                                                    enum kn_send_mode mode)
{
    return post_send(to, data, mode, true, false);
}

static KN_NOINLINE struct kn_request *
post_for_user(const struct kn_envelope *to, const struct kn_data *data, enum kn_send_mode mode)
{
    struct kn_peer *peer = mode == KN_SEND_STANDARD ? kn_peer_of(proc_of(to)) : NULL;
    struct kn_request *request =
        peer && !kn_data_gpu(data) && kn_prompt_send_pays(peer, data->bytes)
            ? kn_post_prompt_send(peer, to, data)
            : kn_post_send(to, data, mode);
    if (peer && request->unmatched)
        kn_note_deferred_send(peer->endpoint);
    kn_takeover_review(kn_endpoint_of(to->comm));
    return request;
}

static struct kn_request *post_invited(const struct kn_envelope *to, const struct kn_data *data,
                                       bool is_awaited)
{
    return post_send(to, data, KN_SEND_STANDARD, is_awaited, true);
}

/* MPI_Isend of a message that does not fit in a slot. */
static KN_NOINLINE struct kn_request *isend_slowly(const struct kn_envelope *to,
                                                   const struct kn_data *data)
{
    if (kn_likely(!is_invited(kn_peer_of(proc_of(to)), data, false)))
        return try_any_transport(to, data) ? &kn_request_done
                                           : post_for_user(to, data, KN_SEND_STANDARD);
    struct kn_request *request = post_invited(to, data, false);
    kn_takeover_review(kn_endpoint_of(to->comm));
    return request;
}

/* MPI_Send of a message that does not fit in a slot. */
static KN_NOINLINE int send_slowly(const struct kn_envelope *to, const struct kn_data *data)
{
    if (kn_unlikely(is_invited(kn_peer_of(proc_of(to)), data, true)))
        return kn_request_finish(post_invited(to, data, true), NULL);
    return try_any_transport(to, data)
               ? MPI_SUCCESS
               : kn_request_finish(kn_post_awaited_send(to, data, KN_SEND_STANDARD), NULL);
}

int kn_transmit(const struct kn_envelope *to, const struct kn_data *data)
{
    return try_transmit(to, data)
               ? MPI_SUCCESS
               : kn_request_finish(kn_post_awaited_send(to, data, KN_SEND_STANDARD), NULL);
}

/* MPI_Send, or with `request` MPI_Isend, to MPI_PROC_NULL. A revoked communicator fails that too.
 */
static KN_NOINLINE int send_to_nobody(struct kn_comm_base *comm, struct kn_request **request)
{
    const bool is_revoked = kn_comm_base_is_revoked(comm);
    if (!request)
        return is_revoked ? kn_fail_for_comm(comm) : MPI_SUCCESS;
    const struct kn_data nothing = kn_data_bytes(NULL, 0);
    *request = is_revoked ? kn_post_send(KN_USER_ENVELOPE(comm, MPI_PROC_NULL, 0), &nothing,
                                         KN_SEND_STANDARD)
                          : &kn_request_done;
    return MPI_SUCCESS;
}

/* The same to a process, of a buffer of any kind. */
static KN_NOINLINE int send_any(const void *buf, MPI_Count count, struct kn_type *datatype,
                                int dest, int tag, struct kn_comm_base *comm,
                                struct kn_request **request)
{
    KN_USER_DATA(data, buf, count, datatype);
    const struct kn_envelope *to = KN_USER_ENVELOPE(comm, dest, tag);
    const bool is_sent = try_quickly(to, &data);
    if (!request)
        return is_sent ? MPI_SUCCESS : send_slowly(to, &data);
    *request = is_sent ? &kn_request_done : isend_slowly(to, &data);
    return MPI_SUCCESS;
}

KN_HOT int kn_send(const void *buf, MPI_Count count, struct kn_type *datatype, int dest, int tag,
                   struct kn_comm_base *comm)
{
    if (kn_unlikely(dest == MPI_PROC_NULL))
        return send_to_nobody(comm, NULL);
    if (kn_gpu_may_be_loaded())
        return send_any(buf, count, datatype, dest, tag, comm, NULL);
    struct kn_data data = kn_data_of(buf, count, datatype);
    const struct kn_envelope *to = KN_USER_ENVELOPE(comm, dest, tag);
    return kn_likely(try_quickly(to, &data)) ? MPI_SUCCESS : send_slowly(KN_SPILL(to, &data));
}

KN_HOT int kn_isend(const void *buf, MPI_Count count, struct kn_type *datatype, int dest, int tag,
                    struct kn_comm_base *comm, struct kn_request **request)
{
    if (kn_unlikely(dest == MPI_PROC_NULL))
        return send_to_nobody(comm, request);
    if (kn_gpu_may_be_loaded())
        return send_any(buf, count, datatype, dest, tag, comm, request);
    struct kn_data data = kn_data_of(buf, count, datatype);
    const struct kn_envelope *to = KN_USER_ENVELOPE(comm, dest, tag);
    *request =
        kn_likely(try_quickly(to, &data)) ? &kn_request_done : isend_slowly(KN_SPILL(to, &data));
    return MPI_SUCCESS;
}

int kn_issend(const void *buf, MPI_Count count, struct kn_type *datatype, int dest, int tag,
              struct kn_comm_base *comm, struct kn_request **request)
{
    KN_USER_DATA(data, buf, count, datatype);
    *request = post_for_user(KN_USER_ENVELOPE(comm, dest, tag), &data, KN_SEND_SYNCHRONOUS);
    return MPI_SUCCESS;
}

int kn_ssend(const void *buf, MPI_Count count, struct kn_type *datatype, int dest, int tag,
             struct kn_comm_base *comm)
{
    KN_USER_DATA(data, buf, count, datatype);
    return kn_request_finish(
        kn_post_awaited_send(KN_USER_ENVELOPE(comm, dest, tag), &data, KN_SEND_SYNCHRONOUS), NULL);
}

int kn_send_init(int mode, const void *buf, MPI_Count count, struct kn_type *datatype, int dest,
                 int tag, struct kn_comm_base *comm, struct kn_request **request)
{
    KN_USER_DATA(data, buf, count, datatype);
    *request = kn_transfer_create(&persistent_send, KN_USER_ENVELOPE(comm, dest, tag), &data);
    (*request)->mode = mode;
    (*request)->is_awaited = false;
    return MPI_SUCCESS;
}
