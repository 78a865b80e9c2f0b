/* Sending packets to any peer, over whichever transport reaches it. */
#pragma once

#include "transport/choice.h"
#include "transport/shm/ring.h"

KN_INLINE struct kn_peer *kn_peer_if_known(const struct kn_endpoint *endpoint, int proc)
{
    return (size_t)proc < endpoint->peer_capacity ? endpoint->peers[proc] : NULL;
}

/* Of the held endpoint. */
KN_INLINE struct kn_peer *kn_peer_of(int proc)
{
    struct kn_peer *peer = kn_peer_if_known(kn_held_endpoint(), proc);
    return kn_likely(peer) ? peer : kn_peer_find(proc);
}

/* For a process that has been declared failed, once the transports have fenced it off. Until then
 * its first packets may yet come, so a new peer has a real transport. */
struct kn_peer *kn_peer_find_failed(int proc);

/* Sends the whole packet now, or nothing. */
KN_INLINE bool kn_peer_try_send(struct kn_peer *peer, const struct kn_header *header,
                                const struct kn_data *data)
{
    /* Going past a backlog would let this packet overtake earlier ones. */
    bool sent = !peer->backlog.first && peer->transport->try_send(peer, header, data);
    peer->endpoint->activity.packets_sent += sent;
    return sent;
}

/* Sends what it can now, and the rest from kn_transports_poll(). done() may run before it returns.
 */
void kn_peer_send(struct kn_peer *peer, struct kn_pending_send *pending);

/* Sends a copy of a short packet. */
void kn_peer_send_copy(struct kn_peer *peer, const struct kn_header *header, const void *payload);

/* The same for an RTS, whose message a transport with the RGET rendezvous makes readable. */
void kn_peer_send_rts(struct kn_peer *peer, const struct kn_header *header, const void *payload,
                      const struct kn_data *message);
/* The message, if the pending send is such an RTS; else NULL. */
const struct kn_data *kn_pending_readable(const struct kn_pending_send *pending);

/* Gives an endpoint its transports, and endpoint 0 those that have opened since. */
void kn_transports_attach(struct kn_endpoint *endpoint);

/* Has the endpoint poll one that has opened late, unless it does. */
void kn_transports_add(struct kn_endpoint *endpoint, const struct kn_transport *transport);

/* Whether any that reaches the job's own ranks has. */
bool kn_transports_have_costly_endpoints(void);

/* Receives and sends what can be, and says whether anything happened. */
bool kn_transports_poll(struct kn_endpoint *endpoint);

/* Whether every packet has left the endpoint. */
bool kn_transports_are_flushed(struct kn_endpoint *endpoint);

/* The state of a sleep word that any packet, or room for a backlog, must end. */
KN_INLINE uint32_t kn_transports_sleep_state(const struct kn_endpoint *endpoint)
{
    return KN_ASLEEP | (endpoint->backlogged.first ? KN_WANTS_ROOM : 0);
}

/* Gives the descriptors that must end that sleep too, and returns their number. */
int kn_transports_prepare_sleep(struct kn_endpoint *endpoint, int fds[KN_MOST_TRANSPORTS],
                                int64_t *timeout);
