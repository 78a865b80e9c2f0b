/* Finishing a rendezvous inside MPI_Isend. A program that computes after the call leaves the data
 * to a single copy, to the progress thread or to its next call. For a message of middling length,
 * each takes longer than sending it at once to a receiver that is waiting. */
#pragma once

#include "p2p/p2p.h"
#include "p2p/yield.h"

/* Call this when a send has had to go on without the thread that started it. */
KN_INLINE void kn_note_overlapped_send(struct kn_peer *peer)
{
    peer->overlapped_sends += peer->overlapped_sends <= 0;
}

/* Call the first when MPI_Isend has sent only an RTS, and the second when a CTS comes. */
KN_INLINE void kn_note_deferred_send(struct kn_endpoint *endpoint)
{
    endpoint->polls_since_isend = 0;
    endpoint->isend_time = kn_now();
}

void kn_note_cts(struct kn_peer *peer);

KN_INLINE bool kn_prompt_send_pays(const struct kn_peer *peer, size_t bytes)
{
    /* With no single copy, only this rank can move the data. Linux lets a socket hold 4 MiB. */
    const size_t longest = peer->transport->single_copy ? 1 << 20 : 4 << 20;
    return peer->overlapped_sends > 0 && bytes > peer->transport->eager_limit && bytes <= longest &&
           !peer->backlog.first && !peer->unanswered_rts && kn_endpoint_may_spin(peer->endpoint);
}

/* Like kn_post_send() in standard mode, but it briefly polls for the CTS, and sends the data. */
struct kn_request *kn_post_prompt_send(struct kn_peer *peer, const struct kn_envelope *to,
                                       const struct kn_data *data);
