/* What the collectives keep for each communicator. */
#pragma once

#include "coll/tiers.h"

struct kn_coll_state {
    struct kn_object object;
    /* The nonblocking and persistent calls. */
    uint64_t scheduled_calls;
    /* Where the latest of them sent, kept for the next; NULL for the communicator's own channel. */
    struct kn_comm_base *extension;
    /* The blocking neighbourhood calls. They count apart, so that a rank with no neighbours may
     * leave them out. */
    unsigned neighbor_calls;
    /* Not for an intercommunicator. */
    struct kn_tiers tiers;
    /* The team of this node, with its board once that exists. */
    struct kn_team seated;
    /* `seated`, if it has a board and is the whole communicator. */
    const struct kn_team *direct;
    /* The blocking calls that had no board, and the one that will try to make it. */
    uint64_t calls_unseated, next_attempt;
};

struct kn_coll_state *kn_coll_state_create(struct kn_comm *comm);

KN_INLINE struct kn_coll_state *kn_coll_state(struct kn_comm *comm)
{
    return kn_likely(comm->collectives) ? (struct kn_coll_state *)comm->collectives
                                        : kn_coll_state_create(comm);
}

KN_INLINE const struct kn_tiers *kn_tiers_of(struct kn_comm *comm)
{
    return &kn_coll_state(comm)->tiers;
}

/* The ranks of an intracommunicator on this node. For a blocking call they may have a board, or get
 * one now, so all of them must ask at the same point. */
const struct kn_team *kn_team_node(struct kn_comm *comm, struct kn_form form);

/* The ranks of this one's cell, on the same terms. */
struct kn_team kn_team_cell(struct kn_comm *comm, struct kn_form form);

/* All ranks, on the same terms. */
KN_INLINE struct kn_team kn_team_whole(struct kn_comm *comm, struct kn_form form)
{
    return kn_tiers_of(comm)->nodes == 1 ? *kn_team_node(comm, form) : kn_team_of(comm);
}

/* Whether a call that moves nothing on any rank may end at once. It then does not count towards a
 * board, so the ranks stay in step if only some make it. */
KN_INLINE bool kn_coll_may_skip(const struct kn_comm *comm, struct kn_form form)
{
    return form.mode == KN_BLOCKING && !kn_comm_is_inter(comm);
}

/* Every call begins with this, once, except a neighbourhood's. Returns that team if it has a board
 * already, or else NULL: the short cut of the shortest calls. */
KN_INLINE const struct kn_team *kn_coll_begin(struct kn_comm *comm, struct kn_form form)
{
    const struct kn_coll_state *state = (const struct kn_coll_state *)comm->collectives;
    if (form.mode != KN_BLOCKING)
        return NULL;
    comm->blocking_calls++;
    return state ? state->direct : NULL;
}
