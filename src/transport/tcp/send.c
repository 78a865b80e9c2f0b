/* Sending. A segment costs the kernel several times what a system call does, so in a burst of short
 * packets the socket is switched to Nagle's algorithm, and the receiver is asked to acknowledge at
 * once. Packets then gather only while the receiver has yet to read earlier ones, and the kernel
 * sends them with no further call from this process. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "base/log.h"
#include "base/memory.h"
#include "transport/tcp/link.h"

enum {
    HEADER = sizeof(struct kn_header),
    /* Up to here, copying header and payload together is cheaper than a vector. */
    SHORT_PAYLOAD = 2 << 10,
    /* A longer packet waits its turn as a pending send, so that little is ever spilled. */
    LONGEST_AT_ONCE = 64 << 10,
    STAGE_BYTES = 128 << 10,
    MOST_PARCELS = 64,
    /* The first packet of a burst that asks for an acknowledgement; those after it may gather. */
    BURST = 3,
    LONGEST_IN_BURST = 16 << 10,
};

struct kn_list kn_tcp_stalled, kn_tcp_coalescing;

static _Alignas(KN_CACHE_LINE) char stage[STAGE_BYTES];

static void set_coalescing(struct kn_tcp_link *link, bool on)
{
    link->coalesces = on;
    (on ? kn_list_append : kn_list_remove)(&kn_tcp_coalescing, &link->coalescing);
    setsockopt(link->socket.fd, IPPROTO_TCP, TCP_NODELAY, &(int){!on}, sizeof(int));
}

/* Counts a packet, and returns its framing. */
static uint32_t extend_burst(struct kn_tcp_link *link, size_t bytes)
{
    if (link->coalesces)
        return KN_TCP_ACKNOWLEDGE;
    if (link->burst_era != kn_tcp_polls || bytes > LONGEST_IN_BURST)
        link->burst = 0;
    link->burst_era = kn_tcp_polls;
    if (++link->burst > BURST)
        set_coalescing(link, true);
    return link->burst >= BURST ? KN_TCP_ACKNOWLEDGE : 0;
}

static void set_stalled(struct kn_tcp_link *link, bool stalled)
{
    if (link->is_stalled != stalled)
        (stalled ? kn_list_append : kn_list_remove)(&kn_tcp_stalled, &link->stalled);
    link->is_stalled = stalled;
}

/* Returns how many of the bytes the socket took. */
static size_t transmit(struct kn_tcp_link *link, struct iovec *pieces, size_t count, size_t bytes)
{
    int fd = link->socket.fd;
    ssize_t sent =
        count == 1
            ? send(fd, pieces->iov_base, bytes, MSG_NOSIGNAL)
            : sendmsg(fd, &(struct msghdr){.msg_iov = pieces, .msg_iovlen = count}, MSG_NOSIGNAL);
    /* A broken connection is left for the receiving side, which first reads what did arrive. */
    if (kn_unlikely(sent < 0 && errno == EFAULT))
        kn_fatal("the buffer of a message to rank %d is not readable memory", link->peer->proc);
    set_stalled(link, sent != (ssize_t)bytes);
    kn_tcp_poll_eagerly();
    return KN_MAX(sent, 0);
}

static void drop_spill(struct kn_tcp_link *link)
{
    free(link->spill);
    link->spill = NULL;
    link->spill_sent = link->spill_bytes = 0;
}

/* Whether nothing is left of the spill. */
static bool send_spill(struct kn_tcp_link *link)
{
    size_t left = link->spill_bytes - link->spill_sent;
    link->spill_sent +=
        transmit(link, &(struct iovec){link->spill + link->spill_sent, left}, 1, left);
    if (link->spill_sent == link->spill_bytes)
        drop_spill(link);
    return !link->spill;
}

/* Takes all of the pieces, or none. */
static bool send_or_spill(struct kn_tcp_link *link, struct iovec *pieces, size_t count,
                          size_t bytes)
{
    size_t skip = transmit(link, pieces, count, bytes);
    if (kn_likely(skip == bytes) || skip == 0)
        return skip;
    link->spill = kn_reallocate(NULL, bytes - skip, 1);
    for (const struct iovec *piece = pieces; piece < pieces + count; piece++) {
        size_t gone = KN_MIN(skip, piece->iov_len);
        memcpy(link->spill + link->spill_bytes, (char *)piece->iov_base + gone,
               piece->iov_len - gone);
        link->spill_bytes += piece->iov_len - gone;
        skip -= gone;
    }
    return true;
}

static bool can_send(struct kn_tcp_link *link)
{
    if (kn_likely(link->state == KN_TCP_OPEN))
        return !link->spill || send_spill(link);
    kn_tcp_link_need(link);
    return false;
}

