/* Setting up and closing a segment, and finding the subgroups that have one. */
#pragma once

#include "coll/executor.h"
#include "coll/shm/segment.h"

/* Collective over the sequence's node, by messages, with an executor of its own. When its steps
 * have run, either all members have the segment, in `sequence->node`, or none has. The exception is
 * a member that then `lacks_data`: it has none, and its later calls must fail. */
void kn_segment_set_up(struct kn_executor *exec, struct kn_call_sequence *sequence,
                       const bool *lacks_data);

/* That of the blocking calls. All later calls on the communicator use messages on this node. */
KN_COLD void kn_coll_close_segment(struct kn_coll_state *state);

/* Ends a blocking call on an intracommunicator in which each rank has heard from all others: a
 * barrier, or an allreduce, allgather or all-to-all of even blocks that are not empty. */
KN_INLINE int kn_coll_end_synchronizing(struct kn_comm *comm, int error)
{
    struct kn_coll_state *state = (struct kn_coll_state *)comm->collectives;
    const struct kn_segment *segment = state->blocking.node.segment;
    if (segment && kn_unlikely(kn_segment_is_unwanted(segment)))
        kn_coll_close_segment(state);
    return error;
}

/* The ranks of an intracommunicator on this node, with the segment of the call's sequence if that
 * has one. Asking counts towards a segment, and a blocking call may set it up now. So all these
 * ranks must ask, once in a call. `comm` is the executor's, or that one's local communicator. */
const struct kn_subgroup *kn_subgroup_node(struct kn_executor *exec, struct kn_comm *comm);

/* All ranks, with their hierarchy, on the same terms. */
KN_INLINE struct kn_subgroup kn_subgroup_whole(struct kn_executor *exec, struct kn_comm *comm)
{
    const struct kn_hierarchy *hierarchy = kn_hierarchy_of(comm);
    if (hierarchy->nodes == 1)
        return *kn_subgroup_node(exec, comm);
    struct kn_subgroup whole = kn_subgroup_of(comm);
    whole.hierarchy = hierarchy;
    return whole;
}
