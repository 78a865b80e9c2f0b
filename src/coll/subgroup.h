/* Subgroups: the parts of a communicator on which an algorithm runs. */
#pragma once

#include "coll/order.h"
#include "comm/comm.h"

struct kn_subgroup {
    struct kn_comm_base *comm;
    /* The members, as ranks of `comm`. */
    struct kn_procs ranks;
    /* This process's place among them; it means nothing to a process that is no member. */
    int me;
    /* With `has_substitute`, the rank `substitute` takes the place of the member `replaced`. A root
     * does so for the leader of its node. */
    bool has_substitute;
    int replaced, substitute;
    /* Set if the subgroup is a whole intracommunicator, whose algorithms may use its placement. */
    const struct kn_hierarchy *hierarchy;
    /* A communicator's ranks on one node may have segments. This is that of the lowest tier. */
    struct kn_segment *segment;
};

KN_INLINE struct kn_comm *kn_subgroup_comm(const struct kn_subgroup *group)
{
    return KN_CONTAINER(group->comm, struct kn_comm, base);
}

KN_INLINE int kn_subgroup_rank(const struct kn_subgroup *group, int member)
{
    if (kn_unlikely(group->has_substitute) && member == group->replaced)
        return group->substitute;
    return kn_procs_at(&group->ranks, member);
}

/* For members whose ranks rise: how many, from that one on, make the largest subtree of the
 * communicator's reduction order. */
KN_INLINE int kn_subgroup_subtree_at(const struct kn_subgroup *group, int member)
{
    const int rank = kn_subgroup_rank(group, member);
    int run = 1;
    while (member + run < group->ranks.size && kn_subgroup_rank(group, member + run) == rank + run)
        run++;
    return kn_order_subtree_at(group->comm->peers.size, rank, run);
}

KN_INLINE struct kn_subgroup kn_subgroup_strided(struct kn_comm *comm, int size, int first,
                                                 int stride)
{
    return (struct kn_subgroup){.comm = &comm->base,
                                .ranks = {.size = size, .first = first, .stride = stride},
                                .me = (comm->base.rank - first) / stride};
}

/* All ranks, or the remote group of an intercommunicator, with neither hierarchy nor segment. */
KN_INLINE struct kn_subgroup kn_subgroup_of(struct kn_comm *comm)
{
    return kn_subgroup_strided(comm, comm->base.peers.size, 0, 1);
}

/* The member `distance` places on, round the ring. The distance is at most the size, either way. */
KN_INLINE int kn_subgroup_shift(const struct kn_subgroup *group, int member, int distance)
{
    long size = group->ranks.size, place = (long)member + distance;
    return (int)(place < 0 ? place + size : place >= size ? place - size : place);
}
