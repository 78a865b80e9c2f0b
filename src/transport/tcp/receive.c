/* All links read into one buffer, so an idle one keeps only a fragment of a packet. The rest of a
 * long payload goes from the kernel straight to its place. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "transport/tcp/link.h"

enum {
    /* Copying more than this out of the buffer costs more than a second system call. */
    LOOK_AHEAD = 24 << 10,
    /* For a payload that must be unpacked anyway. */
    BUFFER_BYTES = 256 << 10,
    /* Other peers get their turn after this many reads. */
    MOST_READS = 16,
    HEADER = sizeof(struct kn_header),
};

static _Alignas(KN_CACHE_LINE) char buffer[BUFFER_BYTES];

static void advance_sink(struct kn_tcp_link *link, size_t bytes)
{
    link->arrived += bytes;
    if (link->arrived < link->length)
        return;
    struct kn_destination *destination = link->destination;
    link->destination = NULL;
    kn_destination_done(destination);
}

static size_t fill_sink(struct kn_tcp_link *link, const char *from, size_t available)
{
    size_t bytes = KN_MIN(available, link->length - link->arrived);
    kn_data_write(&link->destination->data, link->arrived, from, bytes);
    advance_sink(link, bytes);
    return bytes;
}

/* Returns how many bytes it used: none if more must come first. */
static size_t take_packet(struct kn_tcp_link *link, const char *from, size_t available)
{
    if (available < HEADER)
        return 0;
    struct kn_header header;
    memcpy(&header, from, HEADER);
    size_t length = kn_header_length(&header);
    link->must_acknowledge |= header.framing & KN_TCP_ACKNOWLEDGE;
    if (kn_unlikely(header.framing & KN_TCP_GOODBYE)) {
        link->said_goodbye = true;
        return HEADER;
    }
    if (length <= available - HEADER) {
        kn_packet_arrived(link->peer, &header, from + HEADER);
        return HEADER + length;
    }
    if (length <= KN_SMALL_PAYLOAD)
        return 0;
    link->destination = kn_packet_arriving(link->peer, &header);
    link->arrived = 0;
    link->length = length;
    return HEADER;
}

static void deliver(struct kn_tcp_link *link, size_t bytes)
{
    size_t at = 0;
    for (size_t used = 1; at < bytes && used; at += used)
        used = (link->destination ? fill_sink : take_packet)(link, buffer + at, bytes - at);
    link->fragment_bytes = bytes - at;
    memcpy(link->fragment, buffer + at, bytes - at);
}

/* How much of the arriving payload can be read straight into its destination. */
static size_t direct_room(const struct kn_tcp_link *link)
{
    if (!link->destination || link->destination->data.type ||
        link->arrived >= link->destination->data.bytes)
        return 0;
    return KN_MIN(link->length, link->destination->data.bytes) - link->arrived;
}

/* The two readers return what recv() does, and say whether the socket may hold more. */
static ssize_t read_directly(struct kn_tcp_link *link, size_t room, bool *more)
{
    /* Only the next header is read with it, as that packet may well be long too. */
    struct iovec pieces[] = {{link->destination->data.base + link->arrived, room},
                             {buffer, HEADER}};
    ssize_t got = recvmsg(link->socket.fd, &(struct msghdr){.msg_iov = pieces, .msg_iovlen = 2}, 0);
    if (got <= 0)
        return got;
    advance_sink(link, KN_MIN((size_t)got, room));
    *more = (size_t)got == room + HEADER;
    if ((size_t)got > room)
        deliver(link, got - room);
    return got;
}

static ssize_t read_into_buffer(struct kn_tcp_link *link, bool *more)
{
    size_t kept = link->fragment_bytes, room = link->destination ? BUFFER_BYTES : LOOK_AHEAD;
    ssize_t got = recv(link->socket.fd, buffer + kept, room, 0);
    if (got <= 0)
        return got;
    memcpy(buffer, link->fragment, kept);
    *more = (size_t)got == room;
    deliver(link, kept + got);
    return got;
}

bool kn_tcp_receive(struct kn_tcp_link *link)
{
    int reads = 0;
    for (bool more = true; more && reads < MOST_READS; reads++) {
        size_t room = direct_room(link);
        ssize_t got = room ? read_directly(link, room, &more) : read_into_buffer(link, &more);
        if (got < 0 && (errno == EAGAIN || errno == EINTR))
            break;
        if (got <= 0) {
            kn_tcp_link_end(link, got ? errno : 0);
            return true;
        }
    }
    if (reads && link->must_acknowledge) {
        /* An even value sends a delayed acknowledgement now, but goes on delaying later ones. */
        setsockopt(link->socket.fd, IPPROTO_TCP, TCP_QUICKACK, &(int){2}, sizeof(int));
        link->must_acknowledge = link->destination != NULL;
    }
    return reads;
}
