#include "rma/update.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/log.h"
#include "rma/fault.h"
#include "wireup/failed.h"
#include "wireup/wireup.h"

/* Sequentially consistent, because programs build locks and queues of their own from these. */
#define DEFINE_WORD_UPDATE(name, type)                                                             \
    static KN_NOINLINE type name##_by_swapping(_Atomic type *word, type operand,                   \
                                               const struct kn_update *update)                     \
    {                                                                                              \
        type old = atomic_load_explicit(word, memory_order_relaxed), new;                          \
        struct kn_data copy = kn_data_bytes(&new, sizeof new);                                     \
        do {                                                                                       \
            new = old;                                                                             \
            kn_op_accumulate(update->op, update->basic, &copy, 0, &operand, sizeof new);           \
        } while (!atomic_compare_exchange_weak_explicit(word, &old, new, memory_order_seq_cst,     \
                                                        memory_order_relaxed));                    \
        return old;                                                                                \
    }                                                                                              \
                                                                                                   \
    KN_INLINE type name##_one(_Atomic type *word, const struct kn_update *update)                  \
    {                                                                                              \
        enum kn_operation operation = update->op->operation;                                       \
        if (operation == KN_OP_NO_OP)                                                              \
            return atomic_load_explicit(word, memory_order_seq_cst);                               \
        type operand, old;                                                                         \
        memcpy(&operand, update->operand, sizeof operand);                                         \
        if (operation == KN_OP_SUM && update->basic->family == KN_INTEGER)                         \
            return atomic_fetch_add_explicit(word, operand, memory_order_seq_cst);                 \
        if (operation != KN_OP_REPLACE)                                                            \
            return name##_by_swapping(word, operand, update);                                      \
        if (!update->expected)                                                                     \
            return atomic_exchange_explicit(word, operand, memory_order_seq_cst);                  \
        memcpy(&old, update->expected, sizeof old);                                                \
        atomic_compare_exchange_strong_explicit(word, &old, operand, memory_order_seq_cst,         \
                                                memory_order_seq_cst);                             \
        return old;                                                                                \
    }                                                                                              \
                                                                                                   \
    KN_INLINE void name(char *address, const struct kn_update *update)                             \
    {                                                                                              \
        type old = name##_one((_Atomic type *)address, update);                                    \
        if (update->result)                                                                        \
            memcpy(update->result, &old, sizeof old);                                              \
    }

DEFINE_WORD_UPDATE(update_8, uint8_t)
DEFINE_WORD_UPDATE(update_16, uint16_t)
DEFINE_WORD_UPDATE(update_32, uint32_t)
DEFINE_WORD_UPDATE(update_64, uint64_t)

static void update_word(char *address, const struct kn_update *update)
{
    MPI_Count size = update->basic->size;
    if (size == 8)
        update_64(address, update);
    else if (size == 4)
        update_32(address, update);
    else if (size == 2)
        update_16(address, update);
    else
        update_8(address, update);
}

/* The critical sections are short, so spinning suits unless their thread has lost its CPU. Says
 * whether it has come to that. */
static bool back_off(unsigned tries)
{
    enum { SPINS = 256 };
    if (tries < SPINS)
        kn_relax();
    else
        sched_yield();
    return tries >= SPINS;
}

static KN_NOINLINE bool await_unlock(struct kn_acc_lock *acc_lock, struct kn_win *win)
{
    for (unsigned tries = 0; atomic_load_explicit(&acc_lock->locked, memory_order_seq_cst); tries++)
        if (back_off(tries) && kn_win_notice_failure(win))
            return false;
    return true;
}

/* The rank may be of any window. */
static void await_atomic_update(int local_rank, int endpoint)
{
    const _Atomic uint32_t *flag = &kn_control_block_of(local_rank, endpoint)->in_atomic_update;
    for (unsigned tries = 0; atomic_load_explicit(flag, memory_order_seq_cst); tries++)
        if (back_off(tries) && kn_proc_has_failed(kn_job_local_peer(local_rank)))
            return;
}

uint32_t kn_lock_free_mode = UINT32_MAX;

/* This takes two microseconds now, and ten milliseconds once MPI_Init has started a thread. */
KN_AT_LOAD void register_for_membarrier(void)
{
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, 0, 0) == 0)
        kn_lock_free_mode = KN_ACC_ATOMICS;
}

