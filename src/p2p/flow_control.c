#include "p2p/flow_control.h"

#include <sys/resource.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/clock.h"
#include "base/events.h"
#include "base/memory.h"
#include "p2p/context.h"
#include "p2p/counters.h"
#include "p2p/overflow.h"
#include "transport/peer.h"

enum { USUAL_LIMIT = 64 << 20 };

/* The raised limits of a node's ranks take at most this fraction of its memory, and one rank's at
 * most this fraction of its address space. */
enum { MEMORY_FRACTION = 4 };

struct kn_flow kn_flow;

static size_t limit = USUAL_LIMIT;
static struct kn_peer **throttled;
static size_t throttled_count;

static void set_throttled(struct kn_peer *peer, bool throttle)
{
    peer->throttled_by_us = throttle;
    struct kn_header header = kn_header_of(throttle ? KN_PACKET_THROTTLE : KN_PACKET_RESUME, 0, 0);
    kn_peer_send_copy(peer, &header, NULL);
}

void kn_flow_check_sender(struct kn_peer *peer)
{
    if (kn_flow.held_bytes <= limit || peer->throttled_by_us)
        return;
    throttled = kn_reallocate(throttled, throttled_count + 1, sizeof *throttled);
    throttled[throttled_count++] = peer;
    kn_flow.relax_below = limit / 2;
    set_throttled(peer, true);
    KN_EVENT(KN_EVENT_THROTTLE, peer->proc, (int64_t)kn_flow.held_bytes);
}

void kn_flow_relax(void)
{
    if (kn_flow.held_bytes < USUAL_LIMIT / 2) {
        atomic_fetch_sub(&kn_node->extra_unexpected_bytes, limit - USUAL_LIMIT);
        limit = USUAL_LIMIT;
    }
    kn_flow.relax_below = limit > USUAL_LIMIT ? USUAL_LIMIT / 2 : 0;
    while (throttled_count)
        set_throttled(throttled[--throttled_count], false);
}

static size_t spare_of(size_t total, size_t used)
{
    return total / MEMORY_FRACTION - KN_MIN(total / MEMORY_FRACTION, used);
}

static void raise_limit(void)
{
    const double physical = (double)sysconf(_SC_PHYS_PAGES) * getpagesize();
    const double allowed = kn_memory_limit();
    struct rlimit space;
    getrlimit(RLIMIT_AS, &space);
    uint64_t extra = atomic_load(&kn_node->extra_unexpected_bytes);
    size_t step;
    do
        step = KN_MIN(KN_MIN(limit, spare_of(space.rlim_cur, limit)),
                      spare_of((size_t)KN_MIN(physical, allowed), extra));
    while (!atomic_compare_exchange_weak(&kn_node->extra_unexpected_bytes, &extra, extra + step));
    limit += step;
    kn_flow.relax_below = KN_MAX(kn_flow.relax_below, USUAL_LIMIT / 2);
}

bool kn_flow_has_room(void)
{
    return kn_flow.held_bytes < limit;
}

static void fetch_from(struct kn_queues *queues, void *unused)
{
    KN_LIST_FOR_EACH (link, &queues->unexpected.entries) {
        struct kn_unexpected *message = KN_CONTAINER(link, struct kn_unexpected, match.link);
        if (message->is_held_back && kn_flow_has_room())
            kn_unexpected_fetch(message);
        if (message->overflow)
            kn_overflow_fetch(message->overflow);
    }
}

bool kn_flow_blocks_senders(void)
{
    return kn_flow.held_back && kn_flow.held_bytes > limit / 2;
}

void kn_flow_look(int64_t now)
{
    static int64_t next_look;
    static size_t bytes_seen;
    if (!kn_flow.held_back || now < next_look)
        return;
    const bool is_full = kn_flow_blocks_senders(), is_still = kn_flow.held_bytes == bytes_seen;
    if (is_full && is_still)
        raise_limit();
    if ((!is_full || is_still) && kn_flow_has_room())
        kn_queues_visit(fetch_from, NULL);
    if (!kn_flow.held_back)
        kn_flow_relax();
    next_look = kn_flow.held_back ? now + KN_SECOND : 0;
    bytes_seen = kn_flow.held_bytes;
}

size_t kn_count_unexpected_bytes(void)
{
    return kn_flow.held_bytes;
}
