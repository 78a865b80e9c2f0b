#include "coll/fault.h"

#include "coll/shm/memory.h"
#include "coll/state.h"
#include "fault/state.h"
#include "object/error_class.h"
#include "wireup/wireup.h"

/* A blocking call may be under way, so its segment stays until one fails. */
void kn_coll_note_fault(struct kn_comm *comm)
{
    struct kn_coll_state *state = (struct kn_coll_state *)comm->collectives;
    if (!state || !kn_comm_fault(&comm->base))
        return;
    state->fast_path = NULL;
    const struct kn_call_sequence *sequence = &state->nonblocking;
    if (!sequence->queues[0].first)
        kn_segment_leave(sequence->node.segment);
    if (!sequence->queues[1].first)
        kn_segment_leave(sequence->second_segment);
}

void kn_coll_fail_from_now_on(struct kn_comm *comm)
{
    if (comm->base.has_failed_member)
        kn_comm_set_fault(comm, MPIX_ERR_PROC_FAILED);
}

static bool is_second_hand(int error)
{
    return kn_job.tolerates_failures && kn_error_class_of(error) == MPI_ERR_PROC_ABORTED;
}

static bool knows_cause(const struct kn_comm_base *comm)
{
    return comm->has_failed_member || kn_comm_fault(comm);
}

int64_t kn_coll_cause_deadline(void)
{
    return kn_now() + 5 * KN_SECOND;
}

bool kn_coll_awaits_cause(const struct kn_comm_base *comm, int error, int64_t deadline)
{
    return !knows_cause(comm) && is_second_hand(error) && kn_now() < deadline;
}

int kn_coll_with_cause(const struct kn_comm_base *comm, int error)
{
    const bool is_missing_data = kn_error_class_of(error) == MPI_ERR_PROC_ABORTED;
    return is_missing_data && knows_cause(comm) ? kn_fail_for_comm(comm) : error;
}

int kn_coll_await_cause(const struct kn_comm_base *comm, int error)
{
    const int64_t deadline = kn_coll_cause_deadline();
    KN_WAIT_UNTIL(!kn_coll_awaits_cause(comm, error, deadline));
    return kn_coll_with_cause(comm, error);
}

int kn_coll_end_failed_call(struct kn_comm *comm, int error)
{
    error = kn_coll_await_cause(&comm->base, error);
    if (kn_error_class_of(error) == MPIX_ERR_PROC_FAILED)
        kn_coll_fail_from_now_on(comm);
    const struct kn_comm *local = comm->local ?: comm;
    if (kn_comm_fault(&local->base) && local->collectives)
        kn_segment_leave(((struct kn_coll_state *)local->collectives)->blocking.node.segment);
    return error;
}
