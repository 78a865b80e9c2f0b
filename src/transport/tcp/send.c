/* Sending. A TCP segment costs the kernel several times what a system call does. So during a burst
 * of short packets the socket uses Nagle's algorithm, and the receiver is asked to acknowledge at
 * once. The kernel then joins packets while earlier ones are unread, and sends them with no further
 * call from this process.
 *
 * When the socket takes only part of a packet, the rest is copied to the connection's spill, which
 * is sent before anything else. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "base/log.h"
#include "base/memory.h"
#include "transport/tcp/connection.h"

enum {
    HEADER = sizeof(struct kn_header),
    /* Up to here, copying header and payload together is cheaper than a vector. */
    SHORT_PAYLOAD = 2 << 10,
    /* A longer packet waits its turn as a pending send, so that little is ever spilled. */
    LONGEST_AT_ONCE = 64 << 10,
    MOST_GATHERED = 64,
    /* The first packet of a burst that asks for an acknowledgement; those after it may gather. */
    BURST = 3,
    LONGEST_IN_BURST = 16 << 10,
};

static void set_coalescing(struct kn_tcp_connection *conn, bool on)
{
    conn->coalesces = on;
    (on ? kn_list_append : kn_list_remove)(&conn->socket.tcp->coalescing, &conn->coalescing);
    setsockopt(conn->socket.fd, IPPROTO_TCP, TCP_NODELAY, &(int){!on}, sizeof(int));
}

/* Counts a packet, and returns its framing. */
static uint32_t extend_burst(struct kn_tcp_connection *conn, size_t bytes)
{
    if (conn->coalesces)
        return KN_TCP_ACKNOWLEDGE;
    if (conn->burst_epoch != conn->socket.tcp->polls || bytes > LONGEST_IN_BURST)
        conn->burst = 0;
    conn->burst_epoch = conn->socket.tcp->polls;
    if (++conn->burst > BURST)
        set_coalescing(conn, true);
    return conn->burst >= BURST ? KN_TCP_ACKNOWLEDGE : 0;
}

static void set_stalled(struct kn_tcp_connection *conn, bool stalled)
{
    if (conn->is_stalled != stalled)
        (stalled ? kn_list_append : kn_list_remove)(&conn->socket.tcp->stalled, &conn->stalled);
    conn->is_stalled = stalled;
}

/* Returns how many of the bytes the socket took. */
static size_t transmit(struct kn_tcp_connection *conn, struct iovec *pieces, size_t count,
                       size_t bytes)
{
    int fd = conn->socket.fd;
    ssize_t sent =
        count == 1
            ? send(fd, pieces->iov_base, bytes, MSG_NOSIGNAL)
            : sendmsg(fd, &(struct msghdr){.msg_iov = pieces, .msg_iovlen = count}, MSG_NOSIGNAL);
    /* A broken connection is left for the receiving side, which first reads what did arrive. */
    if (kn_unlikely(sent < 0 && errno == EFAULT))
        kn_fatal("the buffer of a message to rank %d is not readable memory", conn->peer->proc);
    set_stalled(conn, sent != (ssize_t)bytes);
    kn_tcp_poll_eagerly(conn->socket.tcp);
    return KN_MAX(sent, 0);
}

static void drop_spill(struct kn_tcp_connection *conn)
{
    free(conn->spill);
    conn->spill = NULL;
    conn->spill_sent = conn->spill_bytes = 0;
}

/* Whether nothing is left of the spill. */
static bool send_spill(struct kn_tcp_connection *conn)
{
    size_t left = conn->spill_bytes - conn->spill_sent;
    conn->spill_sent +=
        transmit(conn, &(struct iovec){conn->spill + conn->spill_sent, left}, 1, left);
    if (conn->spill_sent == conn->spill_bytes)
        drop_spill(conn);
    return !conn->spill;
}

/* Takes all of the pieces, or none. */
static bool send_or_spill(struct kn_tcp_connection *conn, struct iovec *pieces, size_t count,
                          size_t bytes)
{
    size_t skip = transmit(conn, pieces, count, bytes);
    if (kn_likely(skip == bytes) || skip == 0)
        return skip;
    conn->spill = kn_reallocate(NULL, bytes - skip, 1);
    for (const struct iovec *piece = pieces; piece < pieces + count; piece++) {
        size_t gone = KN_MIN(skip, piece->iov_len);
        memcpy(conn->spill + conn->spill_bytes, (char *)piece->iov_base + gone,
               piece->iov_len - gone);
        conn->spill_bytes += piece->iov_len - gone;
        skip -= gone;
    }
    /* Whoever polls or sleeps next must wait for room in the socket. */
    kn_expect_progress(conn->peer->endpoint);
    if (conn->peer->endpoint->poller_sleeps)
        kn_endpoint_wake_poller(conn->peer->endpoint);
    return true;
}

static bool can_send(struct kn_tcp_connection *conn)
{
    if (kn_likely(conn->state == KN_TCP_OPEN))
        return !conn->spill || send_spill(conn);
    kn_tcp_connection_need(conn);
    return false;
}

