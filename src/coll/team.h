/* Teams: the parts of a communicator on which an algorithm runs. */
#pragma once

#include "comm/comm.h"

struct kn_team {
    struct kn_comm_base *comm;
    /* The members, as ranks of the channel. */
    struct kn_procs ranks;
    /* This process's place among them; it means nothing to a process that is no member. */
    int me;
    /* With `has_deputy`, the rank `deputy` takes the place `absent`. */
    bool has_deputy;
    int absent, deputy;
    /* For a blocking call within a node, maybe: a board, on which the members sit in a row. */
    struct kn_board *board;
    int first_seat;
};

KN_INLINE int kn_team_rank(const struct kn_team *team, int member)
{
    if (kn_unlikely(team->has_deputy) && member == team->absent)
        return team->deputy;
    return kn_procs_at(&team->ranks, member);
}

KN_INLINE struct kn_team kn_team_strided(struct kn_comm *comm, int size, int first, int stride)
{
    return (struct kn_team){.comm = &comm->base,
                            .ranks = {.size = size, .first = first, .stride = stride},
                            .me = (comm->base.rank - first) / stride};
}

/* Whom the communicator's ranks stand for: the remote group of an intercommunicator. */
KN_INLINE struct kn_team kn_team_of(struct kn_comm *comm)
{
    return kn_team_strided(comm, comm->base.peers.size, 0, 1);
}

/* The member `distance` places on, round the ring. The distance is at most the size, either way. */
KN_INLINE int kn_team_shift(const struct kn_team *team, int member, int distance)
{
    long size = team->ranks.size, place = (long)member + distance;
    return (int)(place < 0 ? place + size : place >= size ? place - size : place);
}
