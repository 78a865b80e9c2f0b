/* The driver for UCX. A frame is an active message, and a zcopy chunk is UCX's own rendezvous,
 * which reads or writes remotely and registers memory as the device requires. */
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/log.h"
#include "transport/ucx/library.h"

enum {
    MESSAGE_ID = 0,
    /* UCX copies this much into one segment. */
    SHORT_FRAME = 8000,
};

static void end_work_request(struct kn_work_request *wr, ucs_status_t status)
{
    if (kn_likely(status == UCS_OK))
        kn_work_request_complete(wr);
    else
        kn_work_request_fail(wr, kn_ucx_problem(status));
}

static void completed(void *request, ucs_status_t status, void *wr)
{
    kn_ucx.ucp_request_free(request);
    end_work_request(wr, status);
}

static void received(void *request, ucs_status_t status, size_t length, void *wr)
{
    completed(request, status, wr);
}

static ucp_request_param_t parameters_of(struct kn_work_request *wr)
{
    return (ucp_request_param_t){.op_attr_mask =
                                     UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                                 .cb.send = completed,
                                 .user_data = wr};
}

/* UCX queues what it has no room for. An operation that ends at once has no callback. */
static enum kn_post_status follow(struct kn_work_request *wr, ucs_status_ptr_t request)
{
    if (!UCS_PTR_IS_PTR(request))
        end_work_request(wr, UCS_PTR_STATUS(request));
    return KN_POSTED;
}

/* Left to itself, UCX would ask what kind of memory this is, and register even a few bytes. */
static enum kn_post_status send_buffer(struct kn_work_request *wr, size_t bytes)
{
    ucp_request_param_t parameters = parameters_of(wr);
    parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_MEMORY_TYPE |
                               (bytes <= SHORT_FRAME ? UCP_OP_ATTR_FLAG_FAST_CMPL : 0);
    parameters.flags = UCP_AM_SEND_FLAG_EAGER;
    parameters.memory_type = UCS_MEMORY_TYPE_HOST;
    return follow(wr, kn_ucx.ucp_am_send_nbx(wr->conn->ep, MESSAGE_ID, NULL, 0, wr->buffer, bytes,
                                             &parameters));
}

/* UCX registers even a source for writing, and cannot go on if that fails. The kernel adds zero to
 * the first aligned word, atomically, or says that it may not. */
static bool is_writable(char *memory)
{
    char *word = memory + -(uintptr_t)memory % sizeof(uint32_t);
    return syscall(SYS_futex, word, FUTEX_WAKE_OP_PRIVATE, 0, NULL, word,
                   FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0)) >= 0;
}

static enum kn_post_status send_zcopy(struct kn_work_request *wr, void *from, size_t bytes)
{
    if (!is_writable(from))
        return KN_UNREGISTERED;
    ucp_request_param_t parameters = parameters_of(wr);
    parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    parameters.flags = UCP_AM_SEND_FLAG_RNDV;
    return follow(wr, kn_ucx.ucp_am_send_nbx(wr->conn->ep, MESSAGE_ID, wr->buffer,
                                             sizeof(struct kn_frame), from, bytes, &parameters));
}

static ucs_status_t arrived(void *worker, const void *header, size_t header_bytes, void *data,
                            size_t bytes, const ucp_am_recv_param_t *parameters)
{
    const size_t frame_bytes = sizeof(struct kn_frame);
    if (kn_likely(!(parameters->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV))) {
        if (bytes >= frame_bytes)
            kn_fabric_arrived(worker, data, (char *)data + frame_bytes, bytes - frame_bytes);
        return UCS_OK;
    }
    /* `data` is a descriptor, which UCX keeps until the zcopy chunk is read. */
    struct kn_remote_buffer source = {.address = (uintptr_t)data, .bytes = bytes};
    bool is_kept =
        header_bytes == frame_bytes && kn_fabric_arrived(worker, header, &source, sizeof source);
    return is_kept ? UCS_INPROGRESS : UCS_OK;
}

