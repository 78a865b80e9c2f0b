/* A process's pool: the shared buffers through which its collectives pass long data. It has a fixed
 * size, and lends each buffer to one segment at a time, so the memory does not grow with the
 * communicators. A borrower that gets none uses a small buffer of its segment.
 *
 * A borrower keeps its buffer between calls. The pool takes that back when another needs it, if the
 * other ranks have read it. Any thread may call these functions. */
#pragma once

#include <stdatomic.h>

#include "base/compiler.h"

/* The small buffers have the lower numbers. */
enum {
    KN_SMALL_POOL_BUFFERS = 8,
    KN_POOL_BUFFERS = KN_SMALL_POOL_BUFFERS + 2,
    KN_SMALL_POOL_BUFFER_BYTES = 512 << 10,
    KN_LARGE_POOL_BUFFER_BYTES = 2 << 20,
};

/* A zeroed one has no buffer. */
struct kn_loan {
    /* NULL if it has none. */
    char *base;
    int number;
    /* Whether no rank will read the buffer again. It is asked from any thread, but only between
     * kn_loan_pause() and kn_loan_resume(), or as the loan ends. */
    bool (*is_read)(const struct kn_loan *loan);
};

/* The sum of the sizes of the buffers before that one. */
KN_INLINE size_t kn_pool_offset(int number)
{
    const int small = KN_MIN(number, KN_SMALL_POOL_BUFFERS);
    return (size_t)small * KN_SMALL_POOL_BUFFER_BYTES +
           (size_t)(number - small) * KN_LARGE_POOL_BUFFER_BYTES;
}

KN_INLINE size_t kn_pool_buffer_bytes(int number)
{
    return kn_pool_offset(number + 1) - kn_pool_offset(number);
}

/* For a loan that has no buffer: tries to get one of at least that size, from among the first
 * `usable`. It is then in use, as after kn_loan_resume(). */
bool kn_loan_begin(struct kn_loan *loan, size_t bytes, int usable);

/* Says whether the loan still has its buffer. */
bool kn_loan_resume(struct kn_loan *loan);
void kn_loan_pause(struct kn_loan *loan);

/* For a loan that is in use, and whose buffer no rank will read again. */
void kn_loan_end(struct kn_loan *loan);

/* For any loan. If its buffer may still be read, this returns the buffer's bit, and whoever learns
 * that it has been read passes that to kn_pool_give_back(). */
uint32_t kn_loan_abandon(struct kn_loan *loan);
void kn_pool_give_back(int local_rank, uint32_t buffers);

/* How the node's ranks know a buffer of one of them. */
KN_INLINE uint32_t kn_pool_buffer_name(int local_rank, int number)
{
    return (uint32_t)(local_rank * KN_POOL_BUFFERS + number);
}

/* Such a buffer is mapped at its first use, and stays so. A failure to map ends the job. */
extern char *_Atomic *kn_pool_mappings;
KN_NOINLINE char *kn_pool_map(uint32_t name);

/* Before any other function. */
void kn_pool_open(void);

KN_INLINE char *kn_pool_buffer(uint32_t name)
{
    /* Pairs with the exchange in kn_pool_map(). */
    char *base = atomic_load_explicit(&kn_pool_mappings[name], memory_order_acquire);
    return kn_likely(base) ? base : kn_pool_map(name);
}
