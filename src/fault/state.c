/* Which members of a communicator have failed, and which of those the user has acknowledged. */
#include "fault/state.h"

#include "base/memory.h"
#include "core_api.h"
#include "fault/agreement.h"
#include "fault/revoke.h"
#include "p2p/context.h"
#include "p2p/failure.h"
#include "transport/failure.h"

static void destroy(struct kn_object *object)
{
    free(((struct kn_fault_state *)object)->failed);
    free(object);
}

static void review_any_source(struct kn_comm *comm, const struct kn_fault_state *state)
{
    const int source_side = state->members.own_side ^ kn_comm_is_inter(comm);
    const char *failure = NULL;
    for (int i = state->acknowledged; i < state->failed_count && !failure; i++)
        if (kn_members_side(&state->members, state->failed[i].member) == source_side)
            failure = kn_failed_at(state->failed[i].place)->text;
    kn_comm_base_set_unacknowledged(&comm->base, failure);
}

static void add_failed_members(struct kn_comm *comm, struct kn_fault_state *state)
{
    const int before = state->failed_count;
    while (state->failures_seen < kn_failed_count()) {
        const int place = state->failures_seen++;
        const int member = kn_members_find(&state->members, kn_failed_at(place)->proc);
        if (member == MPI_UNDEFINED)
            continue;
        state->failed =
            kn_reallocate(state->failed, (size_t)state->failed_count + 1, sizeof *state->failed);
        state->failed[state->failed_count++] = (struct kn_failed_member){member, place};
    }
    if (state->failed_count == before)
        return;
    review_any_source(comm, state);
    for (struct kn_comm *each = comm; each; each = each->local) {
        each->base.has_failed_member = true;
        each->base.failure = kn_failed_at(state->failed[0].place)->text;
        kn_coll_note_fault(each);
    }
    kn_rma_note_fault(comm);
    kn_wake_all_waiters();
}

struct kn_fault_state *kn_fault_state(struct kn_comm *comm)
{
    struct kn_fault_state *state = (struct kn_fault_state *)comm->fault_state;
    if (!state) {
        state = KN_NEW(struct kn_fault_state);
        state->object = KN_OBJECT(KN_NO_KIND, destroy);
        state->members = kn_members_of(comm);
        comm->fault_state = &state->object;
    }
    add_failed_members(comm, state);
    return state;
}

void kn_comm_set_fault(struct kn_comm *comm, int class)
{
    if (kn_comm_fault(&comm->base) == class || kn_comm_base_is_revoked(&comm->base))
        return;
    kn_comm_base_set_fault(&comm->base, class);
    kn_coll_note_fault(comm);
    kn_rma_note_fault(comm);
    if (comm->local)
        kn_comm_set_fault(comm->local, class);
}

static void note_failures(struct kn_comm_base *base)
{
    if (base->extended)
        return;
    struct kn_comm *comm = (struct kn_comm *)base;
    const struct kn_fault_state *state = kn_fault_state(comm);
    if (state->failed_count && state->failed[0].place < kn_old_failure_count())
        kn_comm_set_fault(comm, MPIX_ERR_PROC_FAILED);
}

void kn_comms_note_failures(struct kn_endpoint *endpoint)
{
    if (kn_failed_count()) {
        kn_comm_bases_visit(endpoint, note_failures);
        kn_revocations_note_failures(endpoint);
    }
    kn_agreements_advance_soon(endpoint);
}

void kn_comm_note_earlier_faults(struct kn_comm_base *comm)
{
    if (comm->context->discarded >> KN_SUBCONTEXT_USER & 1)
        kn_comm_revoke((struct kn_comm *)comm);
    note_failures(comm);
}

/* The first `count` that have failed. */
static struct kn_group *failed_group(struct kn_comm *comm, int count)
{
    const struct kn_fault_state *state = kn_fault_state(comm);
    int *procs = kn_allocate((size_t)count, sizeof *procs);
    for (int i = 0; i < count; i++)
        procs[i] = kn_members_proc(&state->members, state->failed[i].member);
    return kn_group_new((struct kn_procs){.size = count, .table = procs}, comm->group->session);
}

int kn_comm_get_failed(struct kn_comm *comm, struct kn_group **failedgrp)
{
    *failedgrp = failed_group(comm, kn_fault_state(comm)->failed_count);
    return MPI_SUCCESS;
}

int kn_comm_failure_get_acked(struct kn_comm *comm, struct kn_group **failedgrp)
{
    *failedgrp = failed_group(comm, kn_fault_state(comm)->acknowledged);
    return MPI_SUCCESS;
}

int kn_comm_ack_failed(struct kn_comm *comm, int num_to_ack, int *num_acked)
{
    struct kn_fault_state *state = kn_fault_state(comm);
    const int wanted = KN_MIN(num_to_ack, state->failed_count);
    *num_acked = state->acknowledged = KN_MAX(state->acknowledged, wanted);
    review_any_source(comm, state);
    return MPI_SUCCESS;
}

int kn_comm_failure_ack(struct kn_comm *comm)
{
    return kn_comm_ack_failed(comm, INT32_MAX, &(int){0});
}
