/* Sleeping until another rank of the node, another thread or a descriptor has news.
 *
 * A waker stores its news and then reads the sleep word with no fence between, which keeps sends
 * cheap. So it may miss an announcement made in the moment before its store is visible. The sleeper
 * covers that: it looks for news for KN_STORE_DELAY after it announces, and never sleeps without a
 * limit. */
#pragma once

#include "base/clock.h"
#include "node/node.h"

/* Far longer than a store takes to become visible. */
#define KN_STORE_DELAY (3 * KN_MICROSECOND)

KN_INLINE void kn_await_stores(void)
{
    for (const int64_t start = kn_now(); kn_now() - start < KN_STORE_DELAY;)
        kn_relax();
}

/* The bits of a sleep word's state. */
enum {
    KN_ASLEEP = 1,
    /* It also waits for room in a ring. */
    KN_WANTS_ROOM = 2,
    /* It sleeps in poll() or epoll_wait(), and not on the word. */
    KN_AT_DOORBELL = 4,
    /* In a control block: the sleeper is the owner's progress thread. */
    KN_PROGRESS_THREAD = 8,
};

/* A futex cannot be polled with descriptors, so a datagram socket stands in for it. Returns that,
 * or -1 with errno. */
int kn_doorbell_open(struct kn_sleep_word *word);
void kn_doorbell_drain(int fd);

/* Wakes the sleeper, if there is one, with no race. */
void kn_sleep_word_wake(struct kn_sleep_word *word);

/* Has that rank's progress thread poll that endpoint. */
void kn_wake_progress_thread(int local_rank, int endpoint);

KN_NOINLINE void kn_control_block_interrupt(struct kn_control_block *block);

/* Wakes whoever sleeps on it with one of the `reasons` bits. */
KN_INLINE void kn_control_block_wake(struct kn_control_block *block, uint32_t reasons)
{
    atomic_signal_fence(memory_order_seq_cst);
    if (kn_unlikely(atomic_load_explicit(&block->sleep.state, memory_order_relaxed) & reasons))
        kn_control_block_interrupt(block);
}

/* Wakes the threads that sleep on its `store_count`. */
void kn_control_block_note_store(struct kn_control_block *block);

/* Around the sleep of a waiter that polls for its endpoint. */
void kn_count_sleeping_waiter(int change);

/* Counts a dead rank as asleep from now on. */
void kn_count_dead_rank(int local_rank);

/* For after a death: that rank may have cleared a sleep word, and not lived to wake the sleeper. */
void kn_wake_own_sleepers(void);

/* On an oversubscribed node: how many of its ranks have no such waiter. */
int kn_count_ranks_awake(void);

/* False if kn_shm_wake() would do nothing. Only a sleep writes the line that this reads. */
KN_INLINE bool kn_control_block_has_sleeper(const struct kn_control_block *block)
{
    atomic_signal_fence(memory_order_seq_cst);
    return atomic_load_explicit(&block->sleep.state, memory_order_relaxed) |
           atomic_load_explicit(&block->store_count, memory_order_relaxed) % 2;
}

/* Whether a thread waits on that endpoint and is awake, so that it would see a packet at once. */
KN_INLINE bool kn_control_block_is_polled(const struct kn_control_block *block)
{
    return atomic_load_explicit(&block->has_waiter, memory_order_relaxed) &&
           !kn_control_block_has_sleeper(block);
}

/* Call this after a store to a region for which that rank may be waiting, in KN_WAIT_UNTIL or with
 * a task, on its endpoint with the index of the one that is held. */
void kn_shm_wake(int local_rank);
