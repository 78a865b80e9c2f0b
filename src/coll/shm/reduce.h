/* What the files of the shared-memory reductions have in common. */
#pragma once

#include "coll/shm/local_reduction.h"

/* A member's part in a reduction in which whoever wants a result combines whole vectors. */
struct kn_reduction_role {
    enum kn_collective kind;
    int root;
    /* Whether it publishes its vector, or else only the vector's length. It may do neither. */
    bool writes, declares;
    /* See struct kn_local_reduction; 0 for a member that wants no result. */
    int members;
    bool is_prefix;
};

KN_INLINE enum kn_collective kn_reduce_kind(int root)
{
    return root == KN_EVERYONE ? KN_ALLREDUCE : KN_REDUCE;
}

/* The root's input stays where it is. But members that took the vector for a longer one, and so
 * chose KN_SHM_RABENSEIFNER, wait for the root and must learn of the mistake. */
KN_INLINE struct kn_reduction_role kn_role_in_reduce(const struct kn_subgroup *group, int root)
{
    const bool is_root = root == group->me;
    return (struct kn_reduction_role){kn_reduce_kind(root), KN_MAX(root, 0), .writes = !is_root,
                                      .declares = is_root && group->ranks.size > 2,
                                      .members =
                                          is_root || root == KN_EVERYONE ? group->ranks.size : 0};
}

KN_INLINE struct kn_reduction_role kn_role_in_scan(const struct kn_subgroup *group,
                                                   enum kn_collective kind)
{
    return (struct kn_reduction_role){kind, .writes = group->me + 1 < group->ranks.size,
                                      .members = group->me + (kind == KN_SCAN), .is_prefix = true};
}

KN_INLINE struct kn_reduction_role kn_role_in_reduce_scatter(const struct kn_subgroup *group)
{
    return (struct kn_reduction_role){KN_REDUCE_SCATTER, .writes = true,
                                      .members = group->ranks.size};
}

/* KN_SHM_FLAT. The result is that of `count` elements, from `first` on. */
int kn_shm_flat_reduction(struct kn_executor *exec, const struct kn_subgroup *group,
                          const struct kn_reduction *reduction, struct kn_reduction_role role,
                          MPI_Count first, MPI_Count count);

/* KN_SHM_RABENSEIFNER. */
int kn_shm_rabenseifner(struct kn_executor *exec, const struct kn_subgroup *group,
                        const struct kn_reduction *reduction,
                        const struct kn_reduction_share *share);

KN_COLD int kn_shm_divided_differently(int rank);
