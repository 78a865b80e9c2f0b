/* The checked point-to-point calls. */
#include "base/map.h"
#include "base/memory.h"
#include "check/buffers.h"
#include "check/messages.h"
#include "check/mutex.h"
#include "check/requests.h"
#include "check/site_counts.h"
#include "checked_api.h"
#include "p2p/transfer.h"

/* To watch a receive buffer for changes takes a copy, and two checksums of all of it, however short
 * the message is. So a long one is not watched, nor a site whose buffers have had much to spare. */
enum { LONGEST_WATCHED = 1 << 20, ALWAYS_WATCHED = 4 << 10, MOST_SPARE_BYTES = 64 << 20 };

static struct kn_site_counts spare_bytes = {.mutex = PTHREAD_MUTEX_INITIALIZER};

/* A send, a receive or both; the envelope of an absent half has no communicator. */
struct transfer {
    struct kn_checked_operation operation;
    struct kn_outgoing outgoing;
    struct kn_incoming incoming;
    /* While a copy takes the message, so that changes to the program's buffer can be seen. */
    struct kn_data users_data;
};

static void announce(struct kn_checked_operation *operation)
{
    struct transfer *transfer = (struct transfer *)operation;
    if (transfer->incoming.from.comm)
        kn_incoming_post(&transfer->incoming);
    if (transfer->outgoing.to.comm)
        kn_outgoing_announce(&transfer->outgoing);
}

static bool is_worth_watching(const struct transfer *transfer, size_t bytes)
{
    return bytes <= ALWAYS_WATCHED ||
           (bytes <= LONGEST_WATCHED &&
            kn_site_count(&spare_bytes, transfer->incoming.side.site, 0) < MOST_SPARE_BYTES);
}

static void watch_receive(struct transfer *transfer)
{
    struct kn_request *request = transfer->operation.request;
    struct kn_data *data = &request->destination.data;
    if (!kn_checks(KN_FINDING_IN_USE) || !transfer->operation.buffers->first || kn_data_gpu(data) ||
        (!request->unmatched && request->phase != KN_REQUEST_COMPLETE) ||
        !is_worth_watching(transfer, data->bytes))
        return;
    kn_buffers_seal(transfer->operation.buffers, KN_BUFFER_WRITTEN);
    if (request->unmatched) {
        transfer->users_data = *data;
        *data = kn_data_bytes(kn_reallocate(NULL, data->bytes, 1), data->bytes);
    }
}

static void give_buffer_back(struct transfer *transfer, size_t received)
{
    if (!transfer->users_data.bytes)
        return;
    struct kn_data *data = &transfer->operation.request->destination.data;
    kn_data_write(&transfer->users_data, 0, data->base, received);
    free(data->base);
    *data = transfer->users_data;
    transfer->users_data.bytes = 0;
}

static void retract(struct kn_checked_operation *operation)
{
    struct transfer *transfer = (struct transfer *)operation;
    if (transfer->outgoing.to.comm)
        kn_outgoing_retract(&transfer->outgoing);
}

static void started(struct kn_checked_operation *operation, int rc)
{
    struct transfer *transfer = (struct transfer *)operation;
    if (rc != MPI_SUCCESS) {
        retract(operation);
    } else if (!transfer->outgoing.to.comm && kn_request_is_receive(operation->request)) {
        transfer->incoming.request = operation->request;
        watch_receive(transfer);
    }
}

static void abandoned(struct kn_checked_operation *operation)
{
    if (((struct transfer *)operation)->incoming.request && operation->request->unmatched)
        give_buffer_back((struct transfer *)operation, 0);
}

static void completed(struct kn_checked_operation *operation, bool may_hold)
{
    struct transfer *transfer = (struct transfer *)operation;
    const struct kn_status *status = &operation->request->status;
    give_buffer_back(transfer, (size_t)status->bytes);
    const size_t room = transfer->incoming.request ? operation->request->destination.data.bytes : 0;
    if (room > ALWAYS_WATCHED && room / 2 > (size_t)status->bytes)
        kn_site_count(&spare_bytes, transfer->incoming.side.site, room - (size_t)status->bytes);
    kn_incoming_end(&transfer->incoming, status);
    kn_outgoing_end(&transfer->outgoing, may_hold);
}

