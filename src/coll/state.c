#include "coll/state.h"

#include "base/memory.h"
#include "coll/shm/segment.h"

/* A segment costs as much as some tens of short collectives, so those come first. Only the number
 * of calls decides, on which ranks agree even if their other arguments are wrong. */
enum { CALLS_BEFORE_SEGMENT = 16, BACK_OFF = 8 };

static void destroy(struct kn_object *object)
{
    struct kn_coll_state *state = (struct kn_coll_state *)object;
    kn_segment_destroy(state->node_with_segment.segment);
    kn_release(state->extension);
    kn_hierarchy_free(&state->hierarchy);
    free(state);
}

struct kn_coll_state *kn_coll_state_create(struct kn_comm *comm)
{
    struct kn_coll_state *state = KN_NEW(struct kn_coll_state);
    state->object = KN_OBJECT(KN_NO_KIND, destroy);
    if (!kn_comm_is_inter(comm))
        kn_hierarchy_find(comm, &state->hierarchy);
    state->node_with_segment = state->hierarchy.node;
    state->next_attempt = CALLS_BEFORE_SEGMENT;
    comm->collectives = &state->object;
    return state;
}

const struct kn_subgroup *kn_subgroup_node(struct kn_comm *comm, struct kn_form form)
{
    struct kn_coll_state *state = kn_coll_state(comm);
    if (form.mode != KN_BLOCKING)
        return &state->hierarchy.node;
    if (!state->node_with_segment.segment &&
        state->calls_without_segment++ == state->next_attempt) {
        state->next_attempt *= BACK_OFF;
        state->node_with_segment.segment = kn_segment_create(comm, &state->hierarchy.node);
        if (state->node_with_segment.segment && state->hierarchy.nodes == 1)
            state->shm = &state->node_with_segment;
    }
    return &state->node_with_segment;
}

struct kn_subgroup kn_subgroup_aligned(struct kn_comm *comm, struct kn_form form)
{
    const int size = kn_hierarchy_of(comm)->aligned;
    struct kn_subgroup aligned = kn_subgroup_strided(comm, size, comm->base.rank & -size, 1);
    if (size > 1) {
        const struct kn_subgroup *node = kn_subgroup_node(comm, form);
        aligned.segment = node->segment;
        aligned.first_index = node->me - aligned.me;
    }
    return aligned;
}