static KN_COLD void forbid_atomics(struct kn_acc_lock *acc_lock)
{
    if (atomic_exchange_explicit(&acc_lock->mode, KN_ACC_LOCKED, memory_order_seq_cst) ==
        KN_ACC_UNUSED)
        return;
    /* Pairs with kn_atomic_update_begin() in every process. */
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0) != 0)
        kn_fatal("membarrier() works for another rank of the node, but not here: %s",
                 strerror(errno));
    /* The window is on the same endpoint in every rank. */
    const int endpoint = kn_endpoint_index(kn_held_endpoint());
    for (int i = 0; i < kn_job.local_size; i++)
        await_atomic_update(i, endpoint);
}

static bool try_without_lock(struct kn_acc_lock *acc_lock, char *address,
                             const struct kn_update *update)
{
    size_t size = update->bytes;
    uint32_t mode = atomic_load_explicit(&acc_lock->mode, memory_order_relaxed);
    if (mode >= KN_ACC_LOCKED || size != (size_t)update->basic->size || size > sizeof(uint64_t) ||
        (size | (uintptr_t)address) & (size - 1) || kn_lock_free_mode != KN_ACC_ATOMICS)
        return false;
    if (kn_unlikely(mode == KN_ACC_UNUSED))
        atomic_compare_exchange_strong_explicit(&acc_lock->mode, &mode, KN_ACC_ATOMICS,
                                                memory_order_seq_cst, memory_order_relaxed);
    struct kn_control_block *control = kn_held_endpoint()->control;
    bool allowed = kn_atomic_update_begin(control, acc_lock);
    if (kn_likely(allowed))
        update_word(address, update);
    kn_atomic_update_end(control);
    return allowed;
}

/* Each acquire pairs with the release in update_and_unlock(). */
KN_INLINE bool lock(struct kn_acc_lock *acc_lock, struct kn_win *win)
{
    if (atomic_load_explicit(&acc_lock->mode, memory_order_relaxed) == KN_ACC_PRIVATE) {
        if (kn_unlikely(atomic_load_explicit(&acc_lock->locked, memory_order_acquire)) &&
            !await_unlock(acc_lock, win))
            return false;
        atomic_store_explicit(&acc_lock->locked, 1, memory_order_relaxed);
        return true;
    }
    while (kn_unlikely(atomic_exchange_explicit(&acc_lock->locked, 1, memory_order_acquire)))
        if (!await_unlock(acc_lock, win))
            return false;
    if (kn_unlikely(atomic_load_explicit(&acc_lock->mode, memory_order_relaxed) != KN_ACC_LOCKED))
        forbid_atomics(acc_lock);
    return true;
}

KN_INLINE void update_and_unlock(struct kn_acc_lock *acc_lock, const struct kn_data *target,
                                 size_t position, const struct kn_update *update)
{
    bool applies =
        !update->expected || memcmp(target->base + position, update->expected, update->bytes) == 0;
    if (update->result)
        kn_data_read(target, position, update->result, update->bytes);
    if (applies)
        kn_op_accumulate(update->op, update->basic, target, position, update->operand,
                         update->bytes);
    atomic_store_explicit(&acc_lock->locked, 0, memory_order_release);
}

static KN_NOINLINE bool update_with_acc_lock(struct kn_acc_lock *acc_lock,
                                             const struct kn_data *target, size_t position,
                                             const struct kn_update *update, struct kn_win *win)
{
    win->has_unfenced_stores = true;
    if (!lock(acc_lock, win))
        return false;
    update_and_unlock(acc_lock, target, position, update);
    return true;
}

bool kn_update(struct kn_acc_lock *acc_lock, const struct kn_data *target, size_t position,
               const struct kn_update *update, struct kn_win *win)
{
    return (!target->type && try_without_lock(acc_lock, target->base + position, update)) ||
           update_with_acc_lock(acc_lock, target, position, update, win);
}

/* The accumulate lock is released before the endpoint's is taken again, because a thread may hold
 * that while it waits for this. */
bool kn_update_unlocked(struct kn_acc_lock *acc_lock, const struct kn_data *target, size_t position,
                        const struct kn_update *update, struct kn_win *win)
{
    if (!lock(acc_lock, win))
        return false;
    KN_UNLOCKED(update_and_unlock(acc_lock, target, position, update));
    return true;
}