static void destroy(struct kn_checked_operation *operation)
{
    struct transfer *transfer = (struct transfer *)operation;
    if (!operation->request)
        retract(operation);
    kn_incoming_end(&transfer->incoming, &KN_STATUS_EMPTY);
    kn_release(transfer->incoming.type);
    kn_release(transfer->incoming.from.comm);
    kn_release(transfer->outgoing.to.comm);
    free(transfer);
}

static const struct kn_checked_operation_class transfer_class = {announce,  started,   retract,
                                                                 abandoned, completed, destroy};

static struct transfer *transfer_of(struct kn_checked_call *call)
{
    if (!call->operation) {
        call->operation = &KN_NEW(struct transfer)->operation;
        call->operation->class = &transfer_class;
    }
    return (struct transfer *)call->operation;
}

/* A buffer with no name is not checked. */
static void add_send(struct kn_checked_call *call, enum kn_outgoing_mode mode, const char *name,
                     const void *buf, MPI_Count count, struct kn_type *type,
                     const struct kn_envelope *to)
{
    if (name && to->rank != MPI_PROC_NULL)
        kn_buffers_add(call, name, buf, count, type, KN_BUFFER_READ);
    transfer_of(call)->outgoing =
        (struct kn_outgoing){call->side, *to, mode, .signature = kn_signature_of(type, count)};
    kn_retain(to->comm);
}

static void add_receive(struct kn_checked_call *call, const char *name, void *buf, MPI_Count count,
                        struct kn_type *type, const struct kn_envelope *from)
{
    if (name && from->rank != MPI_PROC_NULL)
        kn_buffers_add(call, name, buf, count, type, KN_BUFFER_WRITTEN);
    transfer_of(call)->incoming =
        (struct kn_incoming){call->side, *from, kn_retain(type), .count = count};
    kn_retain(from->comm);
}

static void begin(struct kn_checked_call *call)
{
    if (!call->is_persistent)
        announce(call->operation);
}

/* For a blocking call. `status` is NULL for a send. */
static int finish(struct kn_checked_call *call, int rc, const struct kn_status *status)
{
    struct transfer *transfer = transfer_of(call);
    if (status) {
        struct kn_status outcome = *status;
        outcome.error = rc;
        kn_incoming_end(&transfer->incoming, &outcome);
    }
    if (rc == MPI_SUCCESS) {
        kn_outgoing_end(&transfer->outgoing, true);
        /* There is nothing to retract. */
        kn_release(transfer->outgoing.to.comm);
        transfer->outgoing.to.comm = NULL;
    }
    return rc;
}

#define DEFINE_SENDS(blocking, nonblocking, mode)                                                  \
    int kn_checked_##blocking(struct kn_checked_call *call, __typeof__(kn_send) *core,             \
                              const void *buf, MPI_Count count, struct kn_type *datatype,          \
                              int dest, int tag, struct kn_comm_base *comm)                        \
    {                                                                                              \
        add_send(call, mode, "buf", buf, count, datatype, KN_USER_ENVELOPE(comm, dest, tag));      \
        begin(call);                                                                               \
        return finish(call, core(buf, count, datatype, dest, tag, comm), NULL);                    \
    }                                                                                              \
                                                                                                   \
    int kn_checked_##nonblocking(struct kn_checked_call *call, __typeof__(kn_isend) *core,         \
                                 const void *buf, MPI_Count count, struct kn_type *datatype,       \
                                 int dest, int tag, struct kn_comm_base *comm,                     \
                                 struct kn_request **request)                                      \
    {                                                                                              \
        add_send(call, mode, "buf", buf, count, datatype, KN_USER_ENVELOPE(comm, dest, tag));      \
        begin(call);                                                                               \
        return core(buf, count, datatype, dest, tag, comm, request);                               \
    }

DEFINE_SENDS(send, isend, KN_OUTGOING_STANDARD)
DEFINE_SENDS(rsend, irsend, KN_OUTGOING_READY)
DEFINE_SENDS(ssend, issend, KN_OUTGOING_OTHER)

