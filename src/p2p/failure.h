/* What becomes of the operations with a peer that has failed, if the job goes on. Those that can no
 * longer finish complete with MPI_ERR_PROC_ABORTED, and so do later ones. A message that has
 * arrived whole can still be received, and a receive from any source waits for the other sources.
 * transport/failure.h decides whether the job goes on. */
#pragma once

#include "p2p/request.h"

/* The peer that the envelope names, if that has failed; otherwise NULL. */
struct kn_peer *kn_failed_peer_of_slowly(const struct kn_envelope *envelope);

KN_INLINE struct kn_peer *kn_failed_peer_of(const struct kn_envelope *envelope)
{
    return kn_unlikely(kn_endpoint_of(envelope->comm)->has_failed_peers)
               ? kn_failed_peer_of_slowly(envelope)
               : NULL;
}

/* Like kn_fail(), with the rank and the cause. */
KN_COLD int kn_fail_for_peer(const struct kn_peer *peer);

/* Gives the request that error, unless it has one. The second also completes it. */
KN_COLD void kn_request_set_peer_error(struct kn_request *request, const struct kn_peer *peer);
KN_COLD void kn_request_fail_for_peer(struct kn_request *request, const struct kn_peer *peer);
