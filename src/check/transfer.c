#include "check/transfer.h"

#include "base/memory.h"
#include "check/buffers.h"
#include "check/requests.h"
#include "check/site_counts.h"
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

/* The program may learn in other ways that the message has come, so no copy may stay. */
static void abandoned(struct kn_checked_operation *operation)
{
    struct kn_request *request = operation->request;
    if (!((struct transfer *)operation)->users_data.bytes)
        return;
    if (request->unmatched)
        give_buffer_back((struct transfer *)operation, 0);
    else
        KN_WAIT_FOR(.request = request, request->phase == KN_REQUEST_COMPLETE);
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

void kn_check_add_send(struct kn_checked_call *call, enum kn_outgoing_mode mode, const char *name,
                       const void *buf, MPI_Count count, struct kn_type *type,
                       const struct kn_envelope *to)
{
    if (name && to->rank != MPI_PROC_NULL)
        kn_buffers_add(call, name, buf, count, type, KN_BUFFER_READ);
    transfer_of(call)->outgoing =
        (struct kn_outgoing){call->side, *to, mode, .signature = kn_signature_of(type, count)};
    kn_retain(to->comm);
}

void kn_check_add_receive(struct kn_checked_call *call, const char *name, void *buf,
                          MPI_Count count, struct kn_type *type, const struct kn_envelope *from)
{
    if (name && from->rank != MPI_PROC_NULL)
        kn_buffers_add(call, name, buf, count, type, KN_BUFFER_WRITTEN);
    transfer_of(call)->incoming =
        (struct kn_incoming){call->side, *from, kn_retain(type), .count = count};
    kn_retain(from->comm);
}

void kn_check_set_announcement(struct kn_checked_call *call, struct kn_announcement *announcement)
{
    transfer_of(call)->incoming.announcement = announcement;
}

void kn_check_begin_transfer(struct kn_checked_call *call)
{
    if (!call->is_persistent)
        announce(call->operation);
}

int kn_check_finish_transfer(struct kn_checked_call *call, int rc, const struct kn_status *status)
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
