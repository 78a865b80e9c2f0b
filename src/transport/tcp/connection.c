/* Opening, ending and closing connections. */
#include "transport/tcp/connection.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/settings.h"
#include "transport/choice.h"
#include "transport/contact.h"
#include "transport/failure.h"
#include "transport/peer.h"
#include "transport/tcp/connect.h"
#include "transport/tcp/foreign.h"
#include "transport/tcp/silence.h"
#include "wireup/failed.h"
#include "wireup/stream.h"

void kn_tcp_connection_create(struct kn_peer *peer)
{
    struct kn_tcp *tcp = kn_tcp_of(peer->endpoint);
    struct kn_peer *monitor = kn_map_get(&tcp->monitors, peer->proc);
    if (monitor) {
        kn_map_remove(&tcp->monitors, peer->proc);
        peer->link = monitor->link;
        ((struct kn_tcp_connection *)peer->link)->peer = peer;
        free(monitor);
        return;
    }
    struct kn_tcp_connection *conn = KN_NEW_APART(struct kn_tcp_connection);
    conn->socket =
        (struct kn_tcp_socket){.tcp = tcp, .fd = -1, .on_ready = kn_tcp_connection_is_ready};
    conn->peer = peer;
    peer->link = conn;
}

struct kn_tcp_connection *kn_tcp_connection_to(struct kn_tcp *tcp, int proc)
{
    /* Monitoring a node is no reason to greet it. */
    struct kn_peer *peer = kn_contact_is_needed(proc, kn_transport_to(proc))
                               ? kn_peer_if_known(tcp->endpoint, proc)
                               : kn_peer_find(proc);
    if (peer && peer->transport == &kn_transport_tcp)
        return peer->link;
    peer = kn_map_get(&tcp->monitors, proc);
    if (!peer) {
        peer = KN_NEW(struct kn_peer);
        peer->endpoint = tcp->endpoint;
        peer->proc = proc;
        kn_tcp_connection_create(peer);
        kn_map_put(&tcp->monitors, proc, peer);
    }
    return peer->link;
}

void kn_tcp_connection_need(struct kn_tcp_connection *conn)
{
    if (conn->state == KN_TCP_UNUSED && !kn_proc_has_failed(conn->peer->proc)) {
        conn->state = KN_TCP_CONNECTING;
        kn_tcp_connector_start(conn);
        kn_tcp_poll_eagerly(conn->socket.tcp);
    }
}

bool kn_tcp_try_connect(struct kn_peer *peer, int *result)
{
    struct kn_tcp_connection *conn = kn_tcp_connection_to(kn_tcp_of(peer->endpoint), peer->proc);
    kn_tcp_connection_need(conn);
    if (conn->state == KN_TCP_CONNECTING)
        return false;
    if (conn->state == KN_TCP_OPEN && !conn->peer_closed)
        return true;
    *result = kn_fail(MPI_ERR_PORT, "%s",
                      peer->failure
                          ?: kn_proc_has_failed(peer->proc) ? "that process has failed"
                                                            : "that process has finalized");
    if (peer->failure && !conn->was_open && !kn_proc_has_failed(peer->proc)) {
        /* The next address for the same process may be right. */
        kn_peer_forget_failure(peer);
        *conn = (struct kn_tcp_connection){.socket = conn->socket, .peer = peer};
    }
    return true;
}

void kn_tcp_connection_open(struct kn_tcp_connection *conn, int fd, const char *host)
{
    conn->was_open = true;
    memcpy(conn->host, host, KN_TCP_HOST_BYTES);
    kn_tcp_connector_stop(conn);
    conn->state = KN_TCP_OPEN;
    conn->socket.fd = fd;
    kn_tcp_watch(&conn->socket, EPOLLIN);
    kn_list_append(&conn->socket.tcp->open, &conn->open);
    kn_contact_tcp_has_news(conn->peer);
}

void kn_tcp_connection_retire(struct kn_tcp_connection *conn)
{
    conn->state = KN_TCP_ENDED;
    kn_tcp_stop_polling(conn);
    kn_tcp_forget_unsent(conn);
    conn->socket.fd = kn_tcp_detach(&conn->socket);
    kn_list_remove(&conn->socket.tcp->open, &conn->open);
}