/* What is sent to a peer that has finalized or failed is dropped. */
bool kn_tcp_try_send(struct kn_peer *peer, const struct kn_header *header,
                     const struct kn_data *data)
{
    struct kn_tcp_connection *conn = peer->link;
    size_t length = kn_header_length(header);
    if (length > LONGEST_AT_ONCE || conn->peer_closed || !can_send(conn))
        return conn->peer_closed;
    struct kn_header framed = *header;
    framed.framing = extend_burst(conn, length);
    if (length > SHORT_PAYLOAD && !data->type) {
        struct iovec pieces[] = {{&framed, HEADER}, {data->base, length}};
        return send_or_spill(conn, pieces, 2, HEADER + length);
    }
    char *buffer = conn->socket.tcp->send_buffer;
    memcpy(buffer, &framed, HEADER);
    if (length)
        kn_data_read(data, 0, buffer + HEADER, length);
    return send_or_spill(conn, &(struct iovec){buffer, HEADER + length}, 1, HEADER + length);
}

bool kn_tcp_send_own(struct kn_tcp_connection *conn, const struct kn_header *header,
                     const struct kn_data *data)
{
    struct iovec pieces[] = {{(void *)header, HEADER}, {data->base, data->bytes}};
    return conn->peer_closed ||
           (can_send(conn) && send_or_spill(conn, pieces, 2, HEADER + data->bytes));
}

/* A pending send's `sent` counts its header too. */
static size_t unsent(const struct kn_pending_send *pending)
{
    return HEADER + kn_header_length(&pending->header) - pending->sent;
}

static struct kn_pending_send *next_pending(const struct kn_pending_send *pending)
{
    return pending->link.next ? KN_CONTAINER(pending->link.next, struct kn_pending_send, link)
                              : NULL;
}

static struct iovec unsent_header(const struct kn_tcp_connection *conn,
                                  struct kn_pending_send *pending)
{
    if (!pending->sent)
        pending->header.framing = conn->coalesces ? KN_TCP_ACKNOWLEDGE : 0;
    size_t done = KN_MIN(pending->sent, HEADER);
    return (struct iovec){(char *)&pending->header + done, HEADER - done};
}

/* Sends as much as fits of this pending send and of the contiguous ones behind it. */
static void send_contiguous(struct kn_tcp_connection *conn, struct kn_pending_send *first)
{
    struct iovec pieces[2 * MOST_GATHERED];
    size_t count = 0, bytes = 0;
    for (struct kn_pending_send *pending = first;
         pending && !pending->data.type && count + 2 <= KN_LENGTH(pieces);
         pending = next_pending(pending)) {
        pieces[count] = unsent_header(conn, pending);
        size_t left = unsent(pending) - pieces[count++].iov_len;
        if (left)
            pieces[count++] = (struct iovec){
                pending->data.base + kn_header_length(&pending->header) - left, left};
        bytes += unsent(pending);
    }
    size_t sent = transmit(conn, pieces, count, bytes);
    for (struct kn_pending_send *pending = first; sent; pending = next_pending(pending)) {
        size_t share = KN_MIN(sent, unsent(pending));
        pending->sent += share;
        sent -= share;
    }
}

static void send_packed(struct kn_tcp_connection *conn, struct kn_pending_send *pending)
{
    char *buffer = conn->socket.tcp->send_buffer;
    do {
        struct iovec header = unsent_header(conn, pending);
        size_t bytes = KN_MIN(unsent(pending), KN_TCP_SEND_BUFFER_BYTES);
        memcpy(buffer, header.iov_base, header.iov_len);
        kn_data_read(&pending->data, pending->sent + header.iov_len - HEADER,
                     buffer + header.iov_len, bytes - header.iov_len);
        if (send_or_spill(conn, &(struct iovec){buffer, bytes}, 1, bytes))
            pending->sent += bytes;
    } while (unsent(pending) && !conn->is_stalled);
}

bool kn_tcp_push(struct kn_peer *peer, struct kn_pending_send *pending)
{
    struct kn_tcp_connection *conn = peer->link;
    if (conn->peer_closed || !can_send(conn))
        return conn->peer_closed;
    if (unsent(pending))
        (pending->data.type ? send_packed : send_contiguous)(conn, pending);
    return !unsent(pending) && !conn->spill;
}

bool kn_tcp_flush(struct kn_tcp *tcp)
{
    bool happened = false;
    KN_LIST_FOR_EACH (item, &tcp->coalescing)
        set_coalescing(KN_CONTAINER(item, struct kn_tcp_connection, coalescing), false);
    KN_LIST_FOR_EACH (item, &tcp->stalled) {
        struct kn_tcp_connection *conn = KN_CONTAINER(item, struct kn_tcp_connection, stalled);
        if (conn->spill)
            happened |= send_spill(conn);
        else if (!conn->peer->backlog.first)
            set_stalled(conn, false);
    }
    return happened;
}

bool kn_tcp_is_flushed(struct kn_endpoint *endpoint)
{
    KN_LIST_FOR_EACH (item, &kn_tcp_of(endpoint)->stalled)
        if (KN_CONTAINER(item, struct kn_tcp_connection, stalled)->spill)
            return false;
    return true;
}

void kn_tcp_forget_unsent(struct kn_tcp_connection *conn)
{
    drop_spill(conn);
    set_stalled(conn, false);
    if (conn->coalesces)
        set_coalescing(conn, false);
}
