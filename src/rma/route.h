/* How operations reach a target. The code above this interface is the same for all routes; a route
 * is chosen for each target in target.c. All routes to one target must take the same lock, and be
 * atomic against each other. */
#pragma once

#include "op/op.h"

struct kn_target;

/* One operation, already checked. It moves `there.bytes` bytes, which is not 0. */
struct kn_rma_access {
    /* The target buffer. Its base counts from the start of the target's window. */
    struct kn_data there;
    /* What goes to the target, and where the target's contents go. A put has no result and a get
     * no operand: their `bytes` is 0. An accumulation may have both. */
    struct kn_data operand, result;
    /* Only an accumulation has these; see struct kn_update. */
    const struct kn_op *op;
    struct kn_type *basic;
    const void *expected;
};

/* The length of the accumulation's next piece, in whole elements, and the operation on it. */
KN_INLINE size_t kn_rma_access_piece(const struct kn_rma_access *access, size_t done, size_t most,
                                     const struct kn_op **op)
{
    bool has_operand = done < access->operand.bytes;
    *op = has_operand ? access->op : kn_op_named(MPI_NO_OP);
    size_t left = (has_operand ? access->operand.bytes : access->there.bytes) - done;
    return left <= most ? left : most - most % (size_t)access->basic->size;
}

/* What a synchronisation does after the operations that were issued so far. */
enum kn_sync_flag {
    /* Completes them at the target, and not only at the origin. */
    KN_SYNC_FLUSH = 1,
    KN_SYNC_UNLOCK_SHARED = 2,
    KN_SYNC_UNLOCK_EXCLUSIVE = 4,
    KN_SYNC_UNLOCKS = KN_SYNC_UNLOCK_SHARED | KN_SYNC_UNLOCK_EXCLUSIVE,
    /* The target counts one MPI_Win_complete. */
    KN_SYNC_COMPLETE = 8,
};

struct kn_route {
    /* May wait for room. With `request`, which is at first kn_request_done, it replaces that if the
     * origin's buffers are still in use. A route that leaves work unfinished keeps the target in
     * the window's `busy` list meanwhile. */
    int (*issue)(struct kn_target *target, const struct kn_rma_access *access,
                 struct kn_request **request);
    /* Returns once the lock is held. This and the other waits also end with kn_target_fail(). */
    void (*lock)(struct kn_target *target, bool exclusive);
    /* Sends every operation that was issued, and then any of enum kn_sync_flag. */
    void (*start_sync)(struct kn_target *target, unsigned flags);
    /* Optional. After start_sync(), waits until the origin's buffers are free; with `remotely`,
     * until the operations that KN_SYNC_FLUSH followed are complete at the target too. */
    void (*wait_sync)(struct kn_target *target, bool remotely);
    /* Optional. Frees target->state. */
    void (*close)(struct kn_target *target);
    /* Optional. In a failed window, which receives nothing more: ends the operations that it can,
     * and says whether none is left but in the backlog. It does not wait, and is called again. */
    bool (*drain)(struct kn_target *target);
};

/* Loads and stores; the same into this process's own dynamic window, after checking that the memory
 * is attached; active messages; and those beside single copies. */
extern const struct kn_route kn_route_direct, kn_route_own_attached, kn_route_messages,
    kn_route_single_copy;
