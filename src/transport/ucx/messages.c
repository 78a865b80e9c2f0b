/* A frame is an active message. A long message takes UCX's own rendezvous, which reads or writes
 * remotely as the device allows, and over all rails. */
#include "transport/ucx/operations.h"

/* A frame that is to be copied has a datatype with callbacks. UCX then copies the piece straight
 * into its own buffer, and never registers it. This lies in the work request's scratch. */
struct piece {
    void *request;
    struct kn_data data;
    size_t offset, bytes;
};

_Static_assert(sizeof(struct piece) <= offsetof(struct kn_work_request, queued), "it fits");

static struct piece *piece_of(void *wr)
{
    return (struct piece *)((struct kn_work_request *)wr)->scratch;
}

static void *start_pack(void *context, const void *wr, size_t count)
{
    return (void *)wr;
}

static size_t packed_size(void *wr)
{
    return sizeof(struct kn_frame) + piece_of(wr)->bytes;
}

static size_t pack(void *wr, size_t offset, void *to, size_t room)
{
    const size_t frame_bytes = sizeof(struct kn_frame);
    const struct piece *piece = piece_of(wr);
    size_t bytes = KN_MIN(room, packed_size(wr) - offset);
    size_t of_frame = offset < frame_bytes ? KN_MIN(frame_bytes - offset, bytes) : 0;
    memcpy(to, ((struct kn_work_request *)wr)->buffer + (of_frame ? offset : 0), of_frame);
    kn_data_read(&piece->data, piece->offset + offset + of_frame - frame_bytes,
                 (char *)to + of_frame, bytes - of_frame);
    return bytes;
}

static void finish(void *wr)
{
}

static ucs_status_ptr_t send_message(struct kn_fabric_connection *conn, const void *frame,
                                     const void *from, size_t count, uint32_t flags,
                                     ucp_request_param_t *parameters)
{
    parameters->op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    parameters->flags = flags;
    return kn_ucx.ucp_am_send_nbx(conn->ep, KN_UCX_MESSAGE_ID, frame,
                                  frame ? sizeof(struct kn_frame) : 0, from, count, parameters);
}

/* After an error the frame goes by send(), which reports it. */
bool kn_ucx_inject(struct kn_fabric_connection *conn, const struct kn_frame *frame,
                   const void *from, size_t bytes)
{
    ucp_request_param_t parameters;
    parameters.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL | UCP_OP_ATTR_FIELD_MEMORY_TYPE;
    parameters.memory_type = UCS_MEMORY_TYPE_HOST;
    /* UCX never queues it, so it need not count. */
    conn->injected_bytes = 0;
    return !send_message(conn, frame, from, bytes, UCP_AM_SEND_FLAG_EAGER, &parameters);
}

enum kn_post_status kn_ucx_send(struct kn_work_request *wr, const struct kn_data *data,
                                size_t offset, size_t bytes)
{
    struct piece *piece = piece_of(wr);
    *piece = (struct piece){NULL, *data, offset, bytes};
    ucp_request_param_t parameters = kn_ucx_parameters(wr, NULL);
    parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
    parameters.datatype = ((const struct kn_ucx_worker *)wr->worker->objects)->frames;
    ucs_status_ptr_t request =
        send_message(wr->conn, NULL, wr, 1, UCP_AM_SEND_FLAG_EAGER, &parameters);
    if (UCS_PTR_IS_PTR(request)) {
        char *copy = wr->buffer + sizeof(struct kn_frame);
        kn_data_read(data, offset, copy, bytes);
        *piece = (struct piece){NULL, kn_data_bytes(copy, bytes), 0, bytes};
    }
    return kn_ucx_follow(wr, request);
}

enum kn_post_status kn_ucx_send_in_place(struct kn_work_request *wr, const void *from, size_t bytes,
                                         const struct kn_registration *registration)
{
    ucp_request_param_t parameters = kn_ucx_parameters(wr, registration);
    return kn_ucx_follow(
        wr, send_message(wr->conn, wr->buffer, from, bytes, UCP_AM_SEND_FLAG_EAGER, &parameters));
}

enum kn_post_status kn_ucx_expose(struct kn_work_request *wr, const void *from, size_t bytes)
{
    if (!kn_work_request_register(wr, from, bytes, KN_ACCESS_READ | KN_ACCESS_REMOTE_READ))
        return KN_UNREGISTERED;
    ucp_request_param_t parameters = kn_ucx_parameters(wr, wr->registration);
    return kn_ucx_follow(
        wr, send_message(wr->conn, wr->buffer, from, bytes, UCP_AM_SEND_FLAG_RNDV, &parameters));
}

enum kn_post_status kn_ucx_read(struct kn_work_request *wr, const struct kn_remote_buffer *source,
                                size_t offset, void *to, size_t bytes)
{
    if (!kn_work_request_register(wr, to, bytes, KN_ACCESS_WRITE))
        return KN_UNREGISTERED;
    ucp_request_param_t parameters = kn_ucx_parameters(wr, wr->registration);
    parameters.cb.recv_am = kn_ucx_received;
    return kn_ucx_follow(wr, kn_ucx.ucp_am_recv_data_nbx(kn_ucx_handle_of(wr->worker),
                                                         (void *)source->address, to, bytes,
                                                         &parameters));
}

bool kn_ucx_refuse(struct kn_fabric_worker *worker, const struct kn_remote_buffer *source)
{
    kn_ucx.ucp_am_data_release(kn_ucx_handle_of(worker), (void *)source->address);
    return true;
}

static ucs_status_t arrived(void *worker, const void *header, size_t header_bytes, void *data,
                            size_t bytes, const ucp_am_recv_param_t *parameters)
{
    const size_t frame_bytes = sizeof(struct kn_frame);
    if (kn_unlikely(parameters->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)) {
        /* `data` is a descriptor, which UCX keeps until the message is read. */
        struct kn_remote_buffer source = {bytes, (uintptr_t)data, .is_whole = true};
        bool is_kept = header_bytes == frame_bytes &&
                       kn_fabric_arrived(worker, header, &source, sizeof source);
        return is_kept ? UCS_INPROGRESS : UCS_OK;
    }
    if (header_bytes == frame_bytes)
        kn_fabric_arrived(worker, header, data, bytes);
    else if (!header_bytes && bytes >= frame_bytes)
        kn_fabric_arrived(worker, data, (char *)data + frame_bytes, bytes - frame_bytes);
    return UCS_OK;
}

ucs_status_t kn_ucx_start_messages(struct kn_fabric_worker *worker)
{
    static const ucp_generic_dt_ops_t calls = {
        .start_pack = start_pack, .packed_size = packed_size, .pack = pack, .finish = finish};
    struct kn_ucx_worker *own = worker->objects;
    ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = KN_UCX_MESSAGE_ID,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = arrived,
        .arg = worker};
    return kn_ucx.ucp_dt_create_generic(&calls, NULL, &own->frames)
               ?: kn_ucx.ucp_worker_set_am_recv_handler(own->handle, &handler);
}
