/* A transport moves packets between two processes, reliably and in order. A packet is a header and
 * any number of bytes. A fault that it cannot mend is fatal. */
#pragma once

#include "base/error.h"
#include "base/list.h"
#include "datatype/data.h"

struct kn_header {
    /* The transport's own: the layers above neither set nor read it. */
    uint32_t framing;
    uint32_t token;
    uint64_t context;
    int32_t source, tag;
    /* The payload's length above the low 8 bits, which hold the packet's kind. */
    uint64_t length_and_kind;
};

KN_INLINE size_t kn_header_length(const struct kn_header *header)
{
    return header->length_and_kind >> 8;
}

/* A payload up to this size always arrives whole. */
enum { KN_SMALL_PAYLOAD = 32 };

/* A packet that could not be sent at once. */
struct kn_pending_send {
    struct kn_link link;
    struct kn_header header;
    struct kn_data data;
    /* How far the transport has come, as it likes to count; 0 at first. */
    size_t sent;
    /* Called when the data is no longer needed. */
    void (*done)(struct kn_pending_send *pending);
};

/* Where a payload goes that arrives in pieces. `data` may be shorter than the payload. */
struct kn_destination {
    struct kn_data data;
    void (*done)(struct kn_destination *destination);
};

/* Another process, or this one. It is created on first use, and lasts until the end. */
struct kn_peer {
    const struct kn_transport *transport;
    /* The transport's own. */
    void *link;
    /* Pending sends that wait, in order. A transport may read those behind the first, to send
     * several with one system call; push() is still called for each. */
    struct kn_list backlog;
    /* The point-to-point layer's flow control. */
    ptrdiff_t eager_room;
    /* Accepted offers whose data has not begun to arrive. */
    unsigned awaited;
    bool throttles_us, throttled_by_us;
    uint64_t messages_sent, bytes_sent;
    /* Its number among the processes that this one knows: in this job, its rank. */
    int proc;
    struct kn_link waiting;
};

/* Where a receiver can read the sender's memory, the offer of a long message may pledge that
 * memory, which saves a round trip. A pledge is known by the offer's token. */
struct kn_rget {
    /* Like try_send(), for a packet whose payload is data->bytes as a uint64_t. The memory stays
     * pledged until answered(), which ignores other tokens. */
    bool (*try_send_rts)(struct kn_peer *peer, const struct kn_header *header,
                         const struct kn_data *data);
    void (*answered)(struct kn_peer *peer, uint32_t token);
    /* The receiver calls this once for each offer; with no destination, to refuse. If it is true,
     * the transport fills the destination, perhaps before it returns. */
    bool (*take)(struct kn_peer *peer, uint32_t token, struct kn_destination *destination);
};

struct kn_transport {
    const char *name;
    /* The longest message that is worth sending before its receive is known to be posted. */
    size_t eager_limit;
    /* Optional. */
    const struct kn_rget *rget;

    /* Before the job's exchange: becomes able to accept peers and publishes how, or declines. It is
     * not called when better transports reach every rank. */
    bool (*open)(struct kn_reason *why);
    /* Sets up peer->link, without waiting for the peer. */
    void (*connect)(struct kn_peer *peer);

    /* With an empty backlog: takes the whole packet and needs `data` no longer, or takes nothing
     * and returns false. */
    bool (*try_send)(struct kn_peer *peer, const struct kn_header *header,
                     const struct kn_data *data);
    /* Sends more of the first pending send of the backlog; true once all of it is taken. */
    bool (*push)(struct kn_peer *peer, struct kn_pending_send *pending);
    /* Delivers what has arrived, and says whether anything happened. Never blocks. Whatever was
     * taken must reach the peer with no further call, or else is_flushed() is false until then. */
    bool (*poll)(void);
    /* Optional. Whether all that was taken has left this process. */
    bool (*is_flushed)(void);

    /* Optional. Called before the process sleeps. Returns a descriptor that turns readable when
     * poll() or a stalled push() has work to do, and may shorten the time-out (nanoseconds). */
    int (*prepare_sleep)(int64_t *timeout);
    /* Optional. Called once no rank waits for a packet any more. Whatever was taken must still
     * arrive, and a peer that closes first is no fault. */
    void (*close)(void);
};

extern const struct kn_transport kn_transport_self, kn_transport_shm, kn_transport_tcp;

/* The peer with that number, which is created and connected if it is new. */
struct kn_peer *kn_peer_find(int proc);

/* The layer above defines these two, which poll() calls for each packet. They may send, to any
 * peer, but never poll. The payload is valid during the call. */
void kn_packet_arrived(struct kn_peer *peer, const struct kn_header *header, const void *payload);
/* The transport fills the destination with kn_data_write(), or directly, and then calls
 * kn_destination_done(), which may also send. */
struct kn_destination *kn_packet_arriving(struct kn_peer *peer, const struct kn_header *header);

/* A deadlock is proved from these: all that was sent has been received, and no count changes. */
extern struct kn_activity {
    uint64_t packets_sent, packets_received, other;
} kn_activity;

KN_INLINE void kn_destination_done(struct kn_destination *destination)
{
    kn_activity.packets_received++;
    destination->done(destination);
}

/* The layer above sets this when a packet meets the last receive that was posted. A transport may
 * then leave the next packets for a later poll(), by which time they may have receives too. */
extern bool kn_receiver_is_content;

/* Whether this process has begun to finalize, so that a peer may already have closed. */
extern bool kn_transports_closing;
