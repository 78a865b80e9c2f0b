#include "coll/shm/local_reduction.h"

#include <stdlib.h>

/* Partial results of this size stay in the first-level cache. */
enum { BATCH_BYTES = 4096 };

static void copy_batch(const struct kn_local_reduction *local, void *to, const void *from)
{
    const struct kn_data target = kn_data_of(to, local->count, local->reduction->type);
    const struct kn_data source = kn_data_of(from, local->count, local->reduction->type);
    if (to != from)
        kn_data_copy(&target, &source);
}

/* Whether the operation can read the operands where they lie. */
static bool works_in_place(const struct kn_reduction *reduction)
{
    return kn_shm_is_contiguous(reduction->type) && !kn_op_is_users(reduction->op);
}

static const void *operand(const struct kn_local_reduction *local, int index, void *temporary)
{
    if (index == local->own_operand) {
        if (kn_likely(!kn_op_is_users(local->reduction->op)))
            return local->own;
        copy_batch(local, temporary, local->own);
        return temporary;
    }
    const char *packed = local->operands[index] + local->offset;
    if (kn_likely(works_in_place(local->reduction)))
        return packed;
    const struct kn_data elements = kn_data_of(temporary, local->count, local->reduction->type);
    kn_data_write(&elements, 0, packed, elements.bytes);
    return temporary;
}

/* Returns the result of the subtree that ends before operand `*end`, and moves that to its start.
 * The result is in `out`, unless the subtree is one operand. */
static const void *subtree(const struct kn_local_reduction *local, int *end, int members,
                           void *const *temporaries, void *out)
{
    if (members == (local->operand_ranks ? local->operand_ranks[*end - 1] : 1))
        return operand(local, --*end, out);
    const int on_left =
        local->is_prefix ? kn_order_left_of_prefix(members) : kn_order_left(members);
    const void *right = subtree(local, end, members - on_left, temporaries, temporaries[0]);
    const void *left = subtree(local, end, on_left, temporaries + 1, temporaries[1]);
    kn_op_combine(local->reduction->op, local->reduction->type, local->count, left, right, out);
    return out;
}

static void whole_tree(const struct kn_local_reduction *local, void *const *temporaries, void *out)
{
    const void *result =
        subtree(local, &(int){local->operand_count}, local->members, temporaries, out);
    if (result != out)
        copy_batch(local, out, result);
}

/* One more than the tree has levels. */
static int temporaries_needed(int members)
{
    return 33 - __builtin_clz((unsigned)KN_MAX(members, 2) - 1);
}

bool kn_temporaries_allocate(struct kn_temporaries *temporaries, struct kn_executor *exec,
                             const struct kn_reduction *reduction, int members, MPI_Count longest)
{
    const struct kn_type *type = reduction->type;
    const bool are_needed = members > 2 || !works_in_place(reduction);
    temporaries->batch = longest;
    if (are_needed && !kn_op_is_users(reduction->op))
        temporaries->batch =
            KN_MIN(longest, KN_MAX(BATCH_BYTES / KN_MAX(llabs(type->extent), 1), 1));
    for (int i = 0; i < temporaries_needed(members); i++)
        temporaries->buffers[i] =
            are_needed ? kn_exec_elements(exec, type, temporaries->batch) : NULL;
    return !exec->halted;
}

void kn_local_reduction_run(struct kn_local_reduction *local,
                            const struct kn_temporaries *temporaries, MPI_Count first,
                            MPI_Count count, void *result, bool packs)
{
    struct kn_type *type = local->reduction->type;
    const bool must_pack = packs && !kn_shm_is_contiguous(type);
    for (MPI_Count done = 0; done < count; done += temporaries->batch) {
        local->own = kn_displace(local->reduction->input, (first + done) * type->extent);
        local->offset = (size_t)(done * type->size);
        local->count = KN_MIN(temporaries->batch, count - done);
        void *out = must_pack ? temporaries->buffers[0] : kn_displace(result, done * type->extent);
        whole_tree(local, temporaries->buffers, out);
        if (must_pack) {
            const struct kn_data batch = kn_data_of(out, local->count, type);
            kn_data_read(&batch, 0, (char *)result + local->offset, batch.bytes);
        }
    }
}

void kn_local_reduction_run_short(struct kn_local_reduction *local, const void *own,
                                  MPI_Count count)
{
    alignas(KN_CACHE_LINE) char memory[KN_MAX_TEMPORARIES][KN_SHORT_VECTOR_BYTES];
    void *temporaries[KN_MAX_TEMPORARIES];
    for (int i = 0; i < KN_MAX_TEMPORARIES; i++)
        temporaries[i] = memory[i];
    local->own = own;
    local->offset = 0;
    local->count = count;
    whole_tree(local, temporaries, local->reduction->output);
}
