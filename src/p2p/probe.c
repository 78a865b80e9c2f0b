/* Probes, and matched probes with their receives. */
#include <assert.h>

#include "base/memory.h"
#include "core_api.h"
#include "object/errhandler.h"
#include "p2p/context.h"
#include "p2p/failure.h"
#include "p2p/overflow.h"
#include "p2p/takeover.h"
#include "p2p/transfer.h"

struct kn_message {
    struct kn_object object;
    struct kn_comm_base *comm;
    struct kn_unexpected *unexpected;
};

static struct kn_message no_proc = {.object.kind = KN_MESSAGE};

KN_AT_LOAD void predefine_message(void)
{
    kn_object_predefine(&no_proc.object, MPI_MESSAGE_NO_PROC);
    no_proc.object.lock = kn_library_lock;
}

static struct kn_queue *queue_of(const struct kn_envelope *from)
{
    return &from->comm->context->subcontexts[from->subcontext].unexpected;
}

static struct kn_unexpected *find(const struct kn_envelope *from)
{
    return (struct kn_unexpected *)kn_queue_find_message(queue_of(from), from->rank, from->tag);
}

static KN_NOINLINE bool search(const struct kn_envelope *from, struct kn_status *status)
{
    if (kn_envelope_has_fault(from))
        return false;
    bool nobody = from->rank == MPI_PROC_NULL;
    const struct kn_unexpected *unexpected = nobody ? NULL : find(from);
    if (!nobody && !unexpected && kn_unlikely(kn_held_flow()->overflow_entries))
        return kn_overflow_peek(queue_of(from), from->rank, from->tag, status);
    if (status && (nobody || unexpected))
        *status = nobody ? KN_STATUS_NOBODY : kn_unexpected_status(unexpected);
    return nobody || unexpected;
}

KN_INLINE bool peek(const struct kn_envelope *from, struct kn_status *status)
{
    return (kn_queue_first(queue_of(from)) || kn_unlikely(from->rank == MPI_PROC_NULL)) &&
           search(from, status);
}

bool kn_peek(const struct kn_envelope *from, struct kn_status *status)
{
    return peek(from, status);
}

KN_INLINE int probe(const struct kn_envelope *from, struct kn_status *status)
{
    struct kn_comm_base *comm = from->comm;
    kn_retain_locked(comm);
    int rc = MPI_SUCCESS;
    KN_WAIT_FOR_AND_THEN(.probe = from, peek(from, status),
                         peek(from, status) || (rc = kn_envelope_check(from)));
    kn_release_locked(comm);
    return rc;
}

int kn_await_message(const struct kn_envelope *from, struct kn_status *status)
{
    return probe(from, status);
}

int kn_probe(int source, int tag, struct kn_comm_base *comm, struct kn_status *status)
{
    return probe(KN_USER_ENVELOPE(comm, source, tag), status);
}

KN_HOT int kn_iprobe(int source, int tag, struct kn_comm_base *comm, int *flag,
                     struct kn_status *status)
{
    const struct kn_envelope *from = KN_USER_ENVELOPE(comm, source, tag);
    *flag = peek(from, status) || (kn_poll_or_yield(kn_endpoint_of(comm)) && peek(from, status));
    return *flag ? MPI_SUCCESS : kn_envelope_check(from);
}

static void destroy_message(struct kn_object *object)
{
    kn_release(((struct kn_message *)object)->comm);
    free(object);
}

/* Takes the message that a probe has just seen. */
static struct kn_message *take(const struct kn_envelope *from)
{
    if (from->rank == MPI_PROC_NULL)
        return &no_proc;
    struct kn_unexpected *unexpected = kn_unexpected_take(queue_of(from), from->rank, from->tag);
    assert(unexpected);
    if (unexpected->token)
        kn_list_append(&from->comm->context->probed, &unexpected->match.link);
    struct kn_message *message = KN_NEW(struct kn_message);
    *message = (struct kn_message){KN_OBJECT(KN_MESSAGE, destroy_message), kn_retain(from->comm),
                                   unexpected};
    message->object.lock = from->comm->object.lock;
    return message;
}

int kn_mprobe(int source, int tag, struct kn_comm_base *comm, struct kn_message **message,
              struct kn_status *status)
{
    KN_TRY(kn_probe(source, tag, comm, status));
    *message = take(KN_USER_ENVELOPE(comm, source, tag));
    return MPI_SUCCESS;
}

int kn_improbe(int source, int tag, struct kn_comm_base *comm, int *flag,
               struct kn_message **message, struct kn_status *status)
{
    KN_TRY(kn_iprobe(source, tag, comm, flag, status));
    *message = *flag ? take(KN_USER_ENVELOPE(comm, source, tag)) : NULL;
    return MPI_SUCCESS;
}

int kn_imrecv(void *buf, MPI_Count count, struct kn_type *datatype, struct kn_message **message,
              struct kn_request **request)
{
    KN_USER_DATA(data, buf, count, datatype);
    struct kn_unexpected *unexpected = (*message)->unexpected;
    if (unexpected && unexpected->token)
        kn_list_remove(&(*message)->comm->context->probed, &unexpected->match.link);
    *request = kn_receive_unexpected((*message)->comm, unexpected, &data);
    kn_takeover_review(kn_held_endpoint());
    kn_release(*message);
    *message = NULL;
    return MPI_SUCCESS;
}

/* One that has come whole, and fits, needs no request. */
static bool try_to_copy(struct kn_unexpected *unexpected, const struct kn_data *data,
                        struct kn_status *status)
{
    if (!unexpected || unexpected->token || unexpected->incomplete || unexpected->is_lost ||
        unexpected->bytes > data->bytes)
        return false;
    kn_data_write(data, 0, unexpected->destination.data.base, unexpected->bytes);
    if (status)
        *status = kn_unexpected_status(unexpected);
    kn_unexpected_destroy(unexpected);
    return true;
}

int kn_mrecv(void *buf, MPI_Count count, struct kn_type *datatype, struct kn_message **message,
             struct kn_status *status)
{
    const struct kn_data data = kn_data_of(buf, count, datatype);
    if (!kn_gpu_is_loaded() && try_to_copy((*message)->unexpected, &data, status)) {
        kn_takeover_review(kn_held_endpoint());
        kn_release(*message);
        *message = NULL;
        return MPI_SUCCESS;
    }
    struct kn_request *request;
    KN_TRY(kn_imrecv(buf, count, datatype, message, &request));
    KN_WAIT_FOR(.request = request, request->phase == KN_REQUEST_COMPLETE);
    if (request->status.error != MPI_SUCCESS)
        kn_blame(request->owner);
    return kn_request_finish(request, status);
}
