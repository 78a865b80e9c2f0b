/* The shared-memory algorithms, for a subgroup that has segments. Those that do not take an
 * `algorithm`, and are not called tiered, are for a flat grouping.
 *
 * choice.h says which to run. With the executor of a nonblocking or persistent collective, a
 * function records the call as a step; otherwise it runs the call and returns its error. `exec` may
 * be NULL for a blocking call, unless the function says otherwise. */
#pragma once

#include "coll/choice.h"
#include "coll/reduction.h"

int kn_shm_barrier(struct kn_executor *exec, const struct kn_subgroup *group);
int kn_shm_bcast(struct kn_executor *exec, const struct kn_subgroup *group, struct kn_data data,
                 int root);

/* These also copy the block that a member has for itself, unless that is in its place already. The
 * caller checks its length. `all` counts at the root alone, if there is one. */
int kn_shm_gather(struct kn_executor *exec, const struct kn_subgroup *group, struct kn_data own,
                  const struct kn_blocks *all, int root);
int kn_shm_scatter(struct kn_executor *exec, const struct kn_subgroup *group, struct kn_data own,
                   const struct kn_blocks *all, int root);
int kn_shm_allgather(struct kn_executor *exec, enum kn_algorithm algorithm,
                     const struct kn_subgroup *group, struct kn_data own,
                     const struct kn_blocks *all);
/* Not in place. */
int kn_shm_alltoallv(struct kn_executor *exec, const struct kn_subgroup *group,
                     const struct kn_blocks *outgoing, const struct kn_blocks *incoming);

/* An all-to-all of blocks that are not empty, which may be in place. */
int kn_shm_alltoall(struct kn_executor *exec, enum kn_algorithm algorithm,
                    const struct kn_subgroup *group, enum kn_collective kind,
                    const struct kn_even_blocks *outgoing, const struct kn_even_blocks *incoming);

/* The reductions need an executor, for scratch memory. `root` may be KN_EVERYONE. */
int kn_shm_reduce(struct kn_executor *exec, enum kn_algorithm algorithm,
                  const struct kn_subgroup *group, const struct kn_reduction *reduction, int root);
int kn_shm_reduce_scatter(struct kn_executor *exec, enum kn_algorithm algorithm,
                          const struct kn_subgroup *group, const struct kn_reduction *reduction,
                          const struct kn_boundaries *boundaries);
/* `kind` is KN_SCAN or KN_EXSCAN. */
int kn_shm_scan(struct kn_executor *exec, enum kn_algorithm algorithm,
                const struct kn_subgroup *group, const struct kn_reduction *reduction,
                enum kn_collective kind);

/* KN_SHM_TIERED. After the barrier, `listener` knows that all have come; it may be KN_EVERYONE. So
 * may the root of the gather, which is then an allgather. */
int kn_shm_tiered_barrier(struct kn_executor *exec, const struct kn_subgroup *group, int listener);
int kn_shm_tiered_bcast(struct kn_executor *exec, const struct kn_subgroup *group,
                        struct kn_data data, int root);
int kn_shm_tiered_gather(struct kn_executor *exec, const struct kn_subgroup *group,
                         struct kn_data own, const struct kn_blocks *all, int root);
int kn_shm_tiered_scatter(struct kn_executor *exec, const struct kn_subgroup *group,
                          struct kn_data own, const struct kn_blocks *all, int root);

/* KN_SHM_ROUNDS. Even blocks may be in place. */
int kn_shm_alltoall_in_rounds(struct kn_executor *exec, const struct kn_subgroup *group,
                              const struct kn_blocks *outgoing, const struct kn_blocks *incoming);

/* What a member wants of a reduction on its node. */
struct kn_reduction_share {
    enum kn_collective kind;
    /* The only member that wants any, or else KN_EVERYONE. */
    int root;
    /* A hash of the members' runs, on which all must agree. */
    uint64_t division;
    /* A run of elements. The output gets that run of each tree of the node's forest, in turn. */
    MPI_Count first, count;
    struct kn_data output;
};

/* KN_SHM_TIERED or KN_SHM_RABENSEIFNER, on any grouping. Only these serve a node whose ranks are
 * not one subtree of the reduction order. */
int kn_shm_reduce_share(struct kn_executor *exec, enum kn_algorithm algorithm,
                        const struct kn_subgroup *group, const struct kn_reduction *reduction,
                        const struct kn_reduction_share *share);

/* Whether elements lie in a buffer as they do in a stream. */
KN_INLINE bool kn_shm_is_contiguous(const struct kn_type *type)
{
    return type->dense && type->true_lb == 0;
}

/* Whether a blocking KN_SHM_FLAT needs no scratch memory, so that the functions below can run it
 * without an executor. This may differ between the members: the call on the segment is the same. */
KN_INLINE bool kn_shm_flat_needs_no_scratch(const struct kn_reduction *reduction)
{
    return kn_shm_is_contiguous(reduction->type) && !kn_reduction_is_grouped(reduction);
}

int kn_shm_flat_reduce(const struct kn_subgroup *group, const struct kn_reduction *reduction,
                       int root);
int kn_shm_flat_scan(const struct kn_subgroup *group, const struct kn_reduction *reduction,
                     enum kn_collective kind);
/* This member gets `count` elements, from `first` on. Not in place. */
int kn_shm_flat_reduce_scatter(const struct kn_subgroup *group,
                               const struct kn_reduction *reduction, MPI_Count first,
                               MPI_Count count);
