/* Reductions of short vectors among tiers, along the tree. A member's payload has a vector for each
 * tree of its forest (plan.h). */
#include "coll/shm/reduce.h"
#include "coll/shm/tree.h"

struct tiered_reduce_args {
    const struct kn_subgroup *group;
    const struct kn_reduction *reduction;
    struct kn_reduction_share share;
    const struct kn_temporaries *temporaries;
};

struct tiered_reduce_state {
    struct kn_tree_state tree;
};

static size_t merge(const void *context, int tier, struct kn_payload own, char *out)
{
    const struct tiered_reduce_args *args = context;
    const struct kn_tiers *tiers = args->group->segment->tiers;
    const struct kn_tier_plan *plan = &tiers->plan.tiers[tier];
    struct kn_segment *segment = tiers->segments[tier];
    const size_t bytes = kn_reduction_bytes(args->reduction);
    for (int tree = 0, first = 0; tree < plan->tree_count;
         first += plan->trees[tree++].operand_count) {
        struct kn_local_reduction local;
        kn_local_reduction_of_subtrees(&local, args->reduction, plan->trees[tree].ranks,
                                       plan->operand_ranks + first,
                                       plan->trees[tree].operand_count);
        for (int i = 0; i < local.operand_count; i++) {
            const struct kn_planned_operand operand = plan->operands[first + i];
            local.operands[i] =
                (operand.giver == segment->me ? own.base
                                              : kn_segment_chunk(segment, operand.giver, 0)) +
                (size_t)operand.index * bytes;
        }
        kn_local_reduction_run(&local, args->temporaries, 0, args->reduction->count,
                               out + (size_t)tree * bytes, true);
    }
    return (size_t)plan->tree_count * bytes;
}

KN_INLINE void tiered_reduce_start(const struct tiered_reduce_args *args,
                                   struct tiered_reduce_state *state)
{
    struct kn_tiers *tiers = args->group->segment->tiers;
    const struct kn_data input = kn_reduction_data(args->reduction, args->reduction->input);
    char *packed = input.type ? kn_tree_scratch(tiers) : input.base;
    if (input.type)
        kn_data_read(&input, 0, packed, input.bytes);
    kn_tiers_begin(tiers, args->share.kind, KN_MAX(args->share.root, 0));
    kn_tree_start(&state->tree, (struct kn_payload){packed, input.bytes});
}

KN_INLINE int tiered_reduce_advance(const struct tiered_reduce_args *args,
                                    struct tiered_reduce_state *state)
{
    struct kn_tiers *tiers = args->group->segment->tiers;
    const struct kn_reduction_share *share = &args->share;
    const size_t bytes = kn_reduction_bytes(args->reduction),
                 size = (size_t)args->reduction->type->size;
    const int outcome = kn_tree_advance(
        &(struct kn_tree_call){tiers, share->root, bytes, merge, args}, &state->tree);
    if (outcome == KN_AGAIN)
        return outcome;
    const size_t wanted = (size_t)share->count * size;
    for (size_t tree = 0; !outcome && wanted && tree < (size_t)tiers->plan.tree_count; tree++)
        kn_data_write(&share->output, tree * wanted,
                      state->tree.payload.base + tree * bytes + (size_t)share->first * size,
                      wanted);
    kn_tiers_finish(tiers);
    return outcome;
}

static void tiered_reduce_keep(struct kn_executor *exec, struct tiered_reduce_args *args)
{
    KN_KEEP(exec, args->reduction);
    KN_KEEP(exec, args->temporaries);
}

KN_SHM_ALGORITHM(tiered_reduce);

int kn_shm_reduce_share(struct kn_executor *exec, enum kn_algorithm algorithm,
                        const struct kn_subgroup *group, const struct kn_reduction *reduction,
                        const struct kn_reduction_share *share)
{
    if (algorithm == KN_SHM_RABENSEIFNER)
        return kn_shm_rabenseifner(exec, group, reduction, share);
    /* A member that leads no group combines nothing. */
    const bool may_combine =
        !group->segment->me || group->segment->is_flat || group->segment->size == 2;
    struct kn_temporaries temporaries;
    if (may_combine && !kn_temporaries_allocate(&temporaries, exec, reduction, group->ranks.size,
                                                reduction->count))
        return exec->error;
    return KN_SHM_RUN(tiered_reduce, exec, group, reduction, *share,
                      may_combine ? &temporaries : NULL);
}
