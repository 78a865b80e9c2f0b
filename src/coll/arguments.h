/* The arguments of a collective call, in the form that all its algorithms take. */
#pragma once

#include "coll/blocks.h"
#include "coll/label.h"
#include "comm/comm.h"
#include "op/op.h"

struct kn_reduction {
    struct kn_op *op;
    struct kn_type *type;
    MPI_Count count;
    /* They are the same for a call in place. */
    const void *input;
    void *output;
};

/* What a kind does not have is 0 or NULL. */
struct kn_coll_args {
    enum kn_collective kind;
    int root;
    bool in_place;
    /* The buffer of a broadcast, or this rank's own block. */
    const struct kn_data *own;
    /* The buffer that has a block for each rank: in an all-to-all the one that receives, and in a
     * reduce-scatter only the lengths of the results. */
    const struct kn_blocks *all;
    /* What an all-to-all sends, unless it is in place. */
    const struct kn_blocks *outgoing;
    const struct kn_reduction *reduction;
};

/* A copy that outlasts the call: it has its own arrays, and retains the datatypes and operation. */
struct kn_saved_args {
    struct kn_coll_args args;
    struct kn_data own;
    struct kn_blocks all, outgoing;
    struct kn_reduction reduction;
    int block_count;
};

/* Not for a neighbourhood collective. */
void kn_args_save(struct kn_saved_args *saved, const struct kn_coll_args *args,
                  const struct kn_comm *comm);
/* Accepts one that is zeroed. */
void kn_args_free(struct kn_saved_args *saved);
