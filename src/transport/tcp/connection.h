/* A connection is the TCP transport's state for one peer. Its one socket serves both directions,
 * and carries each packet as its header and then its payload. */
#pragma once

#include "transport/tcp/state.h"
#include "transport/transport.h"

/* The bits of a header's `framing`. */
enum {
    /* The sender's kernel keeps later packets until this one is acknowledged. */
    KN_TCP_ACKNOWLEDGE = 1,
    /* Not a packet: the sender has finalized, so the end of the stream is no fault. */
    KN_TCP_CLOSE = 2,
    /* Not a packet; see offers.h. */
    KN_TCP_OFFER = 4,
};

enum { KN_TCP_HOST_BYTES = 64 };

enum kn_tcp_state { KN_TCP_UNUSED, KN_TCP_CONNECTING, KN_TCP_OPEN, KN_TCP_ENDED };

struct kn_tcp_connection {
    struct kn_tcp_socket socket;
    enum kn_tcp_state state;
    struct kn_peer *peer;
    struct kn_tcp_connector *connector;
    /* Among the open or the fenced connections, and among those that wait for room in their socket.
     */
    struct kn_link open, stalled;
    bool is_stalled, was_open;

    /* The packet that is arriving in pieces, if `destination` is set. */
    struct kn_destination *destination;
    size_t arrived, length;
    bool takes_offer, must_acknowledge, peer_closed;
    /* The start of a header, or of a small packet. */
    uint8_t fragment_bytes;
    char fragment[sizeof(struct kn_header) + KN_SMALL_PAYLOAD];
    /* How often epoll has found data here, and the number of sleeps at the time. */
    unsigned reads, reads_epoch;

    /* Bytes that were taken but did not fit in the socket. */
    char *spill;
    size_t spill_sent, spill_bytes;
    /* Packets sent since the poll with that number. */
    unsigned burst, burst_epoch;
    bool coalesces;
    struct kn_link coalescing;

    /* The peer's host name; empty until the handshake is over. */
    char host[KN_TCP_HOST_BYTES + 1];
};

KN_INLINE bool kn_tcp_only_monitors(const struct kn_tcp_connection *conn)
{
    return !conn->peer->transport;
}

/* connection.c */
void kn_tcp_connection_create(struct kn_peer *peer);
/* If another transport carries that peer's packets, or none does yet, the connection only monitors
 * it and carries offers. */
struct kn_tcp_connection *kn_tcp_connection_to(struct kn_tcp *tcp, int proc);
/* Starts connecting, unless that has been done. */
void kn_tcp_connection_need(struct kn_tcp_connection *conn);
void kn_tcp_connection_open(struct kn_tcp_connection *conn, int fd, const char *host);
/* An open one is neither read nor written any more. Its socket is left to the caller. */
void kn_tcp_connection_retire(struct kn_tcp_connection *conn);
/* The connection has ended, with that errno, or 0. */
void kn_tcp_connection_end(struct kn_tcp_connection *conn, int error);
/* The second waits until the peers have all that was sent. */
void kn_tcp_connections_announce_close(struct kn_tcp *tcp);
void kn_tcp_connections_close(struct kn_tcp *tcp);
/* Ends those whose peer's node has fallen silent. It is cheap to call often. */
void kn_tcp_connections_check(struct kn_tcp *tcp, int64_t now);

/* failure.c */
/* Reports the peer as failed; the message goes on from its name. `error` is an errno, or 0 if the
 * peer's own kernel has closed the connection. */
KN_COLD KN_PRINTF(3) void kn_tcp_connection_fail(struct kn_tcp_connection *conn, int error,
                                                 const char *format, ...);
/* As in struct kn_candidate and struct kn_transport. */
void kn_tcp_fence(const struct kn_transport *transport, int proc, const char *text);
void kn_tcp_fail(struct kn_peer *peer, const char *text);

/* receive.c: reads what has arrived, and says whether there was anything. */
bool kn_tcp_receive(struct kn_tcp_connection *conn);

/* send.c */
bool kn_tcp_try_send(struct kn_peer *peer, const struct kn_header *header,
                     const struct kn_data *data);
bool kn_tcp_push(struct kn_peer *peer, struct kn_pending_send *pending);
/* The same for what is no packet, with the header's own framing. */
bool kn_tcp_send_own(struct kn_tcp_connection *conn, const struct kn_header *header,
                     const struct kn_data *data);
/* Sends the stalled connections' spills, and ends bursts. */
bool kn_tcp_flush(struct kn_tcp *tcp);
bool kn_tcp_is_flushed(struct kn_endpoint *endpoint);
void kn_tcp_forget_unsent(struct kn_tcp_connection *conn);

/* offers.c */
/* For a packet on a connection that only monitors: its peer has chosen TCP. */
void kn_tcp_carry_packets(struct kn_tcp_connection *conn);
struct kn_destination *kn_tcp_offer_arriving(struct kn_tcp_connection *conn, size_t bytes);

/* poll.c */
bool kn_tcp_poll(struct kn_endpoint *endpoint);
int kn_tcp_prepare_sleep(struct kn_endpoint *endpoint, int64_t *timeout);
bool kn_tcp_connection_is_ready(struct kn_tcp_socket *socket);
void kn_tcp_stop_polling(struct kn_tcp_connection *conn);

/* Something was sent, so an answer may come soon. */
KN_INLINE void kn_tcp_poll_eagerly(struct kn_tcp *tcp)
{
    tcp->fruitless_polls = tcp->gap_left = 0;
}