/* What is sent to a peer that has finalized is dropped: it waits for nothing. */
bool kn_tcp_try_send(struct kn_peer *peer, const struct kn_header *header,
                     const struct kn_data *data)
{
    struct kn_tcp_link *link = peer->link;
    size_t length = kn_header_length(header);
    if (length > LONGEST_AT_ONCE || link->said_goodbye || !can_send(link))
        return link->said_goodbye;
    struct kn_header framed = *header;
    framed.framing = extend_burst(link, length);
    if (length > SHORT_PAYLOAD && !data->type) {
        struct iovec pieces[] = {{&framed, HEADER}, {data->base, length}};
        return send_or_spill(link, pieces, 2, HEADER + length);
    }
    memcpy(stage, &framed, HEADER);
    if (length)
        kn_data_read(data, 0, stage + HEADER, length);
    return send_or_spill(link, &(struct iovec){stage, HEADER + length}, 1, HEADER + length);
}

/* A pending send's `sent` counts its header too. */
static size_t unsent(const struct kn_pending_send *pending)
{
    return HEADER + kn_header_length(&pending->header) - pending->sent;
}

static struct kn_pending_send *next_parcel(const struct kn_pending_send *pending)
{
    return pending->link.next ? KN_CONTAINER(pending->link.next, struct kn_pending_send, link)
                              : NULL;
}

static struct iovec unsent_header(const struct kn_tcp_link *link, struct kn_pending_send *pending)
{
    if (!pending->sent)
        pending->header.framing = link->coalesces ? KN_TCP_ACKNOWLEDGE : 0;
    size_t done = KN_MIN(pending->sent, HEADER);
    return (struct iovec){(char *)&pending->header + done, HEADER - done};
}

/* Sends as much as fits of this pending send and of the contiguous ones behind it. */
static void send_contiguous(struct kn_tcp_link *link, struct kn_pending_send *first)
{
    struct iovec pieces[2 * MOST_PARCELS];
    size_t count = 0, bytes = 0;
    for (struct kn_pending_send *pending = first;
         pending && !pending->data.type && count + 2 <= KN_LENGTH(pieces);
         pending = next_parcel(pending)) {
        pieces[count] = unsent_header(link, pending);
        size_t left = unsent(pending) - pieces[count++].iov_len;
        if (left)
            pieces[count++] = (struct iovec){
                pending->data.base + kn_header_length(&pending->header) - left, left};
        bytes += unsent(pending);
    }
    size_t sent = transmit(link, pieces, count, bytes);
    for (struct kn_pending_send *pending = first; sent; pending = next_parcel(pending)) {
        size_t share = KN_MIN(sent, unsent(pending));
        pending->sent += share;
        sent -= share;
    }
}

static void send_packed(struct kn_tcp_link *link, struct kn_pending_send *pending)
{
    do {
        struct iovec header = unsent_header(link, pending);
        size_t bytes = KN_MIN(unsent(pending), STAGE_BYTES);
        memcpy(stage, header.iov_base, header.iov_len);
        kn_data_read(&pending->data, pending->sent + header.iov_len - HEADER,
                     stage + header.iov_len, bytes - header.iov_len);
        if (send_or_spill(link, &(struct iovec){stage, bytes}, 1, bytes))
            pending->sent += bytes;
    } while (unsent(pending) && !link->is_stalled);
}

bool kn_tcp_push(struct kn_peer *peer, struct kn_pending_send *pending)
{
    struct kn_tcp_link *link = peer->link;
    if (link->said_goodbye || !can_send(link))
        return link->said_goodbye;
    if (unsent(pending))
        (pending->data.type ? send_packed : send_contiguous)(link, pending);
    return !unsent(pending) && !link->spill;
}

bool kn_tcp_flush(void)
{
    bool happened = false;
    KN_LIST_FOR_EACH (item, &kn_tcp_coalescing)
        set_coalescing(KN_CONTAINER(item, struct kn_tcp_link, coalescing), false);
    KN_LIST_FOR_EACH (item, &kn_tcp_stalled) {
        struct kn_tcp_link *link = KN_CONTAINER(item, struct kn_tcp_link, stalled);
        if (link->spill)
            happened |= send_spill(link);
        else if (!link->peer->backlog.first)
            set_stalled(link, false);
    }
    return happened;
}

bool kn_tcp_is_flushed(void)
{
    KN_LIST_FOR_EACH (item, &kn_tcp_stalled)
        if (KN_CONTAINER(item, struct kn_tcp_link, stalled)->spill)
            return false;
    return true;
}

void kn_tcp_forget_unsent(struct kn_tcp_link *link)
{
    drop_spill(link);
    set_stalled(link, false);
    if (link->coalesces)
        set_coalescing(link, false);
}
