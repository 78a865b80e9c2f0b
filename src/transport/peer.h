/* Sending packets to any peer, over whichever transport reaches it. */
#pragma once

#include "transport/shm/ring.h"

extern struct kn_peers {
    /* By process number; NULL until first used. */
    struct kn_peer **table;
    size_t capacity;
    /* Those that have a backlog. */
    struct kn_list waiting;
} kn_peers;

KN_INLINE struct kn_peer *kn_peer_if_known(int proc)
{
    return (size_t)proc < kn_peers.capacity ? kn_peers.table[proc] : NULL;
}

KN_INLINE struct kn_peer *kn_peer_of(int proc)
{
    struct kn_peer *peer = kn_peer_if_known(proc);
    return kn_likely(peer) ? peer : kn_peer_find(proc);
}

/* Sends the whole packet now, or nothing. */
KN_INLINE bool kn_peer_try_send(struct kn_peer *peer, const struct kn_header *header,
                                const struct kn_data *data)
{
    /* Going past a backlog would let this packet overtake earlier ones. */
    bool sent = !peer->backlog.first && peer->transport->try_send(peer, header, data);
    kn_activity.packets_sent += sent;
    return sent;
}

/* Sends what it can now, and the rest from kn_transports_poll(). done() may run before it returns.
 */
void kn_peer_send(struct kn_peer *peer, struct kn_pending_send *pending);

/* Sends a copy of a packet with at most KN_SMALL_PAYLOAD bytes. */
void kn_peer_send_copy(struct kn_peer *peer, const struct kn_header *header, const void *payload);

/* Receives and sends what can be, and says whether anything happened. */
bool kn_transports_poll(void);

/* Whether every packet has left this process. */
bool kn_transports_are_flushed(void);

/* One sleep of this process, which any packet, or room for a backlog, ends. See node/sleep.h. */
struct kn_nap {
    uint32_t state;
};

void kn_nap_announce(struct kn_nap *nap);
/* Gives up the library's lock meanwhile. */
void kn_nap_take(const struct kn_nap *nap, int64_t timeout);
