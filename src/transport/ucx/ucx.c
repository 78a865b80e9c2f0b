/* The driver for UCX: its workers and endpoints. */
#include "base/memory.h"
#include "transport/fabric/device_memory.h"
#include "transport/ucx/operations.h"
#include "wireup/wireup.h"

/* A frame that passes one segment would be reassembled in allocated memory, with another copy. UCX
 * tells the shortest segment of all its transports, which is that of the datagrams with which RC
 * and DC connect. Their own holds 8 KiB and a frame. */
static void describe_frames(size_t shortest_segment)
{
    size_t bytes =
        kn_ucx.has_long_segments ? (8 << 10) + sizeof(struct kn_frame) : shortest_segment;
    kn_fabric_ucx.frame_bytes = KN_MIN(KN_MAX(bytes, 2 * KN_SHORT_FRAME_BYTES), KN_FRAME_BYTES);
    kn_fabric_ucx.inject_bytes = KN_SHORT_FRAME_BYTES;
    kn_fabric_ucx.sends_in_place = kn_fabric_ucx.registers_locally = true;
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
    ((struct kn_ucx_worker *)worker->objects)->handle = handle;
    ucp_worker_attr_t attributes = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS |
                                                  UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS |
                                                  UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER,
                                    .address_flags = kn_ucx.address_flags};
    status = kn_ucx.ucp_worker_query(handle, &attributes);
    if (status != UCS_OK)
        return status;
    kn_fabric_worker_set_address(worker, attributes.address, attributes.address_length);
    kn_ucx.ucp_worker_release_address(handle, attributes.address);
    if (!kn_fabric_ucx.workers[0])
        describe_frames(attributes.max_am_header);
    return kn_ucx.ucp_worker_get_efd(handle, &worker->wait_fd);
}

static bool open_worker(struct kn_fabric_worker *worker, struct kn_probe_result *result)
{
    worker->objects = KN_NEW_APART(struct kn_ucx_worker);
    ucs_status_t status = make_worker(worker);
    if (status != UCS_OK)
        return KN_PROBE_DECLINE(result, KN_OUTCOME_FAILED, "see what ucx_info -w -u a says",
                                "UCX cannot start on %s: %s", result->device,
                                kn_ucx_problem(status));
    status = kn_ucx_start_messages(worker);
    return status == UCS_OK ||
           KN_PROBE_DECLINE(result, KN_OUTCOME_FAILED, "install a newer UCX",
                            "UCX refuses active messages: %s", kn_ucx_problem(status));
}

static bool close_worker(struct kn_fabric_worker *worker)
{
    struct kn_ucx_worker *own = worker->objects;
    kn_ucx_release_requests(worker);
    if (own->handle)
        kn_ucx.ucp_worker_destroy(own->handle);
    kn_device_registrations_destroy(worker);
    kn_registration_cache_destroy(worker->registrations);
    if (own->frames)
        kn_ucx.ucp_dt_destroy(own->frames);
    free(own);
    return true;
}

static void ep_failed(void *conn, ucp_ep_h ep, ucs_status_t status)
{
    kn_fabric_connection_fail(conn, KN_FAILURE_MAY_HAVE_EXITED, kn_ucx_problem(status));
}

/* The default mode of error handling reports what the device notices. Only the stricter one ends
 * every operation after a failure, but it rules out UCX's shared memory and some protocols. */
static bool connect_to(struct kn_fabric_connection *conn, const void *address,
                       struct kn_reason *problem)
{
    const bool recovers = kn_job.tolerates_failures && conn->proc != kn_job.rank;
    ucp_ep_params_t parameters = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = address,
        .err_mode = recovers ? UCP_ERR_HANDLING_MODE_PEER : UCP_ERR_HANDLING_MODE_NONE,
        .err_handler = {ep_failed, conn}};
    ucp_ep_h ep;
    ucs_status_t status =
        kn_ucx.ucp_ep_create(kn_ucx_handle_of(conn->state->worker), &parameters, &ep);
    if (status != UCS_OK)
        return kn_decline(problem, "%s; KOINE_TRANSPORTS=shm,tcp avoids UCX",
                          kn_ucx_problem(status));
    conn->ep = ep;
    /* An older UCX begins its wire-up with the first message that is not injected. It aborts if the
     * peer dies while a step of that waits for a socket to connect. */
    conn->is_held_back = recovers && kn_ucx.minor < KN_UCX_LAZY_WIREUP_MINOR &&
                         kn_fabric_ucx.subtransports & KN_UCX_TCP;
    return true;
}

static void sever(struct kn_fabric_connection *conn)
{
    const ucp_request_param_t parameters = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                            .flags = UCP_EP_CLOSE_FLAG_FORCE};
    ucs_status_ptr_t request = kn_ucx.ucp_ep_close_nbx(conn->ep, &parameters);
    if (UCS_PTR_IS_PTR(request))
        kn_ucx.ucp_request_free(request);
    conn->ep = NULL;
}

static bool poll_worker(struct kn_fabric_worker *worker)
{
    return kn_ucx.ucp_worker_progress(kn_ucx_handle_of(worker));
}

static int arm(struct kn_fabric_worker *worker, int64_t *timeout)
{
    ucs_status_t status = kn_ucx.ucp_worker_arm(kn_ucx_handle_of(worker));
    if (status == UCS_ERR_BUSY)
        *timeout = 0;
    return status == UCS_OK ? worker->wait_fd : -1;
}

const struct kn_driver kn_driver_ucx = {
    .environment = kn_ucx_environment,
    .answers_rts = true,
    .registration = {kn_ucx_register, kn_ucx_deregister, kn_ucx_forget, kn_fabric_request_trim},
    .bind = kn_ucx_bind,
    .open = kn_ucx_open,
    .inspect_worker = kn_ucx_inspect_worker,
    .open_worker = open_worker,
    .close_worker = close_worker,
    .connect = connect_to,
    .disconnect = kn_ucx_disconnect,
    .sever = sever,
    .close = kn_ucx_close,
    .poll = poll_worker,
    .arm = arm,
    .inject = kn_ucx_inject,
    .refuse = kn_ucx_refuse,
    .send = kn_ucx_send,
    .send_in_place = kn_ucx_send_in_place,
    .expose = kn_ucx_expose,
    .read = kn_ucx_read,
    .transfer = kn_ucx_transfer,
    .atomic = kn_ucx_atomic,
    .confirm = kn_ucx_confirm,
    .register_memory = kn_ucx_register_region,
    .deregister = kn_ucx_deregister_region,
    .unpack_key = kn_ucx_unpack_key,
    .forget_key = kn_ucx_forget_key,
};
