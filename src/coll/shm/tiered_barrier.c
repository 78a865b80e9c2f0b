/* The barrier among tiers: a call along the tree, with no payload. */
#include "coll/shm/tree.h"

struct tiered_barrier_args {
    const struct kn_subgroup *group;
    int listener;
};

struct tiered_barrier_state {
    struct kn_tree_state tree;
};

KN_INLINE void tiered_barrier_start(const struct tiered_barrier_args *args,
                                    struct tiered_barrier_state *state)
{
    kn_tiers_begin(args->group->segment->tiers, KN_BARRIER, 0);
    kn_tree_start(&state->tree, (struct kn_payload){0});
}

KN_INLINE int tiered_barrier_advance(const struct tiered_barrier_args *args,
                                     struct tiered_barrier_state *state)
{
    struct kn_tiers *tiers = args->group->segment->tiers;
    const int outcome =
        kn_tree_advance(&(struct kn_tree_call){tiers, .listener = args->listener}, &state->tree);
    if (outcome != KN_AGAIN)
        kn_tiers_finish(tiers);
    return outcome;
}

/* There is no pointer but the subgroup. */
static void tiered_barrier_keep(struct kn_executor *exec, struct tiered_barrier_args *args)
{
}

KN_SHM_ALGORITHM(tiered_barrier);

int kn_shm_tiered_barrier(struct kn_executor *exec, const struct kn_subgroup *group, int listener)
{
    return KN_SHM_RUN(tiered_barrier, exec, group, listener);
}
