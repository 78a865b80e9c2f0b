/* Finishing a rendezvous inside MPI_Isend. A program that computes after the call leaves the data
 * to a single copy or to the progress thread. For a message of middling length, either takes longer
 * than sending it at once to a receiver that is waiting. */
#pragma once

#include "p2p/p2p.h"
#include "p2p/yield.h"

/* Call this when a send has had to go on without the thread that started it. */
KN_INLINE void kn_note_overlapped_send(struct kn_peer *peer)
{
    peer->overlapped_sends += peer->overlapped_sends <= 0;
}

KN_INLINE bool kn_prompt_send_pays(const struct kn_peer *peer, size_t bytes)
{
    enum { LONGEST = 1 << 20 };
    return peer->overlapped_sends > 0 && bytes > peer->transport->eager_limit && bytes <= LONGEST &&
           !peer->backlog.first && !peer->unanswered_rts && kn_endpoint_may_spin(peer->endpoint);
}

/* Like kn_post_send() in standard mode, but it briefly polls for the CTS, and sends the data. */
struct kn_request *kn_post_prompt_send(struct kn_peer *peer, const struct kn_envelope *to,
                                       const struct kn_data *data);
