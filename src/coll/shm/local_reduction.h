/* Combines a run of elements from the members of a subgroup, in the order of order.h. The operands
 * stay where they lie in shared memory, unless they need unpacking or the operation is a user's. */
#pragma once

#include "coll/order.h"
#include "coll/shm/steps.h"

/* Enough for the tree of the largest node. */
enum { KN_MAX_TEMPORARIES = 11 };

/* Buffers for partial results. Each holds a batch of at most `batch` elements. */
struct kn_temporaries {
    void *buffers[KN_MAX_TEMPORARIES];
    MPI_Count batch;
};

/* For runs of at most `longest` elements from that many members. Says whether there was memory. */
bool kn_temporaries_allocate(struct kn_temporaries *temporaries, struct kn_executor *exec,
                             const struct kn_reduction *reduction, int members, MPI_Count longest);

/* It is filled in and used between two waits, so it is no part of an algorithm's state. */
struct kn_local_reduction {
    const struct kn_reduction *reduction;
    /* How many ranks it combines, and how many of them each operand stands for; NULL for one. */
    int members, operand_count;
    const int *operand_ranks;
    bool is_prefix;
    /* Packed elements. The one that is this member's input, if any, is left out. */
    int own_operand;
    const char *operands[KN_MOST_MEMBERS];
    /* The current batch: this member's elements, its offset in the operands, and its length. */
    const void *own;
    size_t offset;
    MPI_Count count;
};

/* For the vectors of the first so many members. */
KN_INLINE void kn_local_reduction_begin(struct kn_local_reduction *local,
                                        const struct kn_subgroup *group,
                                        const struct kn_reduction *reduction, int members,
                                        bool is_prefix)
{
    local->reduction = reduction;
    local->members = local->operand_count = members;
    local->operand_ranks = NULL;
    local->is_prefix = is_prefix;
    local->own_operand = group->me;
}

/* For the results of subtrees, which together make one of that many ranks. */
KN_INLINE void kn_local_reduction_of_subtrees(struct kn_local_reduction *local,
                                              const struct kn_reduction *reduction, int ranks,
                                              const int *operand_ranks, int operand_count)
{
    local->reduction = reduction;
    local->members = ranks;
    local->operand_count = operand_count;
    local->operand_ranks = operand_ranks;
    local->is_prefix = false;
    local->own_operand = -1;
}

/* Polls for that chunk of the other members' streams, and finds the operands at `offset` in it.
 * Returns as kn_shm_poll() does. */
KN_INLINE int kn_local_reduction_poll(struct kn_local_reduction *local,
                                      const struct kn_subgroup *group, size_t bytes, size_t chunk,
                                      size_t offset)
{
    for (int turn = 1; turn < group->ranks.size; turn++) {
        const int member = kn_segment_source(group->segment, turn);
        if (member >= local->members)
            break;
        KN_TRY(kn_shm_poll(group, member, bytes, chunk));
        local->operands[member] = kn_segment_chunk(group->segment, member, chunk) + offset;
    }
    return MPI_SUCCESS;
}

/* Combines the operands with the input's elements from `first` on. The result goes to `result`,
 * laid out as the datatype says or, with `packs`, packed. */
void kn_local_reduction_run(struct kn_local_reduction *local,
                            const struct kn_temporaries *temporaries, MPI_Count first,
                            MPI_Count count, void *result, bool packs);

/* The same into the output, with temporaries on the stack, for `count` contiguous elements of at
 * most KN_SHORT_VECTOR_BYTES. This member's are at `own`. */
void kn_local_reduction_run_short(struct kn_local_reduction *local, const void *own,
                                  MPI_Count count);

/* Dirties the other member's operand after use, if that member has asked for it. */
KN_INLINE void kn_local_reduction_dirty(const struct kn_local_reduction *local,
                                        const struct kn_subgroup *group, MPI_Count count)
{
    const int other = !group->me;
    if (other < local->members && kn_segment_wants_dirtying(group->segment, other))
        kn_dirty_lines(local->operands[other], (size_t)(count * local->reduction->type->size));
}

/* How many of `count` elements go into each chunk of at most `most` bytes. */
KN_INLINE MPI_Count kn_elements_per_chunk(const struct kn_type *type, MPI_Count count, size_t most)
{
    return (size_t)(count * type->size) <= most ? count : (MPI_Count)most / type->size;
}
