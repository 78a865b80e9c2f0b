/* What the collectives keep for each communicator. */
#pragma once

#include "coll/hierarchy.h"

struct kn_coll_state {
    struct kn_object object;
    /* The nonblocking and persistent calls. */
    uint64_t scheduled_calls;
    /* Where the latest of them sent, kept for the next; NULL for the communicator's own comm base.
     */
    struct kn_comm_base *extension;
    /* The blocking neighbourhood calls. They count apart, so that a rank with no neighbours may
     * leave them out. */
    unsigned neighbor_calls;
    /* Not for an intercommunicator. */
    struct kn_hierarchy hierarchy;
    /* The subgroup of this node, with its segment once that exists. */
    struct kn_subgroup node_with_segment;
    /* `seated`, if it has a segment and is the whole communicator. */
    const struct kn_subgroup *shm;
    /* The blocking calls that had no segment, and the one that will try to make it. */
    uint64_t calls_without_segment, next_attempt;
};

struct kn_coll_state *kn_coll_state_create(struct kn_comm *comm);

KN_INLINE struct kn_coll_state *kn_coll_state(struct kn_comm *comm)
{
    return kn_likely(comm->collectives) ? (struct kn_coll_state *)comm->collectives
                                        : kn_coll_state_create(comm);
}

KN_INLINE const struct kn_hierarchy *kn_hierarchy_of(struct kn_comm *comm)
{
    return &kn_coll_state(comm)->hierarchy;
}

/* The ranks of an intracommunicator on this node. For a blocking call they may have a segment, or
 * get one now, so all of them must ask at the same point. */
const struct kn_subgroup *kn_subgroup_node(struct kn_comm *comm, struct kn_form form);

/* The ranks of this one's aligned group, on the same terms. */
struct kn_subgroup kn_subgroup_aligned(struct kn_comm *comm, struct kn_form form);

/* All ranks, on the same terms. */
KN_INLINE struct kn_subgroup kn_subgroup_whole(struct kn_comm *comm, struct kn_form form)
{
    return kn_hierarchy_of(comm)->nodes == 1 ? *kn_subgroup_node(comm, form) : kn_subgroup_of(comm);
}

/* Whether a call that moves nothing on any rank may end at once. It then does not count towards a
 * segment, so the ranks stay in step if only some make it. */
KN_INLINE bool kn_coll_may_skip(const struct kn_comm *comm, struct kn_form form)
{
    return form.mode == KN_BLOCKING && !kn_comm_is_inter(comm);
}

/* Every call begins with this, once, except a neighbourhood's. Returns that subgroup if it has a
 * segment already, or else NULL: the short cut of the shortest calls. */
KN_INLINE const struct kn_subgroup *kn_coll_begin(struct kn_comm *comm, struct kn_form form)
{
    const struct kn_coll_state *state = (const struct kn_coll_state *)comm->collectives;
    if (form.mode != KN_BLOCKING)
        return NULL;
    comm->blocking_calls++;
    return state ? state->shm : NULL;
}
