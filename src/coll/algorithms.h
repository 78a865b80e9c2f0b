/* The algorithms of which others are built. Each has waited for its messages when it returns.
 * Those that take a communicator know of nodes, and need an intracommunicator. */
#pragma once

#include "coll/blocks.h"
#include "coll/executor.h"

void kn_subgroup_bcast(struct kn_executor *exec, const struct kn_subgroup *group,
                       struct kn_data data, int root);
void kn_intra_bcast(struct kn_executor *exec, struct kn_comm *comm, struct kn_data data, int root);

/* `all` counts at the root alone, and `own` elsewhere: the root's block is left as it is. Even
 * blocks must have the size of `own`, which the root gives too. */
void kn_subgroup_gather(struct kn_executor *exec, const struct kn_subgroup *group,
                        struct kn_data own, const struct kn_blocks *all, int root);
void kn_subgroup_scatter(struct kn_executor *exec, const struct kn_subgroup *group,
                         struct kn_data own, const struct kn_blocks *all, int root);

/* For long blocks. Each member's own is in its place already. */
void kn_subgroup_allgather(struct kn_executor *exec, const struct kn_subgroup *group,
                           const struct kn_blocks *all);

/* Packs even blocks at member 0, and returns them there. */
struct kn_data kn_subgroup_gather_packed(struct kn_executor *exec, const struct kn_subgroup *group,
                                         struct kn_data own);

/* `whole` has no type. Member `first` has the first part of it, the next member round the
 * ring the next one, and so on; afterwards all have all. With `first_has_all`, it gets nothing. */
struct kn_packed_parts {
    struct kn_data whole;
    struct kn_boundaries boundaries;
    int first;
    bool first_has_all;
};

void kn_bruck_allgather(struct kn_executor *exec, const struct kn_subgroup *group,
                        const struct kn_packed_parts *parts);

/* The binomial tree, over places that count from its root. The subtree at `place` has the places
 * below `place + reach` that exist; its parent is `place - reach`, and its children are
 * `place + reach / 2`, `place + reach / 4` and so on. */
KN_INLINE long kn_binomial_reach(int place, int size)
{
    return place ? place & -place : 2L << (31 - __builtin_clz((unsigned)KN_MAX(size - 1, 1)));
}
