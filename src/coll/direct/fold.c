#include "coll/direct/fold.h"

#include <stdlib.h>

/* Partial results of this size stay in the first cache. */
enum { BATCH_BYTES = 4096 };

static void copy_batch(const struct kn_fold *fold, void *to, const void *from)
{
    const struct kn_data target = kn_data_of(to, fold->count, fold->reduction->type);
    const struct kn_data source = kn_data_of(from, fold->count, fold->reduction->type);
    if (to != from)
        kn_data_copy(&target, &source);
}

/* Whether the operation can read the operands where they lie. */
static bool works_in_place(const struct kn_reduction *reduction)
{
    return kn_direct_is_plain(reduction->type) && !kn_op_is_users(reduction->op);
}

static const void *operand(const struct kn_fold *fold, int member, void *room)
{
    if (member == fold->team->me) {
        if (kn_likely(!kn_op_is_users(fold->reduction->op)))
            return fold->own;
        copy_batch(fold, room, fold->own);
        return room;
    }
    const char *packed = fold->operands[member] + fold->offset;
    if (kn_likely(works_in_place(fold->reduction)))
        return packed;
    const struct kn_data elements = kn_data_of(room, fold->count, fold->reduction->type);
    kn_data_write(&elements, 0, packed, elements.bytes);
    return room;
}

/* Returns the result of a subtree: in `out`, unless it is one member's operand. */
static const void *subtree(const struct kn_fold *fold, int first, int members, void *const *rooms,
                           void *out)
{
    if (members == 1)
        return operand(fold, first, out);
    const int on_left = fold->is_prefix ? kn_order_left_of_prefix(members) : kn_order_left(members);
    const void *right = subtree(fold, first + on_left, members - on_left, rooms, rooms[0]);
    const void *left = subtree(fold, first, on_left, rooms + 1, rooms[1]);
    kn_op_combine(fold->reduction->op, fold->reduction->type, fold->count, left, right, out);
    return out;
}

static void whole_tree(const struct kn_fold *fold, void *const *rooms, void *out)
{
    const void *result = subtree(fold, 0, fold->members, rooms, out);
    if (result != out)
        copy_batch(fold, out, result);
}

/* One more than the tree has levels. */
static int rooms_needed(int size)
{
    return 33 - __builtin_clz((unsigned)size - 1);
}

bool kn_fold_prepare(struct kn_fold *fold, struct kn_plan *plan, MPI_Count piece)
{
    const struct kn_type *type = fold->reduction->type;
    const int size = KN_MAX(fold->members, 2);
    const bool needs_rooms = size > 2 || !works_in_place(fold->reduction);
    fold->batch = piece;
    if (needs_rooms && !kn_op_is_users(fold->reduction->op))
        fold->batch = KN_MIN(piece, KN_MAX(BATCH_BYTES / KN_MAX(llabs(type->extent), 1), 1));
    for (int i = 0; i < rooms_needed(size); i++)
        fold->rooms[i] = needs_rooms ? kn_plan_elements(plan, type, fold->batch) : NULL;
    return !plan->halted;
}

void kn_fold_run(struct kn_fold *fold, MPI_Count first, MPI_Count count, void *elements, bool packs)
{
    struct kn_type *type = fold->reduction->type;
    for (MPI_Count done = 0; done < count; done += fold->batch) {
        fold->own = kn_displace(fold->reduction->input, (first + done) * type->extent);
        fold->offset = (size_t)(done * type->size);
        fold->count = KN_MIN(fold->batch, count - done);
        const bool by_room = packs && !kn_direct_is_plain(type);
        whole_tree(fold, fold->rooms,
                   by_room ? fold->rooms[0] : kn_displace(elements, done * type->extent));
        if (by_room) {
            const struct kn_data result = kn_data_of(fold->rooms[0], fold->count, type);
            kn_data_read(&result, 0, (char *)elements + fold->offset, result.bytes);
        }
    }
}

void kn_fold_brief(struct kn_fold *fold, const void *own, MPI_Count count)
{
    alignas(KN_CACHE_LINE) char memory[KN_FOLD_ROOMS][KN_BRIEF_BYTES];
    void *rooms[KN_FOLD_ROOMS];
    for (int i = 0; i < KN_FOLD_ROOMS; i++)
        rooms[i] = memory[i];
    fold->own = own;
    fold->offset = 0;
    fold->count = count;
    whole_tree(fold, rooms, fold->reduction->output);
}
