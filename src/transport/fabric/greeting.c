/* Proving the path to a peer, for ../contact.h. Each end sends KN_FRAME_HELLO, and again once it
 * has heard from the other. An end that has heard never withdraws. So a hello that says it has
 * heard shows both that the path works in each direction, and that both ends will use it. */
#include "base/memory.h"
#include "base/settings.h"
#include "transport/contact.h"
#include "transport/fabric/connection.h"

static struct kn_fabric_connection *connection_to(const struct kn_transport *transport, int proc)
{
    return kn_fabric_connection_to(
        kn_fabric_state(KN_CONTAINER(transport, struct kn_fabric, transport), 0), proc);
}

/* Says whether it is still held back. The hello that follows is the first work request. */
static bool inject_hello(struct kn_fabric_connection *conn)
{
    if (!conn->sent_hello)
        conn->sent_hello = kn_fabric_inject_control(conn, KN_FRAME_HELLO, conn->has_heard);
    conn->is_connected = conn->sent_hello && conn->has_heard;
    return conn->is_held_back = !conn->is_connected;
}

bool kn_fabric_send_hello(struct kn_fabric_connection *conn)
{
    if (conn->is_held_back && inject_hello(conn))
        return conn->sent_hello || conn->failure;
    if (conn->owes_hello &&
        kn_fabric_send_control(conn, KN_FRAME_HELLO, conn->has_heard, (struct kn_data){0})) {
        conn->owes_hello = false;
        conn->sent_hello = true;
    }
    return !conn->owes_hello || conn->failure;
}

void kn_fabric_note_proof(struct kn_fabric_connection *conn)
{
    conn->is_proved = conn->has_heard = true;
    kn_contact_settle(kn_peer_find(conn->proc), &conn->state->fabric->transport);
}

void kn_fabric_hello_arrived(struct kn_fabric_connection *conn, bool was_heard)
{
    conn->owes_hello |= !conn->has_heard;
    conn->has_heard = true;
    conn->is_proved |= was_heard;
    if (was_heard && !kn_fabrics_are_closing)
        kn_fabric_note_proof(conn);
}

static bool has_hardware(const struct kn_transport *transport)
{
    const struct kn_fabric *fabric = KN_CONTAINER(transport, struct kn_fabric, transport);
    struct kn_hardware *hardware = KN_NEW(struct kn_hardware);
    kn_hardware_scan(kn_setting_text(KOINE_SYSFS), hardware);
    bool has_any = false;
    for (int i = 0; i < hardware->count; i++)
        has_any |= hardware->ports[i].is_up && fabric->networks >> hardware->ports[i].network & 1;
    free(hardware);
    return has_any;
}

static void introduce(const struct kn_transport *transport, int proc, struct kn_introduction *own)
{
    struct kn_fabric_state *state = connection_to(transport, proc)->state;
    *own = (struct kn_introduction){kn_fabric_job_tag(state), proc, state->worker->address_bytes,
                                    state->worker->address};
}

static bool greet(const struct kn_transport *transport, int proc,
                  const struct kn_introduction *theirs)
{
    struct kn_fabric_connection *conn = connection_to(transport, proc);
    KN_LOCK_WORKER(conn->state);
    if (theirs) {
        conn->job_tag = theirs->job_tag;
        conn->own_number = theirs->number;
    }
    if (theirs && !conn->is_connected && !conn->remote_address)
        conn->remote_address = memcpy(kn_allocate(1, theirs->address_bytes + 1), theirs->address,
                                      theirs->address_bytes);
    conn->owes_hello |= !conn->sent_hello && !conn->is_proved;
    /* It is sent from a poll, since this may run in the midst of any other. */
    kn_fabric_resume_later(conn);
    kn_fabric_update_work(conn->state);
    return conn->is_proved;
}

static bool withdraw(const struct kn_transport *transport, int proc, bool peer_has_withdrawn)
{
    struct kn_fabric_connection *conn = connection_to(transport, proc);
    KN_LOCK_WORKER(conn->state);
    if (conn->has_heard && !peer_has_withdrawn)
        return false;
    if (!conn->is_abandoned)
        kn_fabric_connection_abandon(conn);
    return true;
}

const struct kn_greeter kn_fabric_greeter = {has_hardware, introduce, greet, withdraw};
