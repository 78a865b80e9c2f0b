/* Partitioned communication. A send begins with one handshake message, which has the user's tag and
 * gives the send's own number. Under that number each range of ready partitions is two messages: a
 * header, then the bytes. */
#include <limits.h>

#include "base/memory.h"
#include "core_api.h"
#include "object/errhandler.h"
#include "p2p/failure.h"
#include "p2p/transfer.h"

struct handshake {
    uint64_t bytes;
    uint64_t serial;
};

struct range_header {
    uint64_t offset, bytes;
};

struct partitioned {
    /* NULL once freed; the handshake may outlive it. */
    struct kn_request *whole;
    struct kn_envelope other;
    /* What the partitions travel on; NULL until they first do. */
    struct kn_comm_base *comm;
    char *buffer;
    struct kn_type *type;
    MPI_Count count;
    int partitions;
    size_t partition_bytes;
    struct handshake handshake;
    bool is_connected;
    /* Of a send whose rounds no longer wait for their partitions. */
    bool is_given_up;
    /* A failure or a fault stays, so every later round has the error too. */
    int error;
    /* Of this round: partitions not yet ready or bytes not yet announced, and messages in flight.
     */
    size_t left, in_flight;
    struct range_header next;
    struct part {
        struct range_header range_header;
        bool ready;
        size_t arrived;
    } parts[];
};

static struct kn_envelope own_envelope(struct partitioned *transfer)
{
    const uint64_t serial = transfer->handshake.serial;
    if (!transfer->comm)
        transfer->comm = kn_comm_base_extend(transfer->other.comm, serial);
    /* Below every user's tag, and below the wildcard. */
    return (struct kn_envelope){transfer->comm, KN_SUBCONTEXT_PARTITIONED, transfer->other.rank,
                                INT_MIN + (int)kn_serial_tag(serial)};
}

static struct kn_data data_of(const struct partitioned *transfer, int first, int partitions)
{
    uintptr_t skipped = (uintptr_t)(first * transfer->count * transfer->type->extent);
    return kn_data_of((void *)((uintptr_t)transfer->buffer + skipped), partitions * transfer->count,
                      transfer->type);
}

static void begin_round(struct partitioned *transfer, size_t left)
{
    memset(transfer->parts, 0, (size_t)transfer->partitions * sizeof *transfer->parts);
    transfer->left = left;
}

static void complete_if_done(struct partitioned *transfer)
{
    if (transfer->left || transfer->in_flight)
        return;
    if (transfer->error != MPI_SUCCESS)
        transfer->whole->status.error = transfer->error;
    kn_request_complete(transfer->whole);
}

static bool note_error(struct partitioned *transfer, const struct kn_request *message)
{
    transfer->error = transfer->error ?: message->status.error;
    return message->status.error != MPI_SUCCESS;
}

static int release(struct kn_request *request)
{
    struct partitioned *transfer = request->state;
    kn_release(transfer->type);
    kn_release(transfer->comm);
    transfer->whole = NULL;
    if (transfer->is_connected)
        free(transfer);
    return MPI_SUCCESS;
}

static void sent(struct kn_request *message, void *argument)
{
    struct partitioned *transfer = argument;
    note_error(transfer, message);
    transfer->in_flight--;
    complete_if_done(transfer);
}

static void send_message(struct partitioned *transfer, struct kn_data data)
{
    struct kn_envelope to = own_envelope(transfer);
    if (kn_try_transmit(&to, &data))
        return;
    transfer->in_flight++;
    kn_request_then(kn_post_send(&to, &data, KN_SEND_STANDARD), sent, transfer);
}

static void send_header_and_data(struct partitioned *transfer,
                                 const struct range_header *range_header, struct kn_data data)
{
    send_message(transfer, kn_data_bytes(range_header, sizeof *range_header));
    send_message(transfer, data);
}

/* After a failure or a revocation, the program may never mark the other partitions ready. */
static void give_up_if_due(struct partitioned *transfer)
{
    const int error = kn_error_capture(kn_envelope_check(&transfer->other));
    if (error == MPI_SUCCESS)
        return;
    transfer->error = transfer->error ?: error;
    transfer->is_given_up = true;
    transfer->left = 0;
}

static void review_sending(struct kn_request *request)
{
    struct partitioned *transfer = request->state;
    if (transfer->left) {
        give_up_if_due(transfer);
        complete_if_done(transfer);
    }
}

static int start_sending(struct kn_request *request)
{
    struct partitioned *transfer = request->state;
    begin_round(transfer, (size_t)transfer->partitions);
    give_up_if_due(transfer);
    if (!transfer->partitions)
        send_header_and_data(transfer, &transfer->next, (struct kn_data){0});
    complete_if_done(transfer);
    return MPI_SUCCESS;
}

/* A range on its way in. A sender's partition may end within one of the receiver's elements, so
 * bytes for a scattered buffer are staged. */
struct incoming_range {
    struct partitioned *transfer;
    struct range_header range;
    bool staged;
    char bytes[];
};

