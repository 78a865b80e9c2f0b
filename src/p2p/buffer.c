/* The attached buffer sets how much may be in flight, but the copies lie on the heap. So a buffer
 * never fragments, and MPI_BUFFER_AUTOMATIC is the same thing without a limit. */
#include "p2p/buffer.h"

#include "base/memory.h"
#include "base/memory_tools.h"
#include "core_api.h"
#include "p2p/failure.h"
#include "p2p/transfer.h"

struct kn_send_buffer {
    /* Whose lock guards it: its communicator's, or else endpoint 0. */
    struct kn_endpoint *endpoint;
    void *address;
    size_t size;
    /* A message gives its bytes back with only its own endpoint's lock, as soon as it has left. */
    atomic_size_t used;
    /* Messages and flushes, oldest first. */
    struct kn_list entries;
    bool abandoned;
};

struct entry {
    struct kn_link link;
    struct kn_send_buffer *buffer;
    /* Set in a flush. */
    struct kn_request *flush;
    size_t bytes;
    char copy[];
};

static struct kn_send_buffer *process_buffer;

static void settle(struct kn_send_buffer *buffer)
{
    KN_LIST_FOR_EACH (link, &buffer->entries) {
        struct entry *entry = KN_CONTAINER(link, struct entry, link);
        if (!entry->flush)
            return;
        kn_request_complete(entry->flush);
        kn_list_remove(&buffer->entries, link);
        free(entry);
    }
    if (buffer->abandoned)
        free(buffer);
}

static void message_left(struct kn_request *request, void *argument)
{
    struct entry *entry = argument;
    struct kn_send_buffer *buffer = entry->buffer;
    buffer->used -= entry->bytes;
    KN_HOLD(buffer->endpoint);
    kn_list_remove(&buffer->entries, &entry->link);
    free(entry);
    settle(buffer);
}

/* Checks that the message fits the buffer that serves `comm`, and enters it there if it is given.
 */
static int reserve(struct kn_comm_base *comm, size_t bytes, struct entry *entry)
{
    struct kn_send_buffer *buffer = comm->send_buffer;
    KN_HOLD(buffer ? buffer->endpoint : kn_endpoints);
    if (!buffer)
        buffer =
            comm->session_buffer && *comm->session_buffer ? *comm->session_buffer : process_buffer;
    if (!buffer)
        return kn_fail(MPI_ERR_BUFFER, "no buffer is attached; call MPI_Buffer_attach first");
    if (buffer->address != MPI_BUFFER_AUTOMATIC && bytes > buffer->size - buffer->used)
        return kn_fail(
            MPI_ERR_BUFFER,
            "the message has %zu bytes, but only %zu of the attached buffer's %zu are free", bytes,
            buffer->size - buffer->used, buffer->size);
    if (entry) {
        entry->buffer = buffer;
        entry->flush = NULL;
        entry->bytes = bytes;
        kn_list_append(&buffer->entries, &entry->link);
        buffer->used += bytes;
    }
    return MPI_SUCCESS;
}

int kn_send_buffered(const struct kn_envelope *to, const struct kn_data *data)
{
    for (bool may_make_room = true; reserve(to->comm, data->bytes, NULL) != MPI_SUCCESS;
         kn_forget_fault()) {
        if (!may_make_room)
            return MPI_ERR_BUFFER;
        may_make_room = kn_progress_everywhere();
    }
    if (kn_try_transmit(to, data))
        return MPI_SUCCESS;
    KN_TRY(kn_envelope_check(to));
    struct entry *entry = malloc(sizeof *entry + data->bytes);
    if (!entry)
        return kn_fail(MPI_ERR_NO_MEM, "no memory to buffer a message of %zu bytes", data->bytes);
    int rc;
    KN_UNLOCKED(rc = kn_any_read(data, 0, entry->copy, data->bytes));
    rc = rc ?: reserve(to->comm, data->bytes, entry);
    if (rc != MPI_SUCCESS) {
        free(entry);
        return rc;
    }
    struct kn_data copy = kn_data_bytes(entry->copy, data->bytes);
    kn_request_then(kn_post_send(to, &copy, KN_SEND_STANDARD), message_left, entry);
    return MPI_SUCCESS;
}

