/* What becomes of operations after a failure, if the job goes on. transport/failure.h decides that.
 *
 * - Those with a failed peer that can no longer finish complete with an error, and so do later
 *   ones. A message that has arrived whole can still be received.
 * - A receive from any source is interrupted until the user has acknowledged the failure. One that
 *   the user has a request for stays posted; the others fail.
 * - A fault of a communicator fails whatever has not matched. A send cancels its RTS, and so still
 *   waits for its receiver to let go of the buffer. */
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

/* Like kn_fail(), with the rank and the cause. The class is MPIX_ERR_PROC_FAILED in a job that
 * tolerates failures, and otherwise MPI_ERR_PROC_ABORTED. */
KN_COLD int kn_fail_for_peer(const struct kn_peer *peer);

/* Gives the request that error, unless it has one. */
KN_COLD void kn_request_set_peer_error(struct kn_request *request, const struct kn_peer *peer);

KN_INLINE bool kn_envelope_has_fault(const struct kn_envelope *envelope)
{
    return kn_unlikely(envelope->comm->faults[envelope->subcontext]);
}

/* Like kn_fail() if nothing more can come or go with that envelope, or none from any source may be
 * waited for. Otherwise MPI_SUCCESS. */
int kn_envelope_check_slowly(const struct kn_envelope *envelope);

KN_INLINE int kn_envelope_check(const struct kn_envelope *envelope)
{
    return kn_unlikely(kn_endpoint_of(envelope->comm)->has_faults)
               ? kn_envelope_check_slowly(envelope)
               : MPI_SUCCESS;
}

/* Fails or interrupts a receive that is in its queue, if that is due. */
void kn_review_posted_receive(struct kn_request *receive);

KN_COLD void kn_fail_interrupted(struct kn_request *receive);

/* For a request that the user cannot wait for again. Says whether it has now completed. */
KN_INLINE bool kn_fail_if_interrupted(struct kn_request *request)
{
    return kn_request_is_interrupted(request) && (kn_fail_interrupted(request), true);
}

/* Like kn_fail(), with MPIX_ERR_PROC_FAILED_PENDING. */
KN_COLD int kn_fail_for_interruption(const struct kn_request *receive);

/* MPIX_ERR_REVOKED is for all subcontexts, and MPIX_ERR_PROC_FAILED for that of collectives. */
void kn_comm_base_set_fault(struct kn_comm_base *comm, int class);

/* Sets its `unacknowledged_failure`, and interrupts or resumes its receives from any source. */
void kn_comm_base_set_unacknowledged(struct kn_comm_base *comm, const char *failure);

/* The layer above defines this. It is for a communicator that opens after a failure, or after it
 * has been revoked. */
void kn_comm_note_earlier_faults(struct kn_comm_base *comm);
