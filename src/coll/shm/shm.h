/* The blocking collectives of a subgroup that has a segment. Each is one call of that segment, and
 * all its members make one: a segment may member several subgroups, which then work side by side.
 */
#pragma once

#include "coll/reduction.h"
#include "coll/shm/segment.h"

/* Whether it pays that each member hears from every other, where a tree could serve. */
KN_INLINE bool kn_shm_is_flat(const struct kn_subgroup *group)
{
    return group->ranks.size <= 32 || group->segment->oversubscribed;
}

void kn_shm_barrier(const struct kn_subgroup *group);
int kn_shm_bcast(const struct kn_subgroup *group, struct kn_data data, int root);
/* These also copy the block that a member has for itself, unless that is in its place already. The
 * caller checks its length. `all` counts at the root alone, if there is one. */
int kn_shm_gather(const struct kn_subgroup *group, struct kn_data own, const struct kn_blocks *all,
                  int root);
int kn_shm_scatter(const struct kn_subgroup *group, struct kn_data own, const struct kn_blocks *all,
                   int root);
int kn_shm_allgather(const struct kn_subgroup *group, struct kn_data own,
                     const struct kn_blocks *all);
/* Not in place. */
int kn_shm_alltoallv(const struct kn_subgroup *group, const struct kn_blocks *outgoing,
                     const struct kn_blocks *incoming);

/* An all-to-all of blocks that are not empty, which may be in place. */
int kn_shm_alltoall(const struct kn_subgroup *group, enum kn_collective kind,
                    const struct kn_even_blocks *outgoing, const struct kn_even_blocks *incoming);

/* A root that stands for all members. */
enum { KN_EVERYONE = -1 };

/* The longest vector that always passes in one round, as that of a user's operation must. */
enum { KN_WHOLE_VECTOR_BYTES = 4 << 10 };

KN_INLINE bool kn_shm_takes(const struct kn_subgroup *group, const struct kn_reduction *reduction)
{
    return group->segment && (!kn_op_is_users(reduction->op) ||
                              kn_reduction_bytes(reduction) <= KN_WHOLE_VECTOR_BYTES);
}

/* Whether the subgroup has a segment, and that serves the reduction. All members get the same
 * answer. */
bool kn_shm_can_reduce(const struct kn_subgroup *group, const struct kn_reduction *reduction);
void kn_shm_reduce(struct kn_executor *exec, const struct kn_subgroup *group,
                   const struct kn_reduction *reduction, int root);
void kn_shm_reduce_scatter(struct kn_executor *exec, const struct kn_subgroup *group,
                           const struct kn_reduction *reduction,
                           const struct kn_boundaries *boundaries);

/* The same for a prefix reduction, whose last member combines the vectors of all the others. */
KN_INLINE bool kn_shm_can_scan(const struct kn_subgroup *group,
                               const struct kn_reduction *reduction)
{
    return kn_shm_takes(group, reduction) &&
           group->ranks.size <= (group->segment->oversubscribed ? 16 : 8);
}

/* `kind` is KN_SCAN or KN_EXSCAN. */
void kn_shm_scan(struct kn_executor *exec, const struct kn_subgroup *group,
                 const struct kn_reduction *reduction, enum kn_collective kind);

/* Whether elements lie in a stream as they do in a buffer. */
KN_INLINE bool kn_shm_is_plain(const struct kn_type *type)
{
    return type->dense && type->true_lb == 0;
}

enum { KN_SHORT_VECTOR_BYTES = 512 };

/* Whether the vector is so short that the calls below can do what those above do, with no executor.
 */
KN_INLINE bool kn_shm_is_short(const struct kn_subgroup *group,
                               const struct kn_reduction *reduction)
{
    return kn_shm_is_plain(reduction->type) && kn_shm_is_flat(group) &&
           !kn_reduction_is_grouped(reduction) &&
           kn_reduction_bytes(reduction) - 1 < KN_SHORT_VECTOR_BYTES;
}

int kn_shm_reduce_short(const struct kn_subgroup *group, const struct kn_reduction *reduction,
                        int root);
int kn_shm_scan_short(const struct kn_subgroup *group, const struct kn_reduction *reduction,
                      enum kn_collective kind);
/* This member gets `count` elements, from `first` on. Not in place, nor for a user's operation. */
int kn_shm_reduce_scatter_short(const struct kn_subgroup *group,
                                const struct kn_reduction *reduction, MPI_Count first,
                                MPI_Count count);
