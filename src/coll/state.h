/* What the collectives keep for each communicator. */
#pragma once

#include "coll/hierarchy.h"
#include "coll/sequence.h"

struct kn_coll_state {
    struct kn_object object;
    /* The blocking calls' subgroup, if that has a segment and is the whole communicator; NULL after
     * a fault. */
    const struct kn_subgroup *fast_path;
    /* The nonblocking and persistent calls. */
    uint64_t scheduled_calls;
    /* Where the latest of them sent, kept for the next; NULL for the communicator's own base. */
    struct kn_comm_base *extension;
    /* The blocking neighbourhood calls. They count apart, so that a rank with no neighbours may
     * leave them out. */
    unsigned neighbor_calls;
    /* Whether several ranks of the local group can share memory on this node. */
    bool may_have_segment;
    /* Whether this rank has passed long data in device memory: see gpu.h. */
    bool prefers_messages;
    /* An intercommunicator has these two in its local communicator. */
    struct kn_hierarchy hierarchy;
    struct kn_call_sequence blocking;
    struct kn_call_sequence nonblocking;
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

/* The ranks of the local group that are on this node, without a segment. */
KN_INLINE const struct kn_subgroup *kn_local_node_of(struct kn_comm *comm)
{
    return &kn_hierarchy_of(kn_comm_is_inter(comm) ? comm->local : comm)->node;
}

/* Whether a call that moves nothing on any rank may end at once. It then does not count towards a
 * segment, so the ranks stay in step if only some make it. */
KN_INLINE bool kn_coll_may_skip(const struct kn_comm *comm, struct kn_form form)
{
    return form.mode == KN_BLOCKING && !kn_comm_is_inter(comm) && !kn_comm_fault(&comm->base);
}

/* Every call begins with this, once, except a neighbourhood's. For a blocking call whose ranks all
 * share a segment, it returns them as a subgroup: the call may then take a fast path, and run its
 * shared-memory algorithm without an executor, unless it may have device data. Otherwise it returns
 * NULL. */
KN_INLINE const struct kn_subgroup *kn_coll_begin(struct kn_comm *comm, struct kn_form form)
{
    const struct kn_coll_state *state = (const struct kn_coll_state *)comm->collectives;
    if (form.mode != KN_BLOCKING)
        return NULL;
    comm->blocking_calls++;
    const struct kn_subgroup *group = state && !form.may_have_gpu_data ? state->fast_path : NULL;
    /* This lets the compiler drop the other cases from the choice of an algorithm. */
    if (group && !group->segment)
        __builtin_unreachable();
    return group;
}