static void shut(struct kn_tcp_connection *conn)
{
    kn_tcp_connection_retire(conn);
    kn_tcp_shut(&conn->socket);
}

void kn_tcp_connection_end(struct kn_tcp_connection *conn, int error)
{
    shut(conn);
    if (conn->peer_closed)
        return;
    if (!error || error == ECONNRESET)
        kn_tcp_connection_fail(conn, error,
                               "has ended without MPI_Finalize: its TCP connection closed");
    else if (error == ETIMEDOUT)
        kn_tcp_connection_fail(conn, error,
                               "has answered nothing within KOINE_SILENCE_TIME (%s): its node is "
                               "down, or the network is cut",
                               kn_setting_text(KOINE_SILENCE_TIME));
    else
        kn_tcp_connection_fail(conn, error, "can no longer be reached over TCP: %s",
                               strerror(error));
}

void kn_tcp_connections_check(struct kn_tcp *tcp, int64_t now)
{
    if (now < tcp->next_silence_check)
        return;
    tcp->next_silence_check = now + kn_tcp_silence_check_interval();
    KN_LIST_FOR_EACH (item, &tcp->open) {
        struct kn_tcp_connection *conn = KN_CONTAINER(item, struct kn_tcp_connection, open);
        if (kn_tcp_is_silent(conn->socket.fd)) {
            kn_tcp_reset_on_close(conn->socket.fd);
            kn_tcp_connection_end(conn, ETIMEDOUT);
        }
    }
}

/* Closing a socket that has or gets unread data resets it, and drops what it has yet to deliver. */
static void await_delivery(int fd, int64_t deadline)
{
    int undelivered;
    while (ioctl(fd, SIOCOUTQ, &undelivered) == 0 && undelivered && kn_running_time() < deadline) {
        /* The kernel writes nothing there, but memory tools expect a buffer. */
        static char dropped[1 << 20];
        ssize_t got = recv(fd, dropped, sizeof dropped, MSG_TRUNC);
        if (got == 0 || (got < 0 && errno != EAGAIN) || kn_tcp_is_silent(fd))
            return;
        kn_stream_wait(fd, POLLIN, kn_running_time() + KN_MILLISECOND);
    }
}

/* This job's ranks are all finalizing, but a process of another may compute for any time. */
static int64_t deadline_for(const struct kn_tcp_connection *conn, int64_t deadline)
{
    return conn->peer->proc < kn_job.size ? deadline : KN_NEVER;
}

void kn_tcp_connections_announce_close(struct kn_tcp *tcp)
{
    int64_t deadline = kn_running_time() + kn_setting_duration(KOINE_CONNECT_TIME);
    KN_LIST_FOR_EACH (item, &tcp->open) {
        struct kn_tcp_connection *conn = KN_CONTAINER(item, struct kn_tcp_connection, open);
        struct kn_header closing = {.framing = KN_TCP_CLOSE};
        conn->peer_closed |= kn_proc_has_failed(conn->peer->proc);
        if (!conn->peer_closed)
            kn_stream_write(conn->socket.fd, &closing, sizeof closing,
                            deadline_for(conn, deadline));
        shutdown(conn->socket.fd, SHUT_WR);
    }
}

void kn_tcp_connections_close(struct kn_tcp *tcp)
{
    int64_t deadline = kn_running_time() + kn_setting_duration(KOINE_CONNECT_TIME);
    KN_LIST_FOR_EACH (item, &tcp->open) {
        struct kn_tcp_connection *conn = KN_CONTAINER(item, struct kn_tcp_connection, open);
        /* One that only monitors has nothing unread but the peer's KN_TCP_CLOSE. */
        if (!conn->peer_closed && !kn_tcp_only_monitors(conn))
            await_delivery(conn->socket.fd, deadline_for(conn, deadline));
        shut(conn);
    }
    KN_LIST_FOR_EACH (item, &tcp->fenced)
        kn_tcp_shut(&KN_CONTAINER(item, struct kn_tcp_connection, open)->socket);
}
