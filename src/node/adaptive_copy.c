#include "node/adaptive_copy.h"

#include <stdatomic.h>

#include "base/caches.h"
#include "base/clock.h"

/* One fill in so many is timed, and one in so many tries the other way. */
enum { TIMING_PERIOD = 16, TRIAL_PERIOD = 4 * TIMING_PERIOD };

/* Going past the caches also costs the readers time, which the writer does not see. */
enum { HANDICAP = 2 };

static void copy(bool past_caches, char *to, const char *from, size_t bytes)
{
    if (past_caches)
        kn_copy_past_caches(to, from, bytes);
    else
        memcpy(to, from, bytes);
}

void kn_filler_copy(struct kn_filler *filler, char *to, const char *from, size_t bytes)
{
    const unsigned number = filler->fills++;
    bool past_caches = filler->costs[1] > 0 && filler->costs[0] > HANDICAP * filler->costs[1];
    if (number % TIMING_PERIOD) {
        copy(past_caches, to, from, bytes);
        return;
    }
    past_caches ^= number % TRIAL_PERIOD == TIMING_PERIOD;
    const int64_t start = kn_now();
    copy(past_caches, to, from, bytes);
    /* Or the last stores would still be under way. */
    atomic_thread_fence(memory_order_seq_cst);
    filler->costs[past_caches] = (float)(kn_now() - start) / (float)bytes;
}
