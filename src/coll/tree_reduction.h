/* The reductions by messages that know nothing of nodes. */
#pragma once

#include "coll/reduction.h"

/* KN_RECURSIVE_DOUBLING or KN_RABENSEIFNER. */
void kn_tree_allreduce(struct kn_executor *exec, enum kn_algorithm algorithm,
                       const struct kn_subgroup *group, const struct kn_reduction *reduction);

/* KN_BINOMIAL or KN_RABENSEIFNER. */
void kn_tree_reduce(struct kn_executor *exec, enum kn_algorithm algorithm,
                    const struct kn_subgroup *group, const struct kn_reduction *reduction,
                    int root);

/* A reduce-scatter, with a predefined operation. */
void kn_recursive_halving(struct kn_executor *exec, const struct kn_subgroup *group,
                          const struct kn_reduction *reduction,
                          const struct kn_boundaries *boundaries);