int kn_checked_send_init(struct kn_checked_call *call, __typeof__(kn_send_init) *core, int variant0,
                         const void *buf, MPI_Count count, struct kn_type *datatype, int dest,
                         int tag, struct kn_comm_base *comm, struct kn_request **request)
{
    add_send(call, variant0 == KN_SEND_STANDARD ? KN_OUTGOING_STANDARD : KN_OUTGOING_OTHER, "buf",
             buf, count, datatype, KN_USER_ENVELOPE(comm, dest, tag));
    return core(variant0, buf, count, datatype, dest, tag, comm, request);
}

int kn_checked_rsend_init(struct kn_checked_call *call, __typeof__(kn_send_init) *core,
                          int variant0, const void *buf, MPI_Count count, struct kn_type *datatype,
                          int dest, int tag, struct kn_comm_base *comm, struct kn_request **request)
{
    add_send(call, KN_OUTGOING_READY, "buf", buf, count, datatype,
             KN_USER_ENVELOPE(comm, dest, tag));
    return core(variant0, buf, count, datatype, dest, tag, comm, request);
}

int kn_checked_recv(struct kn_checked_call *call, __typeof__(kn_recv) *core, void *buf,
                    MPI_Count count, struct kn_type *datatype, int source, int tag,
                    struct kn_comm_base *comm, struct kn_status *status)
{
    add_receive(call, "buf", buf, count, datatype, KN_USER_ENVELOPE(comm, source, tag));
    begin(call);
    return finish(call, core(buf, count, datatype, source, tag, comm, status), status);
}

int kn_checked_irecv(struct kn_checked_call *call, __typeof__(kn_irecv) *core, void *buf,
                     MPI_Count count, struct kn_type *datatype, int source, int tag,
                     struct kn_comm_base *comm, struct kn_request **request)
{
    add_receive(call, "buf", buf, count, datatype, KN_USER_ENVELOPE(comm, source, tag));
    begin(call);
    return core(buf, count, datatype, source, tag, comm, request);
}

#define BEGIN_EXCHANGE(send_name, sendbuf, sendcount, sendtype, receive_name, recvbuf, recvcount,  \
                       recvtype)                                                                   \
    add_send(call, KN_OUTGOING_STANDARD, send_name, sendbuf, sendcount, sendtype,                  \
             KN_USER_ENVELOPE(comm, dest, sendtag));                                               \
    add_receive(call, receive_name, recvbuf, recvcount, recvtype,                                  \
                KN_USER_ENVELOPE(comm, source, recvtag));                                          \
    begin(call)

int kn_checked_sendrecv(struct kn_checked_call *call, __typeof__(kn_sendrecv) *core,
                        const void *sendbuf, MPI_Count sendcount, struct kn_type *sendtype,
                        int dest, int sendtag, void *recvbuf, MPI_Count recvcount,
                        struct kn_type *recvtype, int source, int recvtag,
                        struct kn_comm_base *comm, struct kn_status *status)
{
    BEGIN_EXCHANGE("sendbuf", sendbuf, sendcount, sendtype, "recvbuf", recvbuf, recvcount,
                   recvtype);
    return finish(call,
                  core(sendbuf, sendcount, sendtype, dest, sendtag, recvbuf, recvcount, recvtype,
                       source, recvtag, comm, status),
                  status);
}

int kn_checked_isendrecv(struct kn_checked_call *call, __typeof__(kn_isendrecv) *core,
                         const void *sendbuf, MPI_Count sendcount, struct kn_type *sendtype,
                         int dest, int sendtag, void *recvbuf, MPI_Count recvcount,
                         struct kn_type *recvtype, int source, int recvtag,
                         struct kn_comm_base *comm, struct kn_request **request)
{
    BEGIN_EXCHANGE("sendbuf", sendbuf, sendcount, sendtype, "recvbuf", recvbuf, recvcount,
                   recvtype);
    return core(sendbuf, sendcount, sendtype, dest, sendtag, recvbuf, recvcount, recvtype, source,
                recvtag, comm, request);
}

