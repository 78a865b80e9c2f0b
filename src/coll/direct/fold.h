/* Combines a run of elements from the members of a team, in the order of order.h. The operands
 * stay where they lie in shared memory, unless they need unpacking or the operation is a user's. */
#pragma once

#include "coll/direct/steps.h"
#include "coll/order.h"

/* Enough for the tree of a full board. */
enum { KN_FOLD_ROOMS = 9 };

struct kn_fold {
    const struct kn_team *team;
    const struct kn_reduction *reduction;
    /* The first so many members give operands. */
    int members;
    bool is_prefix;
    /* The other members' elements, packed. */
    const char *operands[KN_BOARD_MOST_SEATS];
    /* The batch in hand: this member's elements, where it lies in the operands, and its length. */
    const void *own;
    size_t offset;
    MPI_Count count;
    /* Each holds a batch, of at most `batch` elements. */
    void *rooms[KN_FOLD_ROOMS];
    MPI_Count batch;
};

KN_INLINE void kn_fold_begin(struct kn_fold *fold, const struct kn_team *team,
                             const struct kn_reduction *reduction, int members, bool is_prefix)
{
    fold->team = team;
    fold->reduction = reduction;
    fold->members = members;
    fold->is_prefix = is_prefix;
}

/* For runs of at most `piece` elements. Says whether there was memory for it. */
bool kn_fold_prepare(struct kn_fold *fold, struct kn_plan *plan, MPI_Count piece);

/* Combines the operands with the input's elements from `first` on. The result goes to `elements`,
 * or if `packs`, to a stream there. */
void kn_fold_run(struct kn_fold *fold, MPI_Count first, MPI_Count count, void *elements,
                 bool packs);

KN_INLINE void kn_fold_take_trays(struct kn_fold *fold, size_t round, size_t at)
{
    for (int member = 0; member < fold->members; member++)
        if (member != fold->team->me)
            fold->operands[member] = kn_direct_tray(fold->team, member, fold->team->me, round) + at;
}

/* How many of `count` elements go into each round, if that has room for `most` bytes. */
KN_INLINE MPI_Count kn_fold_piece(const struct kn_fold *fold, MPI_Count count, size_t most)
{
    const MPI_Count unit = fold->reduction->type->size;
    return (size_t)(count * unit) <= most ? count : (MPI_Count)most / unit;
}

/* Prepares and runs at once, for `count` elements of a vector that kn_direct_is_brief() accepts.
 * They are at `own` and at the operands, and their result goes to the output. */
void kn_fold_brief(struct kn_fold *fold, const void *own, MPI_Count count);
