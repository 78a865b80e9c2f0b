#include "fault/members.h"

#include "transport/foreign.h"
#include "transport/peer.h"

static struct kn_identity first_of(const struct kn_group *group)
{
    return kn_identity_of(kn_procs_at(&group->procs, 0));
}

struct kn_members kn_members_of(const struct kn_comm *comm)
{
    struct kn_group *local = comm->group, *remote = comm->remote_group;
    const int remote_size = remote ? remote->procs.size : 0;
    const int own_side = remote_size && kn_identity_precedes(first_of(remote), first_of(local));
    struct kn_members members = {.size = local->procs.size + remote_size,
                                 .self = comm->base.rank + (own_side ? remote_size : 0),
                                 .own_side = own_side};
    members.groups[own_side] = local;
    members.groups[!own_side] = remote;
    return members;
}

int kn_members_proc(const struct kn_members *members, int member)
{
    const int side = kn_members_side(members, member);
    return kn_procs_at(&members->groups[side]->procs,
                       member - (side ? members->groups[0]->procs.size : 0));
}

int kn_members_find(const struct kn_members *members, int proc)
{
    const int first = kn_group_find(members->groups[0], proc);
    if (first != MPI_UNDEFINED || !members->groups[1])
        return first;
    const int second = kn_group_find(members->groups[1], proc);
    return second == MPI_UNDEFINED ? second : members->groups[0]->procs.size + second;
}

void kn_send_notice(int proc, const struct kn_header *header, const void *payload,
                    bool is_unexpected)
{
    struct kn_peer *peer = kn_peer_of(proc);
    kn_peer_send_copy(peer, header, payload);
    const struct kn_shm_link *link = peer->transport == &kn_transport_shm ? peer->link : NULL;
    if (is_unexpected && link && !link->control->has_waiter)
        kn_wake_progress_thread(kn_job_local_rank_of(proc), kn_endpoint_index(peer->endpoint));
}