static enum kn_post_status read_zcopy(struct kn_work_request *wr,
                                      const struct kn_remote_buffer *source, void *to)
{
    ucp_request_param_t parameters = parameters_of(wr);
    parameters.cb.recv_am = received;
    return follow(wr, kn_ucx.ucp_am_recv_data_nbx(wr->worker->objects, (void *)source->address, to,
                                                  source->bytes, &parameters));
}

static void refuse(struct kn_fabric_worker *worker, const struct kn_remote_buffer *source)
{
    kn_ucx.ucp_am_data_release(worker->objects, (void *)source->address);
}

static ucs_status_t make_worker(struct kn_fabric_worker *worker)
{
    /* A lock orders all calls on one worker, but they come from several threads. */
    ucp_worker_params_t parameters = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                      .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    ucp_worker_h handle;
    ucs_status_t status = kn_ucx.ucp_worker_create(kn_ucx.context, &parameters, &handle);
    if (status != UCS_OK)
        return status;
    worker->objects = handle;
    ucp_worker_attr_t attributes = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    status = kn_ucx.ucp_worker_query(handle, &attributes);
    if (status != UCS_OK)
        return status;
    kn_fabric_worker_set_address(worker, attributes.address, attributes.address_length);
    kn_ucx.ucp_worker_release_address(handle, attributes.address);
    return kn_ucx.ucp_worker_get_efd(handle, &worker->wait_fd);
}

static bool open_worker(struct kn_fabric_worker *worker, struct kn_probe_result *result)
{
    ucs_status_t status = make_worker(worker);
    if (status != UCS_OK)
        return KN_PROBE_DECLINE(result, KN_OUTCOME_FAILED, "see what ucx_info -w -u a says",
                                "UCX cannot start on %s: %s", result->device,
                                kn_ucx_problem(status));
    ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = MESSAGE_ID,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = arrived,
        .arg = worker};
    status = kn_ucx.ucp_worker_set_am_recv_handler(worker->objects, &handler);
    return status == UCS_OK ||
           KN_PROBE_DECLINE(result, KN_OUTCOME_FAILED, "install a newer UCX",
                            "UCX refuses active messages: %s", kn_ucx_problem(status));
}

static bool close_worker(struct kn_fabric_worker *worker)
{
    if (worker->objects)
        kn_ucx.ucp_worker_destroy(worker->objects);
    return true;
}

static void ep_failed(void *conn, ucp_ep_h ep, ucs_status_t status)
{
    kn_fabric_connection_fail(conn, KN_FAILURE_MAY_HAVE_EXITED, kn_ucx_problem(status));
}

/* The default mode of error handling reports what the device notices. The stricter one would rule
 * out UCX's fastest protocols, to recover from a fault that ends the job anyway. */
static bool connect_to(struct kn_fabric_connection *conn, const void *address,
                       struct kn_reason *problem)
{
    ucp_ep_params_t parameters = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                                UCP_EP_PARAM_FIELD_ERR_HANDLER,
                                  .address = address,
                                  .err_handler = {ep_failed, conn}};
    ucp_ep_h ep;
    ucs_status_t status = kn_ucx.ucp_ep_create(conn->state->worker->objects, &parameters, &ep);
    if (status != UCS_OK)
        return kn_decline(problem, "%s; KOINE_TRANSPORTS=shm,tcp avoids UCX",
                          kn_ucx_problem(status));
    conn->ep = ep;
    return true;
}

static void disconnect(struct kn_work_request *wr)
{
    ucp_request_param_t parameters = parameters_of(wr);
    follow(wr, kn_ucx.ucp_ep_close_nbx(wr->conn->ep, &parameters));
}

static bool poll_worker(struct kn_fabric_worker *worker)
{
    return kn_ucx.ucp_worker_progress(worker->objects);
}

static int arm(struct kn_fabric_worker *worker, int64_t *timeout)
{
    ucs_status_t status = kn_ucx.ucp_worker_arm(worker->objects);
    if (status == UCS_ERR_BUSY)
        *timeout = 0;
    return status == UCS_OK ? worker->wait_fd : -1;
}

static void deregister(void *registration)
{
    kn_ucx.ucp_mem_unmap(kn_ucx.context, registration);
}

