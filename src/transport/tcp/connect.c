#include "transport/tcp/connect.h"

#include <errno.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/descriptors.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/settings.h"
#include "transport/capabilities.h"
#include "transport/contact.h"
#include "transport/failure.h"
#include "transport/tcp/directory.h"
#include "transport/tcp/handshake.h"
#include "transport/tcp/listener.h"
#include "transport/tcp/silence.h"
#include "wireup/stream.h"

/* How long until the next address is tried, after one that has not connected and after one that
 * has. The second has no deadline, since a process that is stopped does not answer. */
#define DELAY_IF_SILENT (250 * KN_MILLISECOND)
#define DELAY_IF_CONNECTED (2 * KN_SECOND)

/* A peer with too many unauthenticated connections may close one unread. And a host counts as
 * unreachable once three seconds of ARP requests are lost. Both are worth another try. */
enum { MOST_RETRIES = 8 };

struct attempt {
    struct kn_tcp_handshake handshake;
    struct kn_tcp_connector *connector;
    int address, error, retries;
    int64_t started;
};

struct kn_tcp_connector {
    struct kn_link among_connectors;
    struct kn_tcp_connection *conn;
    struct kn_tcp_host *host;
    uint16_t port;
    int first_address, started;
    bool has_warned;
    struct attempt attempts[];
};

static void note_end(struct kn_tcp_handshake *handshake, int error)
{
    struct attempt *attempt = KN_CONTAINER(handshake, struct attempt, handshake);
    attempt->error = error;
    if (!error)
        attempt->connector->host->last_working = attempt->address;
}

static void connect_attempt(struct attempt *attempt, int64_t now)
{
    const struct kn_tcp_connector *connector = attempt->connector;
    union kn_tcp_sockaddr to =
        kn_tcp_sockaddr_of(&connector->host->addresses.list[attempt->address], connector->port);
    attempt->started = now;
    attempt->error = 0;
    kn_tcp_handshake_initiate(&attempt->handshake, connector->conn, &to);
}

static void start_attempt(struct kn_tcp_connector *connector, int64_t now)
{
    /* The address that worked last goes first, and the others keep their order. */
    int turn = connector->started++;
    connector->attempts[turn] = (struct attempt){
        .handshake.on_end = note_end,
        .connector = connector,
        .address = turn ? turn - (turn <= connector->first_address) : connector->first_address};
    connect_attempt(&connector->attempts[turn], now);
}

static const char *outcome(const struct attempt *attempt)
{
    if (attempt->error == ETIMEDOUT && attempt->handshake.is_connected)
        return "it connected, and then answered nothing within KOINE_SILENCE_TIME";
    if (attempt->error == ETIMEDOUT)
        return "no answer within KOINE_CONNECT_TIME; a firewall may drop it";
    if (attempt->error == ECONNREFUSED)
        return "refused, so that rank has died or a firewall rejects it";
    if (attempt->error == EKEYREJECTED || attempt->error == ECONNRESET)
        return "what listens there is not of this job";
    return kn_error_text(attempt->error);
}

static void give_up(struct kn_tcp_connector *connector)
{
    char tried[2700] = "", text[INET6_ADDRSTRLEN];
    const struct kn_tcp_addresses *addresses = &connector->host->addresses;
    int error = EHOSTUNREACH;
    for (int i = 0; i < addresses->count; i++) {
        const struct attempt *attempt = i < connector->started ? &connector->attempts[i] : NULL;
        if (attempt && attempt->error == ECONNREFUSED)
            error = ECONNREFUSED;
        snprintf(tried + strlen(tried), sizeof tried - strlen(tried), "%s %s (%s)", i ? "," : "",
                 kn_tcp_address_text(&addresses->list[attempt ? attempt->address : i], text),
                 attempt ? outcome(attempt) : "skipped, as this node has it too");
    }
    kn_tcp_connection_fail(
        connector->conn, error,
        "cannot be reached on TCP port %d. Tried%s. Unless that rank has died, "
        "choose a network with KOINE_TCP_INTERFACES, or open ports with KOINE_TCP_PORTS",
        connector->port, tried);
    kn_tcp_connector_stop(connector->conn);
}

/* A rank that is stopped leaves connections unanswered once its queue of them is full. Giving up
 * would declare it failed, and a lost node is the detector's to find. */
static bool must_start_over(const struct kn_tcp_connector *connector)
{
    if (!kn_job.tolerates_failures || connector->conn->peer->proc >= kn_job.size ||
        kn_tcp_only_monitors(connector->conn))
        return false;
    for (int i = 0; i < connector->started; i++)
        if (connector->attempts[i].error == ETIMEDOUT &&
            !connector->attempts[i].handshake.is_connected)
            return true;
    return false;
}

static void start_over(struct kn_tcp_connector *connector)
{
    if (!connector->has_warned)
        kn_warn("rank %d has not answered on TCP port %d within KOINE_CONNECT_TIME, and is waited "
                "for. Unless it is stopped, choose a network with KOINE_TCP_INTERFACES, or open "
                "ports with KOINE_TCP_PORTS",
                connector->conn->peer->proc, connector->port);
    connector->has_warned = true;
    connector->started = 0;
}

