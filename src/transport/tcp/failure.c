/* Connections that have broken, and those to a process that has been declared failed. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "transport/choice.h"
#include "transport/contact.h"
#include "transport/foreign.h"
#include "transport/peer.h"
#include "transport/tcp/connect.h"
#include "transport/tcp/listener.h"
#include "transport/tcp/silence.h"
#include "wireup/failed.h"

/* Far more than two kernels hold. A process that has only been declared failed may go on sending.
 */
enum { MOST_LAST_RECEIVES = 256 };

static const struct kn_candidate *carrier_of(const struct kn_peer *peer)
{
    return kn_candidates[kn_transport_place(peer->transport)];
}

/* A firewall may block TCP and not the transport that carries the packets, so that one decides
 * whether the peer has failed. False if it has no heartbeat. */
static bool monitor_by_heartbeat(struct kn_tcp_connection *conn, struct kn_peer *peer, int error,
                                 const char *message)
{
    const struct kn_candidate *carrier = carrier_of(peer);
    if (!carrier->start_heartbeat)
        return false;
    enum { FEWEST_SECONDS = 5 };
    int64_t limit = kn_tcp_silence_limit() / KN_SECOND, seconds = 0;
    if (conn->was_open)
        seconds = KN_MAX(limit / 3, FEWEST_SECONDS);
    else if (error == ECONNREFUSED && !kn_job.is_supervised && !kn_job.tolerates_failures)
        seconds = KN_MAX(limit, FEWEST_SECONDS);
    /* The other direction may be open, and a connection that comes by it must be accepted. */
    if (!conn->was_open)
        conn->state = KN_TCP_UNUSED;
    carrier->start_heartbeat(peer, kn_tcp_silence_limit() ? seconds : 0, message);
    return true;
}

/* Whether a monitor's error is worth a second opinion. */
static bool needs_confirming(int proc, enum kn_failure_kind kind)
{
    return kn_job.tolerates_failures ? kind != KN_FAILURE_EXITED && kn_proc_is_needed(proc)
                                     : !kn_failure_is_tolerated(proc, kind);
}

static void drop_what_follows(struct kn_tcp_connection *conn)
{
    conn->state = KN_TCP_ENDED;
    conn->peer_closed = true;
}

static struct kn_destination *unfinished_of(const struct kn_tcp_connection *conn)
{
    return conn->takes_offer ? NULL : conn->destination;
}

static void report(struct kn_tcp_connection *conn, int error, const char *message)
{
    const int proc = conn->peer->proc;
    enum kn_failure_kind kind = !error || error == ECONNRESET || error == EPIPE ? KN_FAILURE_EXITED
                                : error == ECONNREFUSED ? KN_FAILURE_MAY_HAVE_EXITED
                                                        : KN_FAILURE_UNREACHABLE;
    struct kn_peer *peer = kn_tcp_only_monitors(conn) ? kn_peer_find(proc) : conn->peer;
    bool is_in_doubt = error && kn_tcp_only_monitors(conn) && needs_confirming(proc, kind);
    if (peer->is_unsettled)
        kn_contact_tcp_failed(peer, is_in_doubt && peer->endpoint == kn_endpoints);
    const bool only_monitors = kn_tcp_only_monitors(conn);
    if (is_in_doubt && only_monitors && monitor_by_heartbeat(conn, peer, error, message))
        return;
    struct kn_failure failure = {proc, kind, message, only_monitors ? NULL : peer,
                                 unfinished_of(conn)};
    if (kn_peer_failed(&failure)) {
        if (only_monitors && carrier_of(peer)->lose)
            carrier_of(peer)->lose(peer, &failure);
        drop_what_follows(conn);
        conn->destination = NULL;
    }
}

void kn_tcp_connection_fail(struct kn_tcp_connection *conn, int error, const char *format, ...)
{
    int proc = conn->peer->proc;
    if (kn_proc_has_failed(proc)) {
        drop_what_follows(conn);
        return;
    }
    char message[3000];
    int used =
        sprintf(message, "rank %d%s%s%s ", kn_identity_of(proc).rank,
                proc < kn_job.size ? "" : " of another job", *conn->host ? " on " : "", conn->host);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message + used, sizeof message - used, format, arguments);
    va_end(arguments);
    report(conn, error, message);
}

static struct kn_tcp_connection *connection_if_known(struct kn_tcp *tcp, int proc)
{
    const struct kn_peer *peer = kn_peer_if_known(tcp->endpoint, proc);
    if (!peer || peer->transport != &kn_transport_tcp)
        peer = kn_map_get(&tcp->monitors, proc);
    return peer ? peer->link : NULL;
}

/* A rank of this job that is alive would take a closed socket for this one's death, and might tell
 * the others so before it hears of its own. So its socket stays open, and is never used again. */
static void stop(struct kn_tcp_connection *conn)
{
    kn_tcp_connector_stop(conn);
    if (conn->state == KN_TCP_OPEN) {
        struct kn_tcp *tcp = conn->socket.tcp;
        kn_tcp_connection_retire(conn);
        kn_tcp_reset_on_close(conn->socket.fd);
        if (conn->peer->proc < kn_job.size)
            kn_list_append(&tcp->fenced, &conn->open);
        else
            kn_tcp_shut(&conn->socket);
    }
    drop_what_follows(conn);
}

void kn_tcp_fence(const struct kn_transport *transport, int proc, const char *text)
{
    struct kn_tcp *tcp = kn_held_endpoint()->states[KN_STATE_TCP];
    if (!tcp)
        return;
    struct kn_tcp_connection *conn = connection_if_known(tcp, proc);
    /* Packets may lie behind the last step of a handshake. */
    if (conn ? conn->state < KN_TCP_OPEN : tcp->incoming.first != NULL) {
        kn_tcp_dispatch(tcp);
        conn = connection_if_known(tcp, proc);
    }
    kn_tcp_incoming_drop(tcp, proc);
    if (!conn)
        return;
    for (int i = 0; i < MOST_LAST_RECEIVES && conn->state == KN_TCP_OPEN; i++)
        if (!kn_tcp_receive(conn))
            break;
    stop(conn);
}

void kn_tcp_fail(struct kn_peer *peer, const char *text)
{
    struct kn_tcp_connection *conn = peer->link;
    struct kn_destination *unfinished = unfinished_of(conn);
    stop(conn);
    conn->destination = NULL;
    kn_peer_failed(&(struct kn_failure){peer->proc, KN_FAILURE_CONFIRMED, text, peer, unfinished});
}