static bool register_memory(struct kn_fabric_worker *worker, struct kn_memory_region *region,
                            size_t bytes)
{
    ucp_mem_map_params_t parameters = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                     UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                       .address = region->base,
                                       .length = bytes};
    ucp_mem_h memory;
    if (kn_ucx.ucp_mem_map(kn_ucx.context, &parameters, &memory) != UCS_OK)
        return false;
    void *key;
    size_t key_bytes;
    if (kn_ucx.ucp_rkey_pack(kn_ucx.context, memory, &key, &key_bytes) != UCS_OK) {
        deregister(memory);
        return false;
    }
    region->registration = memory;
    kn_memory_region_set_key(region, (uintptr_t)region->base, key, key_bytes);
    kn_ucx.ucp_rkey_buffer_release(key);
    return true;
}

static void unpack_key(struct kn_remote *remote, const void *key)
{
    ucp_rkey_h handle;
    ucs_status_t status = kn_ucx.ucp_ep_rkey_unpack(remote->conn->ep, key, &handle);
    if (status != UCS_OK)
        kn_fatal("UCX cannot use the key to a window of rank %d: %s", remote->conn->proc,
                 kn_ucx_problem(status));
    remote->handle = handle;
}

static void forget_key(struct kn_remote *remote)
{
    kn_ucx.ucp_rkey_destroy(remote->handle);
}

static enum kn_post_status transfer(struct kn_work_request *wr, const struct kn_remote *remote,
                                    bool is_put, size_t offset, void *local, size_t bytes)
{
    if (is_put && local != wr->buffer && !is_writable(local))
        return KN_UNREGISTERED;
    ucp_request_param_t parameters = parameters_of(wr);
    ucp_ep_h ep = wr->conn->ep;
    uint64_t address = remote->address + offset;
    return follow(
        wr, is_put ? kn_ucx.ucp_put_nbx(ep, local, bytes, address, remote->handle, &parameters)
                   : kn_ucx.ucp_get_nbx(ep, local, bytes, address, remote->handle, &parameters));
}

static enum kn_post_status confirm(struct kn_work_request *wr, const struct kn_remote *remote)
{
    ucp_request_param_t parameters = parameters_of(wr);
    return follow(wr, kn_ucx.ucp_ep_flush_nbx(wr->conn->ep, &parameters));
}

static enum kn_post_status update(struct kn_work_request *wr, const struct kn_remote *remote,
                                  enum kn_atomic atomic, size_t offset, size_t bytes)
{
    static const ucp_atomic_op_t operations[] = {[KN_ATOMIC_ADD] = UCP_ATOMIC_OP_ADD,
                                                 [KN_ATOMIC_SWAP] = UCP_ATOMIC_OP_SWAP,
                                                 [KN_ATOMIC_COMPARE_SWAP] = UCP_ATOMIC_OP_CSWAP};
    struct kn_atomic_words *words = (struct kn_atomic_words *)wr->buffer;
    ucp_request_param_t parameters = parameters_of(wr);
    parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER;
    parameters.datatype = ucp_dt_make_contig(bytes);
    parameters.reply_buffer = &words->result;
    /* To compare and swap, UCX takes the new value from where it will leave the old. */
    words->result = words->operand;
    const void *given = atomic == KN_ATOMIC_COMPARE_SWAP ? &words->expected : &words->operand;
    return follow(wr,
                  kn_ucx.ucp_atomic_op_nbx(wr->conn->ep, operations[atomic], given, 1,
                                           remote->address + offset, remote->handle, &parameters));
}

const struct kn_driver kn_driver_ucx = {
    .environment = kn_ucx_environment,
    .bind = kn_ucx_bind,
    .open = kn_ucx_open,
    .inspect_worker = kn_ucx_inspect_worker,
    .open_worker = open_worker,
    .close_worker = close_worker,
    .connect = connect_to,
    .disconnect = disconnect,
    .close = kn_ucx_close,
    .poll = poll_worker,
    .arm = arm,
    .send = send_buffer,
    .send_zcopy = send_zcopy,
    .read_zcopy = read_zcopy,
    .refuse = refuse,
    .transfer = transfer,
    .atomic = update,
    .confirm = confirm,
    .register_memory = register_memory,
    .deregister = deregister,
    .unpack_key = unpack_key,
    .forget_key = forget_key,
};
