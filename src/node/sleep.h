/* Sleeping until another rank of the node, another thread or a descriptor has news.
 *
 * A waker stores its news and then reads the mailbox with no fence between, which keeps sends
 * cheap. So it may miss an announcement made in the moment before its store is visible. The sleeper
 * covers that: it looks for news for a while after it announces, and never sleeps without a limit.
 */
#pragma once

#include <poll.h>

#include "node/node.h"

/* `state` is KN_ASLEEP with any of the other bits. */
void kn_sleep_announce(uint32_t state);
/* `fds` has room for one more. Returns at once if a waker came since the announcement. */
void kn_sleep(uint32_t state, struct pollfd *fds, int count, int64_t timeout);
void kn_sleep_end(void);

/* How many of the node's ranks have not announced a sleep. */
int kn_shm_count_awake(void);

KN_NOINLINE void kn_sleep_interrupt(struct kn_control_block *mailbox);

/* Wakes the owner's progress thread. */
void kn_control_block_nudge(struct kn_control_block *mailbox);

/* Wakes the owner if it sleeps with one of the `reasons` bits. */
KN_INLINE void kn_control_block_wake(struct kn_control_block *mailbox, uint32_t reasons)
{
    atomic_signal_fence(memory_order_seq_cst);
    if (kn_unlikely(atomic_load_explicit(&mailbox->sleep, memory_order_relaxed) & reasons))
        kn_sleep_interrupt(mailbox);
}