int kn_send_buffer_attach(struct kn_send_buffer **slot, void *address, MPI_Count size)
{
    if (*slot)
        return kn_fail(MPI_ERR_BUFFER, "a buffer is already attached; detach it first");
    if (!address && size > 0)
        return kn_fail(MPI_ERR_BUFFER, "buffer is NULL, but size is %lld", (long long)size);
    *slot = KN_NEW(struct kn_send_buffer);
    (*slot)->endpoint = kn_held_endpoint();
    (*slot)->address = address;
    (*slot)->size = address == MPI_BUFFER_AUTOMATIC ? 0 : (size_t)size;
    kn_tools_check_addresses(address, (*slot)->size, true);
    return MPI_SUCCESS;
}

struct kn_request *kn_send_buffer_flush(struct kn_send_buffer *buffer, void *owner)
{
    static const struct kn_request_class flush_class;
    struct kn_request *request = kn_request_create(&flush_class, owner, NULL);
    if (!buffer) {
        kn_request_complete(request);
        return request;
    }
    struct entry *entry = KN_NEW(struct entry);
    entry->flush = request;
    kn_list_append(&buffer->entries, &entry->link);
    settle(buffer);
    return request;
}

void kn_send_buffer_abandon(struct kn_send_buffer **slot)
{
    struct kn_send_buffer *buffer = *slot;
    *slot = NULL;
    if (buffer) {
        buffer->abandoned = true;
        settle(buffer);
    }
}

/* With nothing attached, gives NULL and 0: libraries do this to set the user's buffer aside. */
int kn_send_buffer_detach(struct kn_send_buffer **slot, void *address_out, MPI_Count *size)
{
    void *address = *slot ? (*slot)->address : NULL;
    memcpy(address_out, &address, sizeof address);
    *size = *slot ? (MPI_Count)(*slot)->size : 0;
    struct kn_request *flush = kn_send_buffer_flush(*slot, NULL);
    kn_send_buffer_abandon(slot);
    return kn_request_finish(flush, NULL);
}

int kn_bsend(const void *buf, MPI_Count count, struct kn_type *datatype, int dest, int tag,
             struct kn_comm_base *comm)
{
    KN_USER_DATA(data, buf, count, datatype);
    return dest == MPI_PROC_NULL ? kn_envelope_check(KN_USER_ENVELOPE(comm, dest, tag))
                                 : kn_send_buffered(KN_USER_ENVELOPE(comm, dest, tag), &data);
}

int kn_ibsend(const void *buf, MPI_Count count, struct kn_type *datatype, int dest, int tag,
              struct kn_comm_base *comm, struct kn_request **request)
{
    const struct kn_envelope *to = KN_USER_ENVELOPE(comm, dest, tag);
    *request = &kn_request_done;
    const int rc = kn_bsend(buf, count, datatype, dest, tag, comm);
    if (kn_likely(rc == MPI_SUCCESS) || kn_envelope_check(to) == MPI_SUCCESS)
        return rc;
    /* A failure is reported at completion, as this send's is. */
    *request = kn_post_send(to, &(struct kn_data){0}, KN_SEND_SYNCHRONOUS);
    return MPI_SUCCESS;
}

int kn_buffer_attach(void *buffer, MPI_Count size)
{
    return kn_send_buffer_attach(&process_buffer, buffer, size);
}

int kn_buffer_detach(void *buffer_addr, MPI_Count *size)
{
    return kn_send_buffer_detach(&process_buffer, buffer_addr, size);
}

int kn_buffer_iflush(struct kn_request **request)
{
    *request = kn_send_buffer_flush(process_buffer, NULL);
    return MPI_SUCCESS;
}

int kn_buffer_flush(void)
{
    return kn_request_finish(kn_send_buffer_flush(process_buffer, NULL), NULL);
}

int kn_comm_attach_buffer(struct kn_comm_base *comm, void *buffer, MPI_Count size)
{
    return kn_send_buffer_attach(&comm->send_buffer, buffer, size);
}

int kn_comm_detach_buffer(struct kn_comm_base *comm, void *buffer_addr, MPI_Count *size)
{
    return kn_send_buffer_detach(&comm->send_buffer, buffer_addr, size);
}

int kn_comm_iflush_buffer(struct kn_comm_base *comm, struct kn_request **request)
{
    *request = kn_send_buffer_flush(comm->send_buffer, comm);
    return MPI_SUCCESS;
}

int kn_comm_flush_buffer(struct kn_comm_base *comm)
{
    return kn_request_finish(kn_send_buffer_flush(comm->send_buffer, comm), NULL);
}
