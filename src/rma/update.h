/* Accumulating into a window's memory, atomically for each element, whoever does it: an origin that
 * has the memory mapped, or the owner on behalf of a message.
 *
 * A single aligned word is updated with the processor's atomics. Anything else is far quicker with
 * vector instructions under a lock. The two ways are not atomic against each other, so the first
 * update that needs the lock waits out the atomics in flight, and all later ones take it too. */
#pragma once

#include "endpoint/endpoint.h"
#include "op/op.h"

enum kn_acc_mode {
    KN_ACC_UNUSED,
    KN_ACC_ATOMICS,
    KN_ACC_LOCKED,
    /* From the start, for memory that no other process can reach. The lock is then taken only with
     * the endpoint's, so it needs no atomic exchange. */
    KN_ACC_PRIVATE,
};

/* The accumulate lock of one rank's part of a window. All zeros is its first state, and `mode` only
 * rises. */
struct kn_acc_lock {
    _Atomic uint32_t mode, locked;
};

struct kn_update {
    const struct kn_op *op;
    const struct kn_type *basic;
    size_t bytes;
    /* Packed elements. `result` may be NULL, and so may the operand of MPI_NO_OP. With `expected`,
     * the update happens only if the target holds that. */
    const char *operand, *expected;
    char *result;
};

struct kn_win;

/* Updates the piece of the target's stream at `position`, and notes any plain stores in the window,
 * whose endpoint must be held. False, with nothing done, if that fails while the lock is taken. The
 * lock of a dead holder stays so, since an element may be half written. */
bool kn_update(struct kn_acc_lock *acc_lock, const struct kn_data *target, size_t position,
               const struct kn_update *update, struct kn_win *win);

/* The same for a piece of a long update. It uses plain stores, and gives up the endpoint's lock. */
bool kn_update_unlocked(struct kn_acc_lock *acc_lock, const struct kn_data *target, size_t position,
                        const struct kn_update *update, struct kn_win *win);

/* KN_ACC_ATOMICS; or, where the kernel cannot fence this process, no mode at all. */
extern uint32_t kn_lock_free_mode;

/* Whether a processor's atomic may be used, until kn_atomic_update_end(), which must follow either
 * way. `control` is the held endpoint's, so only one thread at a time writes its flag.
 */
KN_INLINE bool kn_atomic_update_begin(struct kn_control_block *control,
                                      const struct kn_acc_lock *acc_lock)
{
    atomic_store_explicit(&control->in_atomic_update, 1, memory_order_relaxed);
    /* forbid_atomics() supplies the processor's fence: it sees that store, or this load sees its.
     */
    atomic_signal_fence(memory_order_seq_cst);
    return atomic_load_explicit(&acc_lock->mode, memory_order_relaxed) == kn_lock_free_mode;
}

KN_INLINE void kn_atomic_update_end(struct kn_control_block *control)
{
    atomic_store_explicit(&control->in_atomic_update, 0, memory_order_release);
}

/* The commonest update, with no call: adds to an aligned integer of 4 or 8 bytes and fetches it, or
 * does nothing and returns false. */
KN_INLINE bool kn_try_fetch_add(struct kn_control_block *control,
                                const struct kn_acc_lock *acc_lock, char *address, size_t size,
                                const void *operand, void *result)
{
    if (kn_unlikely((uintptr_t)address % size))
        return false;
    uint64_t wide = 0;
    uint32_t narrow = 0;
    void *word = size == sizeof wide ? (void *)&wide : &narrow;
    memcpy(word, operand, size);
    if (kn_unlikely(!kn_atomic_update_begin(control, acc_lock))) {
        kn_atomic_update_end(control);
        return false;
    }
    if (size == sizeof wide)
        wide = atomic_fetch_add_explicit((_Atomic uint64_t *)address, wide, memory_order_seq_cst);
    else
        narrow =
            atomic_fetch_add_explicit((_Atomic uint32_t *)address, narrow, memory_order_seq_cst);
    kn_atomic_update_end(control);
    memcpy(result, word, size);
    return true;
}
