/* Comparing the members' collective calls on a communicator, which are numbered in their order.
 *
 * Each member tells its parent in a tree of its call, once its children have; and the tree's root
 * tells all that they have come. Where blocks differ from pair to pair, each sender also tells each
 * receiver of its block. All this goes on in packets' handlers, so that a call need not wait. */
#pragma once

#include "check/check.h"
#include "check/signature.h"
#include "comm/comm.h"

/* What must be alike in all members. Zeros stand for what a member does not know. */
struct kn_common_arguments {
    /* The root's rank in the job, plus 1; and the argument. */
    int root_proc, root;
    /* A predefined operation's handle, or -1 for a user's. */
    int op;
    int has_signature;
    struct kn_signature signature;
    uint64_t hash_of_counts;
};

/* A block that goes to a process, or comes from one. */
struct kn_checked_block {
    int proc;
    /* In one that goes: where the receiver, if it expects several, begins to look for the first
     * from this process that has not come. */
    int place;
    struct kn_signature signature;
};

struct kn_checked_blocks {
    struct kn_checked_block *items;
    int count;
};

/* Frees the lists of blocks. A blocking call waits for the other members here, and any other when
 * the program waits for its request. */
void kn_check_collective(struct kn_checked_call *call, struct kn_comm *comm, bool is_blocking,
                         const struct kn_common_arguments *common, struct kn_checked_blocks sent,
                         struct kn_checked_blocks expected);

/* For a call with nothing else to compare, on a communicator, a window or a file. */
void kn_check_collective_on(struct kn_checked_call *call, void *any_object, bool is_blocking);

/* For MPI_Finalize, which has a barrier of its own. */
void kn_check_last_collective(struct kn_side side, struct kn_comm *comm);

void kn_check_block(struct kn_side sender, const struct kn_signature *sent, struct kn_side receiver,
                    const struct kn_signature *expected);
