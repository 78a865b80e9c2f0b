/* Combines a run of elements from the members of a subgroup, in the order of order.h. The operands
 * stay where they lie in shared memory, unless they need unpacking or the operation is a user's. */
#pragma once

#include "coll/order.h"
#include "coll/shm/steps.h"

/* Enough for the tree of a full segment. */
enum { KN_MAX_TEMPORARIES = 9 };

struct kn_local_reduction {
    const struct kn_subgroup *group;
    const struct kn_reduction *reduction;
    /* The first so many members give operands. */
    int members;
    bool is_prefix;
    /* The other members' elements, packed. */
    const char *operands[KN_SEGMENT_MAX_MEMBERS];
    /* The batch in hand: this member's elements, where it lies in the operands, and its length. */
    const void *own;
    size_t offset;
    MPI_Count count;
    /* Each holds a batch, of at most `batch` elements. */
    void *temporaries[KN_MAX_TEMPORARIES];
    MPI_Count batch;
};

KN_INLINE void kn_local_reduction_begin(struct kn_local_reduction *local,
                                        const struct kn_subgroup *group,
                                        const struct kn_reduction *reduction, int members,
                                        bool is_prefix)
{
    local->group = group;
    local->reduction = reduction;
    local->members = members;
    local->is_prefix = is_prefix;
}

/* For runs of at most `piece` elements. Says whether there was memory for it. */
bool kn_local_reduction_prepare(struct kn_local_reduction *local, struct kn_executor *exec,
                                MPI_Count piece);

/* Combines the operands with the input's elements from `first` on. The result goes to `elements`,
 * or if `packs`, to a stream there. */
void kn_local_reduction_run(struct kn_local_reduction *local, MPI_Count first, MPI_Count count,
                            void *elements, bool packs);

KN_INLINE void kn_local_reduction_take_pair_buffers(struct kn_local_reduction *local, size_t chunk,
                                                    size_t at)
{
    for (int member = 0; member < local->members; member++)
        if (member != local->group->me)
            local->operands[member] =
                kn_shm_pair_buffer(local->group, member, local->group->me, chunk) + at;
}

/* How many of `count` elements go into each round, if that has room for `most` bytes. */
KN_INLINE MPI_Count kn_local_reduction_piece(const struct kn_local_reduction *local,
                                             MPI_Count count, size_t most)
{
    const MPI_Count unit = local->reduction->type->size;
    return (size_t)(count * unit) <= most ? count : (MPI_Count)most / unit;
}

/* Prepares and runs at once, for `count` elements of a vector that kn_shm_is_brief() accepts.
 * They are at `own` and at the operands, and their result goes to the output. */
void kn_local_reduction_short(struct kn_local_reduction *local, const void *own, MPI_Count count);
