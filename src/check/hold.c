#include "check/hold.h"

#include "base/clock.h"
#include "base/map.h"
#include "check/mutex.h"
#include "check/packets.h"
#include "p2p/long_waits.h"

#define LONGEST_HOLD (10 * KN_SECOND)

/* A site that has been held to the end this often is held no more, or the job would crawl. */
enum { MOST_TIMEOUTS = 3 };

/* How often this rank has been let go on. */
static atomic_uint releases;

static uintptr_t count_timeouts(const char *site, uintptr_t more)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static struct kn_map by_site;
    KN_HOLD_MUTEX(&mutex);
    const uintptr_t count = (uintptr_t)kn_map_get(&by_site, (uintptr_t)site) + more;
    if (more)
        kn_map_put(&by_site, (uintptr_t)site, (void *)count);
    return count;
}

void kn_check_hold(const bool *is_over, struct kn_side side, const struct kn_envelope *to)
{
    if (*is_over || !kn_checks(KN_FINDING_BUFFERING) ||
        count_timeouts(side.site, 0) >= MOST_TIMEOUTS)
        return;
    const unsigned former = releases;
    const int64_t deadline = kn_now() + LONGEST_HOLD;
    struct kn_hold hold = {.call = side.call, .site = side.site};
    if (to)
        hold.envelope = *to;
    KN_HELD_BY_CHECKER(&hold, KN_WAIT_UNTIL(*is_over || releases != former || kn_now() > deadline));
    if (!*is_over)
        count_timeouts(side.site, releases != former ? MOST_TIMEOUTS : 1);
}

void kn_check_end_holds(int rank)
{
    kn_check_tell(rank, KN_TOPIC_HOLD, KN_NO_SIDE, "", 0);
}

static void release(struct kn_side from, const void *body, size_t bytes)
{
    releases++;
    kn_wake_threads();
}

KN_AT_LOAD void listen_for_releases(void)
{
    kn_check_listen(KN_TOPIC_HOLD, release);
}
