#include "p2p/failure.h"

#include <limits.h>

#include "object/errhandler.h"
#include "p2p/context.h"
#include "p2p/gpu/gpu.h"
#include "p2p/p2p.h"
#include "p2p/receive.h"
#include "p2p/rendezvous.h"
#include "p2p/unexpected.h"
#include "transport/failure.h"
#include "transport/peer.h"
#include "wireup/wireup.h"

struct kn_peer *kn_failed_peer_of_slowly(const struct kn_envelope *envelope)
{
    if (envelope->rank < 0)
        return NULL;
    struct kn_peer *peer = kn_peer_if_known(kn_endpoint_of(envelope->comm),
                                            kn_procs_at(&envelope->comm->peers, envelope->rank));
    return peer && peer->failure ? peer : NULL;
}

int kn_fail_for_peer(const struct kn_peer *peer)
{
    return kn_fail(kn_job.tolerates_failures ? MPIX_ERR_PROC_FAILED : MPI_ERR_PROC_ABORTED, "%s",
                   peer->failure);
}

void kn_request_set_peer_error(struct kn_request *request, const struct kn_peer *peer)
{
    if (request->status.error == MPI_SUCCESS)
        request->status.error = kn_error_capture(kn_fail_for_peer(peer));
}

int kn_fail_for_comm(const struct kn_comm_base *comm)
{
    if (kn_comm_base_is_revoked(comm))
        return kn_fail(MPIX_ERR_REVOKED, "the communicator has been revoked");
    return kn_fail(MPIX_ERR_PROC_FAILED, "%s", (comm->extended ?: comm)->failure);
}

static bool is_interrupted(const struct kn_envelope *from)
{
    return from->rank == MPI_ANY_SOURCE && from->subcontext == KN_SUBCONTEXT_USER &&
           from->comm->unacknowledged_failure;
}

static int fail_for_any_source(const struct kn_envelope *from, int class)
{
    return kn_fail(class, "the source is MPI_ANY_SOURCE, and a failure is not acknowledged: %s",
                   from->comm->unacknowledged_failure);
}

int kn_fail_for_interruption(const struct kn_request *receive)
{
    return fail_for_any_source(&receive->envelope, MPIX_ERR_PROC_FAILED_PENDING);
}

int kn_envelope_check_slowly(const struct kn_envelope *envelope)
{
    if (kn_envelope_has_fault(envelope))
        return kn_fail_for_comm(envelope->comm);
    if (is_interrupted(envelope))
        return fail_for_any_source(envelope, MPIX_ERR_PROC_FAILED);
    const struct kn_peer *failed = kn_failed_peer_of(envelope);
    return failed ? kn_fail_for_peer(failed) : MPI_SUCCESS;
}

void kn_fail_interrupted(struct kn_request *receive)
{
    kn_fail_posted_receive(receive, kn_envelope_check_slowly(&receive->envelope));
}

void kn_review_posted_receive(struct kn_request *receive)
{
    const struct kn_envelope *from = &receive->envelope;
    const bool is_held_up = is_interrupted(from);
    if (kn_envelope_has_fault(from) || kn_failed_peer_of(from) || (is_held_up && receive->callback))
        kn_fail_posted_receive(receive, kn_envelope_check_slowly(from));
    else
        __atomic_store_n(&receive->unmatched, is_held_up ? KN_INTERRUPTED : true, __ATOMIC_RELAXED);
}

static void review_unanswered_send(struct kn_request *send)
{
    const struct kn_envelope *to = &send->envelope;
    struct kn_peer *failed = kn_failed_peer_of(to);
    if (failed) {
        kn_rendezvous_fail_send(send, failed);
    } else if (kn_envelope_has_fault(to) && send->status.error == MPI_SUCCESS) {
        send->status.error = kn_error_capture(kn_fail_for_comm(to->comm));
        kn_request_own_class(send)->cancel(send);
    }
}

