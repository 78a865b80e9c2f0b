/* Shrinking is one agreement, on the dead and on the new context ids. */
#include "base/memory.h"
#include "core_api.h"
#include "fault/agreement.h"
#include "fault/revoke.h"

static struct kn_group *survivors_of(const struct kn_members *members, int side,
                                     const struct kn_vote *decision)
{
    const struct kn_group *group = members->groups[side];
    const int first = side ? members->groups[0]->procs.size : 0;
    const struct kn_absentee *absentee = decision->absentees;
    const struct kn_absentee *end = absentee + decision->absentee_count;
    int *ranks = kn_allocate((size_t)group->procs.size, sizeof *ranks), count = 0;
    for (int rank = 0; rank < group->procs.size; rank++) {
        while (absentee < end && absentee->member < first + rank)
            absentee++;
        if (absentee == end || absentee->member != first + rank)
            ranks[count++] = rank;
    }
    return kn_group_select(group, ranks, count);
}

static void open_shrunk(struct kn_comm *comm, const struct kn_vote *decision,
                        struct kn_request *request, void *argument)
{
    struct kn_comm *shrunk = argument;
    const struct kn_members members = kn_members_of(comm);
    struct kn_group *group = survivors_of(&members, members.own_side, decision);
    struct kn_group *remote_group =
        kn_comm_is_inter(comm) ? survivors_of(&members, !members.own_side, decision) : NULL;
    kn_comm_replace_groups(shrunk, group, remote_group);
    kn_comm_open(shrunk, decision->ids[0], decision->ids[1]);
    /* With no remote group it can be asked for its sizes, and freed. */
    if (remote_group && !remote_group->procs.size)
        kn_comm_revoke_locally(shrunk);
    kn_release(group);
    kn_release(remote_group);
    kn_release(shrunk);
}

/* The new communicator stays on the endpoint, where the survivors are connected already. */
static struct kn_request *start(struct kn_comm *comm, struct kn_comm **newcomm, bool is_awaited)
{
    const int endpoint = kn_endpoint_index(kn_endpoint_of(&comm->base));
    const uint64_t ids[2] = {kn_context_id_create_on(endpoint), kn_context_id_create_on(endpoint)};
    *newcomm = kn_comm_new(comm, comm->group, comm->remote_group);
    (*newcomm)->base.object.lock = comm->base.object.lock;
    return kn_agreement_start(comm, 0, ids, open_shrunk, kn_retain(*newcomm), is_awaited);
}

int kn_comm_ishrink(struct kn_comm *comm, struct kn_comm **newcomm, struct kn_request **request)
{
    *request = start(comm, newcomm, false);
    return MPI_SUCCESS;
}

int kn_comm_shrink(struct kn_comm *comm, struct kn_comm **newcomm)
{
    return kn_request_finish(start(comm, newcomm, true), NULL);
}
