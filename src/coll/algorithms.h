/* The collectives on a subgroup, of which others are built. Each chooses its algorithm, and has
 * waited for its messages when it returns. */
#pragma once

#include "coll/choice.h"
#include "coll/forms.h"
#include "coll/shm/setup.h"

void kn_subgroup_bcast(struct kn_executor *exec, const struct kn_subgroup *group,
                       struct kn_data data, int root);
/* Among all ranks of an intracommunicator. */
void kn_intra_bcast(struct kn_executor *exec, struct kn_comm *comm, struct kn_data data, int root);

/* `all` counts at the root alone, and `own` elsewhere: the root's block is left as it is. Even
 * blocks must have the size of `own`, which the root gives too. */
void kn_subgroup_gather(struct kn_executor *exec, const struct kn_subgroup *group,
                        struct kn_data own, const struct kn_blocks *all, int root);
void kn_subgroup_scatter(struct kn_executor *exec, const struct kn_subgroup *group,
                         struct kn_data own, const struct kn_blocks *all, int root);

/* `own` may be this member's block of `all`. The caller checks its length. */
void kn_subgroup_allgather(struct kn_executor *exec, const struct kn_subgroup *group,
                           struct kn_data own, const struct kn_blocks *all);

/* In place, `outgoing` is `incoming`; that and even blocks are for a whole communicator only. The
 * caller checks the length of the block that a member sends to itself. */
void kn_subgroup_alltoall(struct kn_executor *exec, const struct kn_subgroup *group,
                          const struct kn_blocks *outgoing, const struct kn_blocks *incoming);
/* Its KN_POOLED. */
void kn_pooled_alltoall(struct kn_executor *exec, const struct kn_subgroup *group,
                        const struct kn_blocks *outgoing, const struct kn_blocks *incoming);

/* Packs even blocks at member 0, and returns them there. */
struct kn_data kn_subgroup_gather_packed(struct kn_executor *exec, const struct kn_subgroup *group,
                                         struct kn_data own);

/* Bytes that have a part for each member. Member `first` has the first part, the next member round
 * the ring the second, and so on. With `first_has_all`, that member has the others' parts too. */
struct kn_packed_parts {
    struct kn_data whole;
    struct kn_boundaries boundaries;
    int first;
    bool first_has_all;
};

/* Gives every member all the parts. */
void kn_bruck_allgather(struct kn_executor *exec, const struct kn_subgroup *group,
                        const struct kn_packed_parts *parts);

/* The binomial tree, over places that count from its root. The subtree at `place` has the places
 * below `place + reach` that exist; its parent is `place - reach`, and its children are
 * `place + reach / 2`, `place + reach / 4` and so on. */
KN_INLINE long kn_binomial_reach(int place, int size)
{
    return place ? place & -place : 2L << (31 - __builtin_clz((unsigned)KN_MAX(size - 1, 1)));
}
