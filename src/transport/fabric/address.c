/* The addresses of the workers of endpoints above 0, which do not exist when the wire-up makes its
 * exchange. They travel over endpoint 0's connection: the first to send asks with its own address,
 * and the other process makes its worker, if it has none, and answers with that one's. */
#include "base/memory.h"
#include "transport/fabric/connection.h"
#include "wireup/stream.h"

/* For how long after a sign of life from another endpoint the progress thread looks after endpoint
 * 0. Waiters give one every second. Where there is no descriptor they do every millisecond, and
 * looking after it costs as many wake-ups. */
#define SERVICE_TIME (4 * KN_SECOND)
#define SERVICE_TIME_IF_BLIND (10 * KN_MILLISECOND)

static bool fail_if_unconnected(struct kn_fabric_state *state, struct kn_handover *handover)
{
    struct kn_fabric_connection *conn = kn_map_get(&state->connections, handover->proc);
    if (conn && conn->connected_at && !conn->is_connected && !conn->remote_address)
        kn_fabric_connection_fail(conn, KN_FAILURE_MAY_HAVE_EXITED, "it has not sent its address");
    return true;
}

void kn_fabric_addresses_fail(struct kn_fabric *fabric, int proc)
{
    for (int i = 1; i < KN_MOST_ENDPOINTS; i++)
        if (fabric->states[i])
            kn_fabric_hand_over(fabric->states[i],
                                (struct kn_handover){.run = fail_if_unconnected, .proc = proc},
                                NULL);
}

static bool send_address(struct kn_fabric_state *state, const struct kn_handover *handover,
                         enum kn_frame_kind kind)
{
    if (kn_fabrics_are_closing)
        return true;
    const struct kn_fabric_worker *worker = kn_fabric_worker_for(state->fabric, handover->number);
    KN_LOCK_WORKER(state);
    struct kn_fabric_connection *conn = kn_fabric_connection_to(state, handover->proc);
    if (conn->is_abandoned) {
        kn_fabric_addresses_fail(state->fabric, conn->proc);
        return true;
    }
    return kn_fabric_send_control(conn, kind, handover->number,
                                  kn_data_bytes(worker->address, worker->address_bytes));
}

static bool ask(struct kn_fabric_state *state, struct kn_handover *handover)
{
    return send_address(state, handover, KN_FRAME_ADDRESS_REQUEST);
}

static bool answer(struct kn_fabric_state *state, struct kn_handover *handover)
{
    return send_address(state, handover, KN_FRAME_ADDRESS);
}

void kn_fabric_request_address(struct kn_fabric_connection *conn)
{
    kn_fabric_hand_over(kn_fabric_state(conn->state->fabric, 0),
                        (struct kn_handover){.run = ask,
                                             .proc = conn->proc,
                                             .number = kn_endpoint_index(conn->state->endpoint)},
                        NULL);
}

static bool keep_address(struct kn_fabric_state *state, struct kn_handover *handover)
{
    struct kn_fabric_connection *conn = kn_fabric_connection_to(state, handover->proc);
    if (!conn->is_connected && !conn->remote_address)
        conn->remote_address =
            memcpy(kn_allocate(1, handover->bytes + 1), handover->data, handover->bytes);
    return true;
}

/* The endpoint must have its worker before it has the address, with which it would connect. */
static bool pass_on(struct kn_fabric_state *state, struct kn_handover *handover)
{
    if (kn_fabrics_are_closing && !state->fabric->workers[handover->number])
        return true;
    kn_fabric_worker_for(state->fabric, handover->number);
    struct kn_handover address = *handover;
    address.run = keep_address;
    kn_fabric_hand_over(kn_fabric_state(state->fabric, handover->number), address, handover->data);
    return true;
}

void kn_fabric_address_arrived(struct kn_fabric_connection *conn, const struct kn_frame *frame,
                               const void *address, size_t bytes)
{
    uint32_t endpoint = frame->header.framing;
    if (endpoint == 0 || endpoint >= KN_MOST_ENDPOINTS)
        return;
    conn->got_address = true;
    /* A worker cannot be made or shared from inside a poll of the library. */
    struct kn_handover what = {
        .run = pass_on, .proc = conn->proc, .number = (int)endpoint, .bytes = bytes};
    kn_fabric_hand_over(conn->state, what, address);
    if (frame->kind == KN_FRAME_ADDRESS_REQUEST) {
        what.run = answer;
        what.bytes = 0;
        kn_fabric_hand_over(conn->state, what, NULL);
    }
}

static bool start_service(struct kn_fabric_state *state, struct kn_handover *handover)
{
    state->fabric->service.holds_work = true;
    kn_endpoint_add_work(state->endpoint, 1);
    kn_expect_progress(state->endpoint);
    return true;
}

static void extend_service(struct kn_fabric *fabric, int64_t now)
{
    int64_t span = fabric->has_descriptors ? SERVICE_TIME : SERVICE_TIME_IF_BLIND;
    if (fabric->service.end < now + span / 2)
        fabric->service.end = now + span;
    if (!fabric->service.is_on && !atomic_exchange(&fabric->service.is_on, true))
        kn_fabric_hand_over(kn_fabric_state(fabric, 0),
                            (struct kn_handover){.run = start_service, .is_quiet = true}, NULL);
}

int64_t kn_fabric_serve_addresses(struct kn_fabric_state *state, int64_t now)
{
    struct kn_fabric *fabric = state->fabric;
    if (kn_endpoint_index(state->endpoint)) {
        /* Whoever polls a shared worker takes the requests too. */
        if (!state->worker || !state->worker->is_shared)
            extend_service(fabric, now);
        /* With no worker, nothing else ends its sleep in time. */
        return fabric->has_descriptors || state->worker ? KN_NEVER
                                                        : now + SERVICE_TIME_IF_BLIND / 4;
    }
    if (!fabric->service.holds_work)
        return KN_NEVER;
    if (now < fabric->service.end)
        return fabric->service.end;
    fabric->service.holds_work = false;
    fabric->service.is_on = false;
    kn_endpoint_add_work(state->endpoint, -1);
    /* Another endpoint may have extended it meanwhile, and found it still on. */
    if (now < fabric->service.end)
        extend_service(fabric, now);
    return KN_NEVER;
}
