#include "p2p/long_waits.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "debug/python.h"
#include "debug/site.h"
#include "debug/stack.h"
#include "debug/unwind.h"
#include "p2p/sleepers.h"

struct kn_list kn_long_waits;
atomic_int kn_long_wait_count;
const struct kn_monitor *kn_monitor;
int64_t kn_longest_sleep = KN_SECOND;
_Thread_local const struct kn_hold *kn_present_hold;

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
                                  .hold = kn_present_hold,
                                  .since = waiter->idle_since};
    count(wait, 1);
    return wait;
}

/* A wait on endpoint 0 calls the monitor among its idle duties. */
static bool owes_look(struct kn_long_wait *wait)
{
    if (kn_longest_sleep == KN_SECOND || wait->waiter->endpoint == kn_endpoints)
        return false;
    const int64_t now = kn_now();
    if (now - wait->last_look < kn_longest_sleep)
        return false;
    wait->last_look = now;
    return true;
}

void kn_long_wait_ask_for_site(struct kn_long_wait *wait)
{
    wait->wants_site = !wait->site;
    if (wait->wants_site)
        kn_waiter_wake(wait->waiter);
}

static void note_site(struct kn_long_wait *wait)
{
    wait->wants_site = false;
    kn_python_find();
    wait->site = kn_site_here(NULL);
    wait->stack = KN_NEW(struct kn_stack);
    wait->stack->depth = kn_stack_capture(wait->stack->frames, KN_MOST_FRAMES);
    wait->stack->is_whole = wait->stack->depth < KN_MOST_FRAMES;
    wait->thread = pthread_self();
    wait->tid = (pid_t)syscall(SYS_gettid);
}

bool kn_long_wait_step(struct kn_long_wait *wait)
{
    wait->is_unmet = true;
    if (wait->wants_site) {
        note_site(wait);
    } else if (!owes_look(wait)) {
        return false;
    }
    KN_HOLD(kn_endpoints);
    kn_monitor->look();
    return true;
}

void kn_long_wait_end(struct kn_long_wait *wait)
{
    count(wait, -1);
    free(wait->stack);
    free(wait);
    if (kn_monitor)
        kn_monitor->wait_ended();
}
