/* The blocking collectives of a team that has a board. Each is one call of that board, and all its
 * members make one: a board may seat several teams, which then work side by side. */
#pragma once

#include "coll/direct/board.h"
#include "coll/reduction.h"

/* Whether it pays that each member hears from every other, where a tree could serve. */
KN_INLINE bool kn_direct_is_flat(const struct kn_team *team)
{
    return team->ranks.size <= 32 || team->board->crowded;
}

void kn_direct_barrier(const struct kn_team *team);
int kn_direct_bcast(const struct kn_team *team, struct kn_data data, int root);
/* These also copy the block that a member has for itself, unless that is in its place already. The
 * caller checks its length. `all` counts at the root alone, if there is one. */
int kn_direct_gather(const struct kn_team *team, struct kn_data own, const struct kn_blocks *all,
                     int root);
int kn_direct_scatter(const struct kn_team *team, struct kn_data own, const struct kn_blocks *all,
                      int root);
int kn_direct_allgather(const struct kn_team *team, struct kn_data own,
                        const struct kn_blocks *all);
/* Not in place. */
int kn_direct_alltoallv(const struct kn_team *team, const struct kn_blocks *outgoing,
                        const struct kn_blocks *incoming);

/* An all-to-all of blocks that are not empty, which may be in place. */
int kn_direct_alltoall(const struct kn_team *team, enum kn_collective kind,
                       const struct kn_row *outgoing, const struct kn_row *incoming);

/* A root that stands for all members. */
enum { KN_EVERYONE = -1 };

/* The longest vector that always passes in one round, as that of a user's operation must. */
enum { KN_WHOLE_VECTOR_BYTES = 4 << 10 };

KN_INLINE bool kn_direct_takes(const struct kn_team *team, const struct kn_reduction *reduction)
{
    return team->board && (!kn_op_is_users(reduction->op) ||
                           kn_reduction_bytes(reduction) <= KN_WHOLE_VECTOR_BYTES);
}

/* Whether the team has a board, and that serves the reduction. All members get the same answer. */
bool kn_direct_can_reduce(const struct kn_team *team, const struct kn_reduction *reduction);
void kn_direct_reduce(struct kn_plan *plan, const struct kn_team *team,
                      const struct kn_reduction *reduction, int root);
void kn_direct_reduce_scatter(struct kn_plan *plan, const struct kn_team *team,
                              const struct kn_reduction *reduction, const struct kn_cuts *cuts);

/* The same for a prefix reduction, whose last member combines the vectors of all the others. */
KN_INLINE bool kn_direct_can_scan(const struct kn_team *team, const struct kn_reduction *reduction)
{
    return kn_direct_takes(team, reduction) && team->ranks.size <= (team->board->crowded ? 16 : 8);
}

/* `kind` is KN_SCAN or KN_EXSCAN. */
void kn_direct_scan(struct kn_plan *plan, const struct kn_team *team,
                    const struct kn_reduction *reduction, enum kn_collective kind);

/* Whether elements lie in a stream as they do in a buffer. */
KN_INLINE bool kn_direct_is_plain(const struct kn_type *type)
{
    return type->dense && type->true_lb == 0;
}

enum { KN_BRIEF_BYTES = 512 };

/* Whether the vector is so short that the calls below can do what those above do, with no plan. */
KN_INLINE bool kn_direct_is_brief(const struct kn_team *team, const struct kn_reduction *reduction)
{
    return kn_direct_is_plain(reduction->type) && kn_direct_is_flat(team) &&
           !kn_reduction_is_grouped(reduction) &&
           kn_reduction_bytes(reduction) - 1 < KN_BRIEF_BYTES;
}

int kn_direct_reduce_briefly(const struct kn_team *team, const struct kn_reduction *reduction,
                             int root);
int kn_direct_scan_briefly(const struct kn_team *team, const struct kn_reduction *reduction,
                           enum kn_collective kind);
/* This member gets `count` elements, from `first` on. Not in place, nor for a user's operation. */
int kn_direct_reduce_scatter_briefly(const struct kn_team *team,
                                     const struct kn_reduction *reduction, MPI_Count first,
                                     MPI_Count count);