static void store_range(const struct incoming_range *incoming_range)
{
    struct partitioned *transfer = incoming_range->transfer;
    struct kn_data all = data_of(transfer, 0, transfer->partitions);
    int rc = MPI_SUCCESS;
    if (incoming_range->staged)
        KN_UNLOCKED(rc = kn_any_write(&all, incoming_range->range.offset, incoming_range->bytes,
                                      incoming_range->range.bytes));
    if (rc != MPI_SUCCESS) {
        transfer->error = transfer->error ?: kn_error_capture(rc);
        return;
    }
    size_t end = KN_MIN(incoming_range->range.offset + incoming_range->range.bytes, all.bytes);
    for (size_t at = incoming_range->range.offset; at < end;) {
        size_t partition = at / transfer->partition_bytes;
        size_t stop = KN_MIN(end, (partition + 1) * transfer->partition_bytes);
        transfer->parts[partition].arrived += stop - at;
        at = stop;
    }
}

static void range_arrived(struct kn_request *message, void *argument)
{
    struct incoming_range *incoming_range = argument;
    struct partitioned *transfer = incoming_range->transfer;
    if (!note_error(transfer, message))
        store_range(incoming_range);
    free(incoming_range);
    transfer->in_flight--;
    complete_if_done(transfer);
}

static void await_header(struct partitioned *transfer);

static void header_arrived(struct kn_request *message, void *argument)
{
    struct partitioned *transfer = argument;
    if (note_error(transfer, message)) {
        transfer->left = 0;
        complete_if_done(transfer);
        return;
    }
    struct range_header range = transfer->next;
    struct kn_data all = data_of(transfer, 0, transfer->partitions);
    bool staged = !kn_data_is_bytes(&all) || range.offset + range.bytes > all.bytes;
    struct incoming_range *incoming_range =
        kn_allocate(1, sizeof *incoming_range + (staged ? range.bytes : 0));
    *incoming_range = (struct incoming_range){transfer, range, staged};
    struct kn_data data = staged || !range.bytes
                              ? kn_data_bytes(incoming_range->bytes, range.bytes)
                              : (struct kn_data){all.base + range.offset, all.type, range.bytes};
    struct kn_envelope from = own_envelope(transfer);
    transfer->left -= KN_MAX(range.bytes, 1);
    transfer->in_flight++;
    kn_request_then(kn_post_receive(&from, &data), range_arrived, incoming_range);
    await_header(transfer);
}

static void await_header(struct partitioned *transfer)
{
    if (!transfer->left)
        return;
    struct kn_envelope from = own_envelope(transfer);
    struct kn_data data = kn_data_bytes(&transfer->next, sizeof transfer->next);
    kn_request_then(kn_post_receive(&from, &data), header_arrived, transfer);
}

static void receive_round(struct partitioned *transfer)
{
    size_t sent_bytes = transfer->handshake.bytes;
    size_t room = (size_t)transfer->partitions * transfer->partition_bytes;
    struct kn_status *status = &transfer->whole->status;
    *status = transfer->other.rank == MPI_PROC_NULL
                  ? KN_STATUS_NOBODY
                  : (struct kn_status){transfer->other.rank, transfer->other.tag,
                                       .bytes = (MPI_Count)KN_MIN(sent_bytes, room)};
    if (sent_bytes > room)
        status->error = kn_error_capture(
            kn_fail(MPI_ERR_TRUNCATE,
                    "the partitions from rank %d have %zu bytes, but the buffer holds %zu",
                    status->source, sent_bytes, room));
    transfer->left =
        transfer->error ? 0 : KN_MAX(sent_bytes, transfer->other.rank != MPI_PROC_NULL);
    await_header(transfer);
    complete_if_done(transfer);
}

static int start_receiving(struct kn_request *request)
{
    struct partitioned *transfer = request->state;
    begin_round(transfer, 0);
    if (transfer->is_connected)
        receive_round(transfer);
    return MPI_SUCCESS;
}

static const struct kn_request_class sending = {
    .start = start_sending, .review = review_sending, .release = release};
static const struct kn_request_class receiving = {.start = start_receiving, .release = release};

static void handshake_done(struct kn_request *message, void *argument)
{
    struct partitioned *transfer = argument;
    note_error(transfer, message);
    transfer->is_connected = true;
    if (!transfer->whole)
        free(transfer);
    else if (kn_request_own_class(transfer->whole) == &receiving &&
             transfer->whole->phase == KN_REQUEST_ACTIVE)
        receive_round(transfer);
}

static int create(const struct kn_request_class *class, const void *buffer, int partitions,
                  MPI_Count count, struct kn_type *type, struct kn_envelope other,
                  struct kn_request **request)
{
    KN_USER_DATA(all, buffer, partitions * count, type);
    if (kn_data_gpu(&all)) {
        buffer = all.base;
        count = count * type->size / all.type->size;
        type = all.type;
    }
    struct partitioned *transfer =
        calloc(1, sizeof *transfer + (size_t)partitions * sizeof *transfer->parts);
    if (!transfer)
        return kn_fail(MPI_ERR_NO_MEM, "no memory for %d partitions", partitions);
    *request = kn_request_create(class, other.comm, transfer);
    *transfer = (struct partitioned){
        *request,        other, NULL,       (char *)buffer,
        kn_retain(type), count, partitions, .partition_bytes = (size_t)count * (size_t)type->size};
    struct kn_data data = kn_data_bytes(&transfer->handshake, sizeof transfer->handshake);
    if (class == &receiving) {
        kn_request_then(kn_post_receive(&other, &data), handshake_done, transfer);
        return MPI_SUCCESS;
    }
    transfer->handshake.serial = other.comm->partitioned_sends++;
    transfer->handshake.bytes = (size_t)partitions * transfer->partition_bytes;
    kn_request_then(kn_post_send(&other, &data, KN_SEND_STANDARD), handshake_done, transfer);
    return MPI_SUCCESS;
}

