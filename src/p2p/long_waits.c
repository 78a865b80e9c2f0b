#include "p2p/long_waits.h"

#include <execinfo.h>

#include "base/memory.h"

struct kn_list kn_long_waits;
atomic_int kn_long_wait_count;
const struct kn_monitor *kn_monitor;

/* Among the threads that change the list, each of which holds some endpoint's lock. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void count(struct kn_long_wait *wait, int change)
{
    pthread_mutex_lock(&mutex);
    (change > 0 ? kn_list_append : kn_list_remove)(&kn_long_waits, &wait->link);
    pthread_mutex_unlock(&mutex);
    kn_long_wait_count += change;
    wait->waiter->endpoint->activity.other++;
}

struct kn_long_wait *kn_long_wait_begin(struct kn_waiter *waiter)
{
    struct kn_long_wait *wait = KN_NEW(struct kn_long_wait);
    *wait = (struct kn_long_wait){.waiter = waiter,
                                  .call = kn_call,
                                  .subject = kn_thread.subject,
                                  .since = waiter->idle_since};
    count(wait, 1);
    return wait;
}

bool kn_long_wait_step(struct kn_long_wait *wait)
{
    wait->is_unmet = true;
    if (!wait->wants_stack)
        return false;
    wait->wants_stack = false;
    wait->depth = backtrace(wait->frames, KN_WAIT_FRAMES);
    KN_HOLD(kn_endpoints);
    kn_monitor->look();
    return true;
}

void kn_long_wait_end(struct kn_long_wait *wait)
{
    count(wait, -1);
    free(wait);
    if (kn_monitor)
        kn_monitor->wait_ended();
}
