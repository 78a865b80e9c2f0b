/* A transport moves packets between endpoints of the same index in two processes, reliably and in
 * order. A packet is a header and any number of bytes. Each function that is given a peer or an
 * endpoint runs with that endpoint's lock. */
#pragma once

#include "base/error.h"
#include "base/list.h"
#include "datatype/data.h"
#include "endpoint/endpoint.h"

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

/* Another process, or this one, as one endpoint sees it. It is created on first use, and lasts
 * until the end. */
struct kn_peer {
    const struct kn_transport *transport;
    struct kn_endpoint *endpoint;
    /* The transport's own. */
    void *link;
    /* The pending sends, in order. A transport may read those behind the first, to send several
     * with one system call; push() is still called for each. */
    struct kn_list backlog;
    /* The point-to-point layer's: flow control, and counts. */
    ptrdiff_t eager_room;
    uint64_t messages_sent, bytes_sent;
    bool throttles_us, throttled_by_us;
    /* See p2p/prompt_send.h. */
    int8_t overlapped_sends;
    /* See p2p/gpu/send.c. */
    uint8_t gpu_copies;
    bool lacks_ipc, has_explained_staging;
    /* Rendezvous: RTS sent and not answered; CTS sent whose data has not begun to arrive. */
    unsigned unanswered_rts, unanswered_cts;
    /* Its number among the processes that this one knows: in this job, its rank. */
    int proc;
    struct kn_link among_backlogged;
    /* See p2p/gpu/send.c. */
    struct kn_list gpu_sends;
    /* Once it has failed and the job goes on: the text, and whether a standard send that needs no
     * answer then succeeds. See failure.h. */
    char *failure;
    bool drops_messages;
    /* Set while its transport is not yet chosen. Packets wait meanwhile. See contact.h. */
    bool is_unsettled;
};

enum kn_rts_status { KN_RTS_SENT, KN_RTS_WAITS, KN_RTS_KEYLESS };

/* The RGET rendezvous: the RTS carries a key to the sender's memory, which the receiver's transport
 * then reads. That saves a round trip. A key is known by the token of its RTS. */
struct kn_rget {
    /* Like try_send(), for an RTS whose receiver gets data->bytes, a uint64_t, as its payload. The
     * memory stays registered until answered(), which ignores other tokens. An RTS that waits in
     * the backlog gets its key from push(); see kn_pending_readable(). */
    enum kn_rts_status (*try_send_rts)(struct kn_peer *peer, const struct kn_header *header,
                                       const struct kn_data *data);
    void (*answered)(struct kn_peer *peer, uint32_t token);
    /* The receiver calls this once for each RTS; with no destination, to refuse. If it is true, the
     * transport fills the destination, perhaps before it returns. */
    bool (*take)(struct kn_peer *peer, uint32_t token, struct kn_destination *destination);
    /* Whether a read needs no FIN, since the sender's transport calls kn_rget_was_read(). */
    bool answers_rts;
};

/* The single-copy rendezvous: the receiver's own CPU reads the sender's memory. */
struct kn_single_copy {
    /* The location that the RTS carries, or 0. `data` stays where it is until the answer.
     * `sender_waits` says that a thread is waiting on the endpoint, or is about to. */
    uint64_t (*locate)(struct kn_peer *peer, const struct kn_data *data, bool sender_waits);
    /* Whether to read, and not to send a CTS. With `may_spin` it may take some microseconds to see
     * that the sender waits; without, it says yes where it is in doubt. */
    bool (*is_better)(struct kn_peer *peer, uint64_t location, size_t bytes, bool may_spin);
    /* Copies that piece of the message. It runs with no lock, and may fail. */
    bool (*read)(struct kn_peer *peer, uint64_t location, const struct kn_data *to, size_t offset,
                 size_t bytes);
    /* Optional. After the last read of a message, which took `cost` for each byte, or INFINITY if
     * it could not be read after all. Says whether it would have read even from a sender that
     * waits. */
    bool (*finish)(struct kn_peer *peer, uint64_t location, size_t bytes, float cost);
    /* Optional. Whether the receiver would rather read a message that could be eager. `is_awaited`
     * says that the send is a blocking one. */
    bool (*is_invited)(struct kn_peer *peer, const struct kn_data *data, bool is_awaited);
};

struct kn_transport {
    const char *name;
    /* The longest message that is worth sending before its receive is known to be posted. */
    size_t eager_limit;
    /* Both are optional. */
    const struct kn_rget *rget;
    const struct kn_single_copy *single_copy;
    /* Every transport serves all endpoints. This says that each takes much memory, or a context of
     * the NIC, so that few should be used. */
    bool has_costly_endpoints;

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
     * taken must reach the peer with no further call, or else is_flushed() is false until then,
     * and the transport has called kn_expect_progress(). */
    bool (*poll)(struct kn_endpoint *endpoint);
    /* Optional. Whether all that was taken has left this process. */
    bool (*is_flushed)(struct kn_endpoint *endpoint);
    /* For a peer whose process has been declared failed; see failure.h. It delivers what has come,
     * stops all traffic for good, and calls kn_peer_failed(), now or as soon as it has let go of
     * the buffers. It must also turn such a process away if that connects or sends later. A
     * network does the first part in its candidate's fence(), which needs no peer. */
    void (*fail)(struct kn_peer *peer, const char *text);

    /* Optional. Called before a waiter or the progress thread sleeps. Returns a descriptor that
     * turns readable when poll() or a stalled push() has work to do, and may shorten the time-out
     * (nanoseconds). */
    int (*prepare_sleep)(struct kn_endpoint *endpoint, int64_t *timeout);
    /* Optional. A descriptor that turns readable when a peer connects. The progress thread always
     * watches it, since even a short send waits for its connection. */
    int (*listener)(void);
    /* Optional. Called once no rank waits for a packet any more. Whatever was taken must still
     * arrive, and a peer that closes first is no fault. */
    void (*close)(void);
};

extern const struct kn_transport kn_transport_self, kn_transport_shm, kn_transport_tcp;
/* For a process that has been declared failed. It drops every packet. */
extern const struct kn_transport kn_transport_null;

/* The held endpoint's peer with that number, which is created and connected if it is new. */
struct kn_peer *kn_peer_find(int proc);

/* The layer above defines these two, which poll() calls for each packet. They may send, to any
 * peer, but never poll. The payload is valid during the call. */
void kn_packet_arrived(struct kn_peer *peer, const struct kn_header *header, const void *payload);
/* The transport fills the destination with kn_data_write(), or directly, and then calls
 * kn_destination_done(), which may also send. */
struct kn_destination *kn_packet_arriving(struct kn_peer *peer, const struct kn_header *header);

/* The layer above defines this too. It stands for the FIN of the RTS with that token. */
void kn_rget_was_read(struct kn_peer *peer, uint32_t token);

/* The layer above defines this too. With endpoint 0's lock, it opens an endpoint that a peer has
 * begun to use before this process did, unless it is open. */
void kn_endpoint_open(int index);

KN_INLINE void kn_destination_done(struct kn_destination *destination)
{
    kn_held_endpoint()->activity.packets_received++;
    destination->done(destination);
}

/* Whether this process has begun to finalize, so that a peer may already have closed. */
extern atomic_bool kn_transports_closing;