/* Returns the attempt's deadline, or KN_NEVER. */
static int64_t advance_attempt(struct attempt *attempt, int64_t now)
{
    bool is_transient = attempt->error == ECONNRESET || attempt->error == EHOSTUNREACH;
    if (is_transient && attempt->retries++ < MOST_RETRIES)
        connect_attempt(attempt, now);
    if (!attempt->error && attempt->handshake.is_connected &&
        kn_tcp_is_silent(attempt->handshake.socket.fd)) {
        kn_tcp_reset_on_close(attempt->handshake.socket.fd);
        kn_tcp_shut(&attempt->handshake.socket);
        attempt->error = ETIMEDOUT;
    }
    if (attempt->error || attempt->handshake.is_connected)
        return KN_NEVER;
    int64_t deadline = attempt->started + kn_setting_duration(KOINE_CONNECT_TIME);
    if (now < deadline)
        return deadline;
    /* It may have connected while this process was busy outside MPI. */
    attempt->handshake.socket.on_ready(&attempt->handshake.socket);
    if (!attempt->handshake.is_connected && !attempt->error) {
        kn_tcp_shut(&attempt->handshake.socket);
        attempt->error = ETIMEDOUT;
    }
    return KN_NEVER;
}

static int64_t next_attempt_time(const struct kn_tcp_connector *connector)
{
    if (connector->started == connector->host->usable)
        return KN_NEVER;
    const struct attempt *last =
        connector->started ? &connector->attempts[connector->started - 1] : NULL;
    if (!last || last->error)
        return 0;
    return last->started + (last->handshake.is_connected ? DELAY_IF_CONNECTED : DELAY_IF_SILENT);
}

/* Returns when it must next be called. */
static int64_t advance(struct kn_tcp_connector *connector, int64_t now)
{
    int64_t next = KN_NEVER;
    bool any_alive = false;
    for (int i = 0; i < connector->started || next_attempt_time(connector) <= now; i++) {
        if (i == connector->started)
            start_attempt(connector, now);
        int64_t deadline = advance_attempt(&connector->attempts[i], now);
        next = KN_MIN(next, deadline);
        any_alive |= !connector->attempts[i].error;
    }
    if (any_alive)
        return KN_MIN(next, next_attempt_time(connector));
    (must_start_over(connector) ? start_over : give_up)(connector);
    return now;
}

void kn_tcp_connector_start(struct kn_tcp_connection *conn)
{
    struct kn_tcp_host *host;
    uint16_t port;
    if (kn_tcp_look_up(conn->peer->proc, &host, &port) != MPI_SUCCESS) {
        kn_tcp_connection_fail(conn, ENOENT, "has no known TCP address: %s", kn_fault());
        return;
    }
    conn->connector =
        kn_allocate(1, sizeof *conn->connector + host->usable * sizeof(struct attempt));
    *conn->connector = (struct kn_tcp_connector){
        .conn = conn, .host = host, .port = port, .first_address = host->last_working};
    kn_list_append(&conn->socket.tcp->connectors, &conn->connector->among_connectors);
    advance(conn->connector, kn_running_time());
}

void kn_tcp_connector_stop(struct kn_tcp_connection *conn)
{
    struct kn_tcp_connector *connector = conn->connector;
    if (!connector)
        return;
    for (int i = 0; i < connector->started; i++)
        kn_tcp_shut(&connector->attempts[i].handshake.socket);
    kn_list_remove(&conn->socket.tcp->connectors, &connector->among_connectors);
    free(connector);
    conn->connector = NULL;
}

void kn_tcp_connectors_stop(struct kn_tcp *tcp)
{
    KN_LIST_FOR_EACH (item, &tcp->connectors)
        kn_tcp_connector_stop(KN_CONTAINER(item, struct kn_tcp_connector, among_connectors)->conn);
}

/* A launcher may let a job outlive a dead rank, and is slow to notice a lost node. So the first
 * rank of each node monitors the next node's through a connection. A short job never needs one. */
static void monitor_next_node(struct kn_tcp *tcp, int64_t now)
{
    if (kn_job.nodes == 1 || kn_job.local_rank != 0 || tcp->endpoint != kn_endpoints)
        return;
    tcp->monitor_time = tcp->monitor_time ?: now + KN_SECOND;
    if (now >= tcp->monitor_time) {
        tcp->monitor_time = KN_NEVER;
        int next = kn_job_first_rank_of((kn_job.node + 1) % kn_job.nodes);
        /* TCP may have been left out, and opened later for another job. */
        if (kn_capabilities_include(kn_job.rank, &kn_transport_tcp) &&
            kn_capabilities_include(next, &kn_transport_tcp))
            kn_tcp_connection_need(kn_tcp_connection_to(tcp, next));
    }
}

int64_t kn_tcp_run_timers(struct kn_tcp *tcp)
{
    int64_t now = kn_running_time(), next = KN_NEVER;
    monitor_next_node(tcp, now);
    kn_tcp_connections_check(tcp, now);
    kn_tcp_incoming_check(tcp, now);
    KN_LIST_FOR_EACH (item, &tcp->connectors) {
        int64_t due = advance(KN_CONTAINER(item, struct kn_tcp_connector, among_connectors), now);
        next = KN_MIN(next, due);
    }
    int64_t contact_due = tcp->endpoint == kn_endpoints ? kn_contacts_check(now) : KN_NEVER;
    next = KN_MIN(next, contact_due);
    int64_t deferred_abort = kn_failure_check(now);
    return KN_MIN(next, deferred_abort) - now;
}
