/* An endpoint's connections read into one buffer, so an idle one keeps only a fragment of a packet.
 * The rest of a long payload goes from the kernel straight to its place. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "transport/contact.h"
#include "transport/tcp/connection.h"

enum {
    /* Copying more than this out of the buffer costs more than a second system call. */
    LOOK_AHEAD = 24 << 10,
    /* Other peers get their turn after this many reads. */
    MOST_READS = 16,
    HEADER = sizeof(struct kn_header),
};

static void advance_destination(struct kn_tcp_connection *conn, size_t bytes)
{
    conn->arrived += bytes;
    if (conn->arrived < conn->length)
        return;
    struct kn_destination *destination = conn->destination;
    conn->destination = NULL;
    kn_destination_done(destination);
}

static size_t fill_destination(struct kn_tcp_connection *conn, const char *from, size_t available)
{
    size_t bytes = KN_MIN(available, conn->length - conn->arrived);
    kn_data_write(&conn->destination->data, conn->arrived, from, bytes);
    advance_destination(conn, bytes);
    return bytes;
}

static KN_COLD size_t take_own(struct kn_tcp_connection *conn, const struct kn_header *header)
{
    if (header->framing & KN_TCP_CLOSE) {
        conn->peer_closed = true;
        kn_contact_tcp_has_news(conn->peer);
        return HEADER;
    }
    conn->arrived = 0;
    conn->length = kn_header_length(header);
    conn->destination = kn_tcp_offer_arriving(conn, conn->length);
    conn->takes_offer = true;
    if (!conn->length)
        advance_destination(conn, 0);
    return HEADER;
}

/* Returns how many bytes it used: none if more must come first. */
static size_t take_packet(struct kn_tcp_connection *conn, const char *from, size_t available)
{
    if (available < HEADER)
        return 0;
    struct kn_header header;
    memcpy(&header, from, HEADER);
    size_t length = kn_header_length(&header);
    conn->must_acknowledge |= header.framing & KN_TCP_ACKNOWLEDGE;
    if (kn_unlikely(header.framing & (KN_TCP_CLOSE | KN_TCP_OFFER)))
        return take_own(conn, &header);
    if (kn_unlikely(!conn->peer->transport))
        kn_tcp_carry_packets(conn);
    if (length <= available - HEADER) {
        kn_packet_arrived(conn->peer, &header, from + HEADER);
        return HEADER + length;
    }
    if (length <= KN_SMALL_PAYLOAD)
        return 0;
    conn->destination = kn_packet_arriving(conn->peer, &header);
    conn->takes_offer = false;
    conn->arrived = 0;
    conn->length = length;
    return HEADER;
}

static void deliver(struct kn_tcp_connection *conn, size_t bytes)
{
    char *buffer = conn->socket.tcp->receive_buffer;
    size_t at = 0;
    for (size_t used = 1; at < bytes && used; at += used)
        used = (conn->destination ? fill_destination : take_packet)(conn, buffer + at, bytes - at);
    conn->fragment_bytes = bytes - at;
    memcpy(conn->fragment, buffer + at, bytes - at);
}

/* How much of the arriving payload can be read straight into its destination. */
static size_t direct_room(const struct kn_tcp_connection *conn)
{
    if (!conn->destination || conn->destination->data.type ||
        conn->arrived >= conn->destination->data.bytes)
        return 0;
    return KN_MIN(conn->length, conn->destination->data.bytes) - conn->arrived;
}

/* The two readers return what recv() does, and say whether the socket may hold more. */
static ssize_t read_directly(struct kn_tcp_connection *conn, size_t room, bool *more)
{
    char *buffer = conn->socket.tcp->receive_buffer;
    /* Only the next header is read with it, as that packet may well be long too. */
    struct iovec pieces[] = {{conn->destination->data.base + conn->arrived, room},
                             {buffer, HEADER}};
    ssize_t got = recvmsg(conn->socket.fd, &(struct msghdr){.msg_iov = pieces, .msg_iovlen = 2}, 0);
    if (got <= 0)
        return got;
    advance_destination(conn, KN_MIN((size_t)got, room));
    *more = (size_t)got == room + HEADER;
    if ((size_t)got > room)
        deliver(conn, got - room);
    return got;
}

static ssize_t read_into_buffer(struct kn_tcp_connection *conn, bool *more)
{
    char *buffer = conn->socket.tcp->receive_buffer;
    size_t kept = conn->fragment_bytes,
           room = conn->destination ? KN_TCP_RECEIVE_BUFFER_BYTES : LOOK_AHEAD;
    ssize_t got = recv(conn->socket.fd, buffer + kept, room, 0);
    if (got <= 0)
        return got;
    memcpy(buffer, conn->fragment, kept);
    *more = (size_t)got == room;
    deliver(conn, kept + got);
    return got;
}

bool kn_tcp_receive(struct kn_tcp_connection *conn)
{
    int reads = 0;
    for (bool more = true; more && reads < MOST_READS; reads++) {
        size_t room = direct_room(conn);
        ssize_t got = room ? read_directly(conn, room, &more) : read_into_buffer(conn, &more);
        if (got < 0 && (errno == EAGAIN || errno == EINTR))
            break;
        if (got <= 0) {
            kn_tcp_connection_end(conn, got ? errno : 0);
            return true;
        }
    }
    if (reads && conn->must_acknowledge) {
        /* An even value sends a delayed acknowledgement now, but goes on delaying later ones. */
        setsockopt(conn->socket.fd, IPPROTO_TCP, TCP_QUICKACK, &(int){2}, sizeof(int));
        conn->must_acknowledge = conn->destination != NULL;
    }
    return reads;
}
