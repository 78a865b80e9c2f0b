/* The route to memory that this process has mapped. An operation is complete when it returns. */
#pragma once

#include "rma/window.h"

/* ThreadSanitizer refuses fences. */
KN_INLINE void kn_fence(memory_order order)
{
#if defined(__SANITIZE_THREAD__)
    static _Atomic int dummy;
    atomic_fetch_add_explicit(&dummy, 0, order);
#else
    atomic_thread_fence(order);
#endif
}

/* Keeps later loads behind earlier stores. It pairs with the same call, or an atomic update, in
 * whichever process learns of the synchronisation. */
KN_INLINE void kn_order_direct_accesses(struct kn_win *win)
{
    win->has_unfenced_stores = false;
    kn_fence(memory_order_seq_cst);
}

/* The same for operations alone. Gets and the processor's atomics need no full fence, which would
 * cost more than they do. */
KN_INLINE void kn_flush_direct_operations(struct kn_win *win)
{
    if (kn_unlikely(win->has_unfenced_stores))
        kn_order_direct_accesses(win);
    else
        kn_fence(memory_order_acq_rel);
}

/* Longer accumulations go in pieces, so that nobody waits long for the accumulate lock. */
enum { KN_DIRECT_PIECE = 64 << 10 };

/* The common case needs no struct kn_rma_access: the target has that fast path, and `bytes` bytes
 * from `lb` past the displacement lie in its window. Then this gives the target and those; else
 * NULL. */
KN_INLINE const struct kn_target *kn_direct_find(const struct kn_win *win, enum kn_fast_path path,
                                                 int rank, MPI_Aint disp, MPI_Aint lb, size_t bytes,
                                                 struct kn_data *there)
{
    const struct kn_target *target = kn_win_direct_target(win, rank, path);
    MPI_Aint offset;
    if (kn_unlikely(!target) ||
        kn_unlikely(__builtin_mul_overflow(disp, target->bounds.unit, &offset)))
        return NULL;
    size_t start = (size_t)offset + (size_t)lb, size = (size_t)target->bounds.size;
    if (kn_unlikely(start >= size) || kn_unlikely(bytes > size - start))
        return NULL;
    *there = kn_data_bytes(target->base + start, bytes);
    return target;
}

KN_NOINLINE void kn_direct_copy_unlocked(struct kn_win *win, void *to, const void *from,
                                         size_t bytes);

/* A rank may copy within its own window. */
KN_INLINE void kn_direct_copy(struct kn_win *win, void *to, const void *from, size_t bytes)
{
    if (bytes == sizeof(uint64_t))
        memmove(to, from, sizeof(uint64_t));
    else if (kn_likely(bytes - 1 < KN_BULK_BYTES - 1))
        memmove(to, from, bytes);
    else if (bytes)
        kn_direct_copy_unlocked(win, to, from, bytes);
}
