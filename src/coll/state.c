#include "coll/state.h"

#include "base/memory.h"
#include "coll/shm/memory.h"

static void destroy(struct kn_object *object)
{
    struct kn_coll_state *state = (struct kn_coll_state *)object;
    kn_segment_destroy(state->blocking.node.segment);
    kn_segment_destroy(state->nonblocking.node.segment);
    kn_segment_destroy(state->nonblocking.second_segment);
    kn_release(state->extension);
    kn_hierarchy_free(&state->hierarchy);
    free(state);
}

struct kn_coll_state *kn_coll_state_create(struct kn_comm *comm)
{
    struct kn_coll_state *state = kn_allocate_aligned(sizeof *state);
    state->object = KN_OBJECT(KN_NO_KIND, destroy);
    comm->collectives = &state->object;
    if (!kn_comm_is_inter(comm))
        kn_hierarchy_find(comm, &state->hierarchy);
    const struct kn_subgroup *node = kn_local_node_of(comm);
    state->blocking = state->nonblocking = kn_sequence_of(node);
    state->nonblocking.wants_second_segment =
        node->ranks.size < comm->base.peers.size || kn_comm_is_inter(comm);
    state->may_have_segment =
        node->ranks.size >= 2 && node->ranks.size <= KN_MOST_MEMBERS &&
        kn_shm_reaches(kn_procs_at(&node->comm->peers, kn_subgroup_rank(node, !node->me)));
    return state;
}
