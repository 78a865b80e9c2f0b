#include "coll/arguments.h"

#include "base/memory.h"

static void *copy_of(const void *array, int count, size_t size)
{
    return memcpy(kn_allocate((size_t)count, size), array, (size_t)count * size);
}

static void copy_counts(struct kn_counts *counts, int count)
{
    counts->values = copy_of(counts->values, count, counts->wide ? sizeof(MPI_Count) : sizeof(int));
}

/* Where the blocks are not significant they have no type, and their arrays must not be read. */
static bool has_arrays(const struct kn_blocks *blocks)
{
    return blocks->shape == KN_BLOCKS_TYPED || (blocks->shape == KN_BLOCKS_VARYING && blocks->type);
}

static const struct kn_blocks *save_blocks(struct kn_blocks *saved, const struct kn_blocks *blocks,
                                           int count)
{
    if (!blocks)
        return NULL;
    *saved = *blocks;
    kn_retain(saved->type);
    if (has_arrays(saved)) {
        copy_counts(&saved->counts, count);
        copy_counts(&saved->displacements, count);
    }
    if (saved->shape == KN_BLOCKS_TYPED) {
        saved->types = copy_of(blocks->types, count, sizeof(struct kn_type *));
        for (int i = 0; i < count; i++)
            kn_retain(saved->types[i]);
    }
    return saved;
}

static void free_blocks(const struct kn_blocks *blocks, int count)
{
    if (!blocks)
        return;
    kn_release(blocks->type);
    if (has_arrays(blocks)) {
        free((void *)blocks->counts.values);
        free((void *)blocks->displacements.values);
    }
    if (blocks->shape == KN_BLOCKS_TYPED) {
        for (int i = 0; i < count; i++)
            kn_release(blocks->types[i]);
        free((void *)blocks->types);
    }
}

void kn_args_save(struct kn_saved_args *saved, const struct kn_coll_args *args,
                  const struct kn_comm *comm)
{
    saved->args = *args;
    saved->block_count =
        args->kind == KN_REDUCE_SCATTER ? comm->group->procs.size : comm->base.peers.size;
    saved->args.all = save_blocks(&saved->all, args->all, saved->block_count);
    saved->args.outgoing = save_blocks(&saved->outgoing, args->outgoing, saved->block_count);
    if (args->own) {
        saved->own = *args->own;
        saved->args.own = &saved->own;
        kn_retain(saved->own.type);
    }
    if (args->reduction) {
        saved->reduction = *args->reduction;
        saved->args.reduction = &saved->reduction;
        kn_retain(saved->reduction.op);
        kn_retain(saved->reduction.type);
    }
}

void kn_args_free(struct kn_saved_args *saved)
{
    free_blocks(saved->args.all, saved->block_count);
    free_blocks(saved->args.outgoing, saved->block_count);
    kn_release(saved->own.type);
    kn_release(saved->reduction.op);
    kn_release(saved->reduction.type);
}
