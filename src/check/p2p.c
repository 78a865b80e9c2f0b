/* The checked point-to-point calls. */
#include "base/map.h"
#include "check/mutex.h"
#include "check/transfer.h"
#include "checked_api.h"
#include "p2p/transfer.h"

#define DEFINE_SENDS(blocking, nonblocking, mode)                                                  \
    int kn_checked_##blocking(struct kn_checked_call *call, __typeof__(kn_send) *core,             \
                              const void *buf, MPI_Count count, struct kn_type *datatype,          \
                              int dest, int tag, struct kn_comm_base *comm)                        \
    {                                                                                              \
        kn_check_add_send(call, mode, "buf", buf, count, datatype,                                 \
                          KN_USER_ENVELOPE(comm, dest, tag));                                      \
        kn_check_begin_transfer(call);                                                             \
        return kn_check_finish_transfer(call, core(buf, count, datatype, dest, tag, comm), NULL);  \
    }                                                                                              \
                                                                                                   \
    int kn_checked_##nonblocking(struct kn_checked_call *call, __typeof__(kn_isend) *core,         \
                                 const void *buf, MPI_Count count, struct kn_type *datatype,       \
                                 int dest, int tag, struct kn_comm_base *comm,                     \
                                 struct kn_request **request)                                      \
    {                                                                                              \
        kn_check_add_send(call, mode, "buf", buf, count, datatype,                                 \
                          KN_USER_ENVELOPE(comm, dest, tag));                                      \
        kn_check_begin_transfer(call);                                                             \
        return core(buf, count, datatype, dest, tag, comm, request);                               \
    }

DEFINE_SENDS(send, isend, KN_OUTGOING_STANDARD)
DEFINE_SENDS(rsend, irsend, KN_OUTGOING_READY)
DEFINE_SENDS(ssend, issend, KN_OUTGOING_OTHER)

int kn_checked_send_init(struct kn_checked_call *call, __typeof__(kn_send_init) *core, int variant0,
                         const void *buf, MPI_Count count, struct kn_type *datatype, int dest,
                         int tag, struct kn_comm_base *comm, struct kn_request **request)
{
    kn_check_add_send(call, variant0 == KN_SEND_STANDARD ? KN_OUTGOING_STANDARD : KN_OUTGOING_OTHER,
                      "buf", buf, count, datatype, KN_USER_ENVELOPE(comm, dest, tag));
    return core(variant0, buf, count, datatype, dest, tag, comm, request);
}

int kn_checked_rsend_init(struct kn_checked_call *call, __typeof__(kn_send_init) *core,
                          int variant0, const void *buf, MPI_Count count, struct kn_type *datatype,
                          int dest, int tag, struct kn_comm_base *comm, struct kn_request **request)
{
    kn_check_add_send(call, KN_OUTGOING_READY, "buf", buf, count, datatype,
                      KN_USER_ENVELOPE(comm, dest, tag));
    return core(variant0, buf, count, datatype, dest, tag, comm, request);
}

int kn_checked_recv(struct kn_checked_call *call, __typeof__(kn_recv) *core, void *buf,
                    MPI_Count count, struct kn_type *datatype, int source, int tag,
                    struct kn_comm_base *comm, struct kn_status *status)
{
    kn_check_add_receive(call, "buf", buf, count, datatype, KN_USER_ENVELOPE(comm, source, tag));
    kn_check_begin_transfer(call);
    return kn_check_finish_transfer(call, core(buf, count, datatype, source, tag, comm, status),
                                    status);
}

int kn_checked_irecv(struct kn_checked_call *call, __typeof__(kn_irecv) *core, void *buf,
                     MPI_Count count, struct kn_type *datatype, int source, int tag,
                     struct kn_comm_base *comm, struct kn_request **request)
{
    kn_check_add_receive(call, "buf", buf, count, datatype, KN_USER_ENVELOPE(comm, source, tag));
    kn_check_begin_transfer(call);
    return core(buf, count, datatype, source, tag, comm, request);
}

#define BEGIN_EXCHANGE(send_name, sendbuf, sendcount, sendtype, receive_name, recvbuf, recvcount,  \
                       recvtype)                                                                   \
    kn_check_add_send(call, KN_OUTGOING_STANDARD, send_name, sendbuf, sendcount, sendtype,         \
                      KN_USER_ENVELOPE(comm, dest, sendtag));                                      \
    kn_check_add_receive(call, receive_name, recvbuf, recvcount, recvtype,                         \
                         KN_USER_ENVELOPE(comm, source, recvtag));                                 \
    kn_check_begin_transfer(call)

int kn_checked_sendrecv(struct kn_checked_call *call, __typeof__(kn_sendrecv) *core,
                        const void *sendbuf, MPI_Count sendcount, struct kn_type *sendtype,
                        int dest, int sendtag, void *recvbuf, MPI_Count recvcount,
                        struct kn_type *recvtype, int source, int recvtag,
                        struct kn_comm_base *comm, struct kn_status *status)
{
    BEGIN_EXCHANGE("sendbuf", sendbuf, sendcount, sendtype, "recvbuf", recvbuf, recvcount,
                   recvtype);
    return kn_check_finish_transfer(call,
                                    core(sendbuf, sendcount, sendtype, dest, sendtag, recvbuf,
                                         recvcount, recvtype, source, recvtag, comm, status),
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
    return kn_check_finish_transfer(
        call, core(buf, count, datatype, dest, sendtag, source, recvtag, comm, status), status);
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
    const struct kn_envelope from = {comm, KN_SUBCONTEXT_USER, status->source, status->tag};
    struct kn_incoming incoming = {.from = from};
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
    kn_check_add_receive(call, is_from_nobody ? NULL : "buf", buf, count, type,
                         KN_USER_ENVELOPE(NULL, MPI_ANY_SOURCE, MPI_ANY_TAG));
    kn_check_set_announcement(call, exchange_probed(message, NULL));
}

int kn_checked_mrecv(struct kn_checked_call *call, __typeof__(kn_mrecv) *core, void *buf,
                     MPI_Count count, struct kn_type *datatype, struct kn_message **message,
                     struct kn_status *status)
{
    add_probed_receive(call, buf, count, datatype, *message);
    return kn_check_finish_transfer(call, core(buf, count, datatype, message, status), status);
}

int kn_checked_imrecv(struct kn_checked_call *call, __typeof__(kn_imrecv) *core, void *buf,
                      MPI_Count count, struct kn_type *datatype, struct kn_message **message,
                      struct kn_request **request)
{
    add_probed_receive(call, buf, count, datatype, *message);
    return core(buf, count, datatype, message, request);
}
