/* Opening connections. */
#include "transport/fabric/connection.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/settings.h"
#include "transport/capabilities.h"
#include "transport/peer.h"
#include "wireup/failed.h"
#include "wireup/stream.h"
#include "wireup/wireup.h"

static struct kn_fabric_connection *create(struct kn_fabric_state *state, int proc)
{
    struct kn_fabric_connection *conn = KN_NEW_APART(struct kn_fabric_connection);
    conn->state = state;
    conn->driver = state->fabric->driver;
    conn->proc = proc;
    conn->frames_sent = conn->frames_taken = KN_FIRST_FRAME;
    conn->rails = 1;
    conn->job_tag = kn_fabric_job_tag(state);
    conn->own_number = kn_job.rank;
    conn->endpoint = kn_endpoint_index(state->endpoint);
    conn->piece_bytes = state->fabric->frame_bytes - sizeof(struct kn_frame);
    conn->sends_in_place = state->fabric->sends_in_place;
    kn_list_append(&state->all_connections, &conn->known);
    return conn;
}

struct kn_fabric_connection *kn_fabric_connection_to(struct kn_fabric_state *state, int proc)
{
    struct kn_fabric_connection *conn = kn_map_get(&state->connections, proc);
    if (kn_likely(conn))
        return conn;
    conn = create(state, proc);
    kn_map_put(&state->connections, proc, conn);
    /* The endpoint has begun to use this fabric since it fenced that process off. */
    const struct kn_peer *peer = kn_peer_if_known(state->endpoint, proc);
    if (peer && peer->failure && kn_proc_has_failed(proc)) {
        conn->failure = kn_copy_string(peer->failure);
        conn->is_abandoned = conn->is_severed = conn->is_released = true;
    }
    return conn;
}

struct kn_fabric_connection *kn_fabric_connection_for_proof(struct kn_fabric_state *state)
{
    struct kn_fabric_connection *conn = create(state, kn_job.rank);
    conn->is_for_proof = true;
    return conn;
}

void kn_fabric_connect(struct kn_peer *peer)
{
    struct kn_fabric *fabric = KN_CONTAINER(peer->transport, struct kn_fabric, transport);
    struct kn_fabric_connection *conn =
        kn_fabric_connection_to(kn_fabric_held_state(fabric), peer->proc);
    conn->peer = peer;
    peer->link = conn;
    kn_transports_add(peer->endpoint, peer->transport);
    /* Its failure was reported while it had no peer. */
    if (conn->failure && !conn->is_failure_due)
        kn_fabric_report_later(conn);
}

/* NULL if it is yet to come: with the peer's offer, or for another endpoint by request. */
static void *find_address(struct kn_fabric_connection *conn)
{
    const struct kn_fabric_state *state = conn->state;
    const struct kn_transport *transport = &state->fabric->transport;
    if (conn->endpoint && !conn->is_for_proof) {
        kn_fabric_request_address(conn);
        return NULL;
    }
    if (conn->proc == kn_job.rank)
        return memcpy(kn_allocate(1, state->worker->address_bytes + 1), state->worker->address,
                      state->worker->address_bytes);
    return conn->proc < kn_job.size && kn_capabilities_include(conn->proc, transport)
               ? kn_capabilities_fetch_address(transport, conn->proc)
               : NULL;
}

bool kn_fabric_connection_open(struct kn_fabric_connection *conn)
{
    struct kn_fabric_state *state = conn->state;
    if (conn->is_connected || conn->failure || conn->is_held_back)
        return conn->is_connected;
    /* It is about to be fenced off. UCX's TCP may abort if it connects to a process that is dead.
     */
    if (kn_proc_has_failed(conn->proc))
        return false;
    if (!conn->connected_at) {
        conn->connected_at = kn_running_time();
        kn_list_append(&state->silent, &conn->silent);
        conn->remote_address = conn->remote_address ?: find_address(conn);
    }
    if (!conn->remote_address)
        return false;
    struct kn_reason problem;
    conn->is_connected = conn->driver->connect(conn, conn->remote_address, &problem);
    free(conn->remote_address);
    conn->remote_address = NULL;
    if (conn->is_held_back) {
        conn->is_connected = false;
        conn->owes_hello = true;
        kn_fabric_resume_later(conn);
        kn_fabric_update_work(state);
        return false;
    }
    if (conn->is_connected)
        return true;
    /* UCX refuses the address of a process of this node that has left. */
    bool has_left = kn_failure_is_tolerated(conn->proc, KN_FAILURE_MAY_HAVE_EXITED);
    kn_fabric_connection_fail(conn, has_left ? KN_FAILURE_MAY_HAVE_EXITED : KN_FAILURE_CONFIRMED,
                              problem.text);
    return false;
}

void kn_fabric_connection_answered(struct kn_fabric_connection *conn)
{
    conn->has_answered = true;
    /* The failure of an injected frame may name no peer, and one of another job may fail alone. */
    if (conn->proc < kn_job.size && !conn->is_abandoned)
        conn->inject_bytes = conn->state->fabric->inject_bytes;
    kn_list_remove(&conn->state->silent, &conn->silent);
}

/* Silence is no proof of a fault, since the peer's library answers only when it is polled. */
void kn_fabric_warn_of_silence(struct kn_fabric_state *state, int64_t now)
{
    if (!state->silent.first || state->has_warned)
        return;
    struct kn_fabric_connection *conn =
        KN_CONTAINER(state->silent.first, struct kn_fabric_connection, silent);
    if (!conn->peer || now - conn->connected_at < kn_setting_duration(KOINE_CONNECT_TIME))
        return;
    state->has_warned = true;
    kn_warn("rank %d has not answered over %s within KOINE_CONNECT_TIME; if that network is at "
            "fault, set KOINE_TRANSPORTS=shm,tcp",
            conn->proc, state->fabric->transport.name);
}
