#include "check/hold.h"

#include "base/clock.h"
#include "check/packets.h"
#include "check/site_counts.h"
#include "p2p/failure.h"
#include "p2p/long_waits.h"
#include "wireup/failed.h"

#define LONGEST_HOLD (10 * KN_SECOND)

/* A site that has been held to the end this often is held no more, or the job would crawl. */
enum { MOST_TIMEOUTS = 3 };

/* How often this rank has been let go on. */
static atomic_uint releases;

static struct kn_site_counts timeouts = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static bool is_in_vain(const struct kn_comm_base *comm, const struct kn_envelope *to)
{
    return to ? kn_envelope_has_fault(to) || kn_failed_peer_of(to) : kn_check_is_broken(comm);
}

bool kn_check_hold(const bool *is_over, struct kn_side side, const struct kn_comm_base *comm,
                   const struct kn_envelope *to)
{
    if (*is_over || !kn_checks(KN_FINDING_BUFFERING) ||
        kn_site_count(&timeouts, side.site, 0) >= MOST_TIMEOUTS)
        return false;
    const unsigned former = releases;
    const int64_t deadline = kn_now() + LONGEST_HOLD;
    struct kn_hold hold = {.call = side.call, .site = side.site};
    if (to)
        hold.envelope = *to;
    KN_HELD_BY_CHECKER(&hold, KN_WAIT_UNTIL(*is_over || releases != former ||
                                            is_in_vain(comm, to) || kn_now() > deadline));
    if (is_in_vain(comm, to))
        return false;
    const bool is_released = !*is_over && releases != former;
    if (!*is_over)
        kn_site_count(&timeouts, side.site, is_released ? MOST_TIMEOUTS : 1);
    return is_released;
}

void kn_check_confirm_release(void)
{
    kn_check_tell(kn_first_survivor(), KN_TOPIC_CONFIRMATION, KN_NO_SIDE, "", 0);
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