int kn_checked_sendrecv_replace(struct kn_checked_call *call, __typeof__(kn_sendrecv_replace) *core,
                                void *buf, MPI_Count count, struct kn_type *datatype, int dest,
                                int sendtag, int source, int recvtag, struct kn_comm_base *comm,
                                struct kn_status *status)
{
    BEGIN_EXCHANGE(source == MPI_PROC_NULL ? "buf" : NULL, buf, count, datatype, "buf", buf, count,
                   datatype);
    return finish(call, core(buf, count, datatype, dest, sendtag, source, recvtag, comm, status),
                  status);
}

int kn_checked_isendrecv_replace(struct kn_checked_call *call,
                                 __typeof__(kn_isendrecv_replace) *core, void *buf, MPI_Count count,
                                 struct kn_type *datatype, int dest, int sendtag, int source,
                                 int recvtag, struct kn_comm_base *comm,
                                 struct kn_request **request)
{
    BEGIN_EXCHANGE(source == MPI_PROC_NULL ? "buf" : NULL, buf, count, datatype, "buf", buf, count,
                   datatype);
    return core(buf, count, datatype, dest, sendtag, source, recvtag, comm, request);
}

/* The announcement of each message that a probe has matched, by the message's address. */
static pthread_mutex_t probed_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct kn_map probed;

static struct kn_announcement *exchange_probed(const struct kn_message *message,
                                               struct kn_announcement *announcement)
{
    KN_HOLD_MUTEX(&probed_mutex);
    struct kn_announcement *former = kn_map_get(&probed, (uintptr_t)message);
    if (announcement)
        kn_map_put(&probed, (uintptr_t)message, announcement);
    else if (former)
        kn_map_remove(&probed, (uintptr_t)message);
    return former;
}

static void note_probe(struct kn_comm_base *comm, const struct kn_message *message,
                       const struct kn_status *status)
{
    struct kn_incoming incoming = {.from = *KN_USER_ENVELOPE(comm, status->source, status->tag)};
    kn_incoming_post(&incoming);
    kn_incoming_pair(&incoming, status);
    exchange_probed(message, incoming.announcement);
}

int kn_checked_mprobe(struct kn_checked_call *call, __typeof__(kn_mprobe) *core, int source,
                      int tag, struct kn_comm_base *comm, struct kn_message **message,
                      struct kn_status *status)
{
    KN_TRY(core(source, tag, comm, message, status));
    note_probe(comm, *message, status);
    return MPI_SUCCESS;
}

int kn_checked_improbe(struct kn_checked_call *call, __typeof__(kn_improbe) *core, int source,
                       int tag, struct kn_comm_base *comm, int *flag, struct kn_message **message,
                       struct kn_status *status)
{
    KN_TRY(core(source, tag, comm, flag, message, status));
    if (*flag)
        note_probe(comm, *message, status);
    return MPI_SUCCESS;
}

static void add_probed_receive(struct kn_checked_call *call, void *buf, MPI_Count count,
                               struct kn_type *type, const struct kn_message *message)
{
    const bool is_from_nobody = kn_object_is_predefined((const struct kn_object *)message);
    add_receive(call, is_from_nobody ? NULL : "buf", buf, count, type,
                KN_USER_ENVELOPE(NULL, MPI_ANY_SOURCE, MPI_ANY_TAG));
    transfer_of(call)->incoming.announcement = exchange_probed(message, NULL);
}

int kn_checked_mrecv(struct kn_checked_call *call, __typeof__(kn_mrecv) *core, void *buf,
                     MPI_Count count, struct kn_type *datatype, struct kn_message **message,
                     struct kn_status *status)
{
    add_probed_receive(call, buf, count, datatype, *message);
    return finish(call, core(buf, count, datatype, message, status), status);
}

int kn_checked_imrecv(struct kn_checked_call *call, __typeof__(kn_imrecv) *core, void *buf,
                      MPI_Count count, struct kn_type *datatype, struct kn_message **message,
                      struct kn_request **request)
{
    add_probed_receive(call, buf, count, datatype, *message);
    return core(buf, count, datatype, message, request);
}
