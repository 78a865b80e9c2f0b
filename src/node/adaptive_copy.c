#include "node/adaptive_copy.h"

#include <stdatomic.h>

#include "base/caches.h"
#include "base/clock.h"

/* One copy in so many is timed, and one in so many tries the other way. */
enum { TIMING_PERIOD = 16, TRIAL_PERIOD = 4 * TIMING_PERIOD };

/* Non-temporal stores also cost the readers time, which the writer does not see. */
enum { NON_TEMPORAL_PENALTY = 2 };

static void copy(bool non_temporal, char *to, const char *from, size_t bytes)
{
    if (non_temporal)
        kn_copy_non_temporal(to, from, bytes);
    else
        memcpy(to, from, bytes);
}

void kn_adaptive_copy(struct kn_copy_costs *copy_costs, char *to, const char *from, size_t bytes)
{
    const unsigned number = copy_costs->copies++;
    bool non_temporal = copy_costs->costs[1] > 0 &&
                        copy_costs->costs[0] > NON_TEMPORAL_PENALTY * copy_costs->costs[1];
    if (number % TIMING_PERIOD) {
        copy(non_temporal, to, from, bytes);
        return;
    }
    non_temporal ^= number % TRIAL_PERIOD == TIMING_PERIOD;
    const int64_t start = kn_now();
    copy(non_temporal, to, from, bytes);
    /* The timing must include the stores that are still in flight. */
    atomic_thread_fence(memory_order_seq_cst);
    copy_costs->costs[non_temporal] = (float)(kn_now() - start) / (float)bytes;
}