int kn_psend_init(const void *buf, int partitions, MPI_Count count, struct kn_type *datatype,
                  int dest, int tag, struct kn_comm_base *comm, struct kn_info *info,
                  struct kn_request **request)
{
    struct kn_envelope to = {comm, KN_SUBCONTEXT_PARTITIONED, dest, tag};
    return create(&sending, buf, partitions, count, datatype, to, request);
}

int kn_precv_init(void *buf, int partitions, MPI_Count count, struct kn_type *datatype, int source,
                  int tag, struct kn_comm_base *comm, struct kn_info *info,
                  struct kn_request **request)
{
    struct kn_envelope from = {comm, KN_SUBCONTEXT_PARTITIONED, source, tag};
    return create(&receiving, buf, partitions, count, datatype, from, request);
}

static int check_partition(const struct kn_request *request, const struct kn_request_class *class,
                           int partition)
{
    if (kn_request_own_class(request) != class)
        return kn_fail(MPI_ERR_REQUEST, "request is not from %s",
                       class == &sending ? "MPI_Psend_init" : "MPI_Precv_init");
    const struct partitioned *transfer = request->state;
    if (partition < 0 || partition >= transfer->partitions)
        return kn_fail(MPI_ERR_ARG, "partition is %d, but the request has %d partitions", partition,
                       transfer->partitions);
    return MPI_SUCCESS;
}

static int send_range(struct kn_request *request, int low, int high)
{
    KN_TRY(check_partition(request, &sending, low));
    KN_TRY(check_partition(request, &sending, high));
    if (low > high)
        return kn_fail(MPI_ERR_ARG, "partition_low is %d, above partition_high, %d", low, high);
    struct partitioned *transfer = request->state;
    /* Another thread may have waited for it already. */
    if (transfer->is_given_up)
        return MPI_SUCCESS;
    if (request->phase == KN_REQUEST_INACTIVE)
        return kn_fail(MPI_ERR_REQUEST, "request has not been started");
    for (int i = low; i <= high; i++)
        if (transfer->parts[i].ready)
            return kn_fail(MPI_ERR_ARG, "partition %d is already marked ready", i);
    for (int i = low; i <= high; i++)
        transfer->parts[i].ready = true;

    struct kn_data data = data_of(transfer, low, high - low + 1);
    transfer->left -= (size_t)(high - low + 1);
    /* Empty partitions arrive together, with the last. */
    if (data.bytes || !transfer->left) {
        struct range_header *range_header = &transfer->parts[low].range_header;
        *range_header = (struct range_header){(size_t)low * transfer->partition_bytes, data.bytes};
        send_header_and_data(transfer, range_header, data);
    }
    complete_if_done(transfer);
    return MPI_SUCCESS;
}

int kn_pready_range(int partition_low, int partition_high, struct kn_request *request)
{
    int rc = send_range(request, partition_low, partition_high);
    /* Earlier partitions that were sent only as an RTS can leave now. */
    if (rc == MPI_SUCCESS && ((struct partitioned *)request->state)->in_flight)
        kn_progress();
    return kn_request_blame_owner(request, rc);
}

int kn_pready(int partition, struct kn_request *request)
{
    return kn_pready_range(partition, partition, request);
}

int kn_pready_list(int length, const int array_of_partitions[], struct kn_request *request)
{
    for (int i = 0; i < length; i++)
        KN_TRY(kn_pready(array_of_partitions[i], request));
    return MPI_SUCCESS;
}

static bool has_arrived(const struct partitioned *transfer, int partition)
{
    return transfer->whole->phase == KN_REQUEST_INACTIVE ||
           (transfer->whole->phase == KN_REQUEST_COMPLETE && transfer->error == MPI_SUCCESS) ||
           transfer->parts[partition].arrived == KN_MAX(transfer->partition_bytes, 1);
}

int kn_parrived(struct kn_request *request, int partition, int *flag)
{
    *flag = true;
    if (!request)
        return MPI_SUCCESS;
    KN_TRY(kn_request_blame_owner(request, check_partition(request, &receiving, partition)));
    const struct partitioned *transfer = request->state;
    if (!has_arrived(transfer, partition))
        kn_progress_or_yield();
    *flag = has_arrived(transfer, partition);
    return *flag || transfer->error == MPI_SUCCESS
               ? MPI_SUCCESS
               : kn_request_blame_owner(request, kn_error_claim(transfer->error));
}