/* `failed` is the peer that has just failed, or NULL. */
static void review_requests(struct kn_endpoint *endpoint, struct kn_peer *failed)
{
    for (size_t place = 0; place < kn_request_pool_size(endpoint); place++) {
        struct kn_request *request = kn_request_in_pool(endpoint, place);
        if (!request || request->phase != KN_REQUEST_ACTIVE)
            continue;
        if (request->unmatched) {
            (kn_request_is_send(request) ? review_unanswered_send
                                         : kn_review_posted_receive)(request);
        } else if (failed && kn_request_is_receive(request)) {
            kn_gpu_fail_receive(request, failed);
            kn_rendezvous_fail_receive(request, failed);
        } else if (kn_request_own_class(request)->review) {
            kn_request_own_class(request)->review(request);
        }
    }
    kn_wake_all_waiters();
}

void kn_fail_operations(struct kn_peer *peer, struct kn_destination *unfinished)
{
    /* The next send then takes the slow path, which looks for a failure. */
    peer->eager_room = 0;
    if (!peer->drops_messages)
        kn_fail_pending_sends(peer);
    if (unfinished)
        kn_eager_fail(peer, unfinished);
    kn_comms_note_failures(peer->endpoint);
    review_requests(peer->endpoint, peer);
}

static bool review_after_faults(struct kn_task *task)
{
    review_requests(kn_held_endpoint(), NULL);
    return true;
}

/* One look at all requests then serves the many communicators that a failure hits at once. */
static void review_requests_soon(struct kn_endpoint *endpoint)
{
    static struct kn_task tasks[KN_MOST_ENDPOINTS];
    struct kn_task *task = &tasks[kn_endpoint_index(endpoint)];
    task->run = review_after_faults;
    kn_task_add(endpoint, task);
}

static void review_posted_receives(struct kn_comm_base *comm, enum kn_subcontext subcontext)
{
    KN_LIST_FOR_EACH (link, &comm->context->subcontexts[subcontext].posted.entries)
        kn_review_posted_receive(KN_CONTAINER(link, struct kn_request, match.link));
}

/* Their senders cannot cancel them, and the program may never receive them. */
static void give_up_probed(struct kn_list *probed)
{
    for (struct kn_link *link; (link = probed->first);) {
        kn_list_remove(probed, link);
        kn_unexpected_give_up(KN_CONTAINER(link, struct kn_unexpected, match.link));
    }
}

void kn_comm_base_set_fault(struct kn_comm_base *comm, int class)
{
    struct kn_endpoint *endpoint = kn_endpoint_of(comm);
    unsigned subcontexts =
        class == MPIX_ERR_REVOKED ? KN_ALL_SUBCONTEXTS : 1U << KN_SUBCONTEXT_COLLECTIVE;
    if (comm->setup_fails_with_collectives)
        subcontexts |= 1U << KN_SUBCONTEXT_SETUP;
    kn_endpoint_note_fault(endpoint);
    for (struct kn_comm_base *each = comm; each; each = each->next_extension) {
        each->quick_first = INT_MIN / 2;
        for (int subcontext = 0; subcontext < KN_SUBCONTEXTS; subcontext++) {
            if (subcontexts >> subcontext & 1) {
                each->faults[subcontext] = (uint8_t) class;
                review_posted_receives(each, subcontext);
            }
        }
    }
    kn_context_discard(endpoint, comm->context_id, subcontexts);
    if (class == MPIX_ERR_REVOKED)
        give_up_probed(&comm->context->probed);
    review_requests_soon(endpoint);
    kn_wake_all_waiters();
}

void kn_comm_base_set_unacknowledged(struct kn_comm_base *comm, const char *failure)
{
    const bool changes = !failure != !comm->unacknowledged_failure;
    comm->unacknowledged_failure = failure;
    if (!changes)
        return;
    kn_endpoint_note_fault(kn_endpoint_of(comm));
    review_posted_receives(comm, KN_SUBCONTEXT_USER);
    kn_wake_all_waiters();
}
