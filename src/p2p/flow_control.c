#include "p2p/flow_control.h"

#include <sys/resource.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/clock.h"
#include "base/events.h"
#include "base/memory.h"
#include "p2p/context.h"
#include "p2p/overflow.h"
#include "transport/peer.h"

enum { USUAL_LIMIT = 64 << 20 };

/* The raised limits of a node's ranks take at most this fraction of its memory, and one rank's at
 * most this fraction of its address space. */
enum { MEMORY_FRACTION = 4 };

/* A fetch takes some 500 bytes that the limit does not count, so they go in batches. */
enum { MOST_FETCHES = 1 << 15 };

static size_t limit_of(const struct kn_flow *flow)
{
    return USUAL_LIMIT + flow->extra_bytes;
}

void kn_throttle_arrived(struct kn_peer *peer, const struct kn_header *header, const void *payload)
{
    peer->throttles_us = kn_header_kind(header) == KN_PACKET_THROTTLE;
    peer->eager_room = 0;
}

static void set_throttled(struct kn_peer *peer, bool throttle)
{
    peer->throttled_by_us = throttle;
    struct kn_header header = kn_header_of(throttle ? KN_PACKET_THROTTLE : KN_PACKET_RESUME, 0, 0);
    kn_peer_send_copy(peer, &header, NULL);
}

void kn_flow_check_sender(struct kn_peer *peer)
{
    struct kn_flow *flow = kn_flow_of(peer->endpoint);
    if (flow->held_bytes <= limit_of(flow) || peer->throttled_by_us)
        return;
    flow->throttled =
        kn_reallocate(flow->throttled, flow->throttled_count + 1, sizeof *flow->throttled);
    flow->throttled[flow->throttled_count++] = peer;
    flow->relax_below = limit_of(flow) / 2;
    set_throttled(peer, true);
    KN_EVENT(KN_EVENT_THROTTLE, peer->proc, (int64_t)flow->held_bytes);
}

void kn_flow_relax(struct kn_flow *flow)
{
    if (flow->held_bytes < USUAL_LIMIT / 2) {
        atomic_fetch_sub(&kn_node->extra_unexpected_bytes, flow->extra_bytes);
        flow->extra_bytes = 0;
    }
    flow->relax_below = flow->extra_bytes ? USUAL_LIMIT / 2 : 0;
    while (flow->throttled_count)
        set_throttled(flow->throttled[--flow->throttled_count], false);
}

static size_t spare_of(size_t total, size_t used)
{
    return total / MEMORY_FRACTION - KN_MIN(total / MEMORY_FRACTION, used);
}

static void raise_limit(struct kn_flow *flow)
{
    const size_t limit = limit_of(flow);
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
    flow->extra_bytes += step;
    flow->relax_below = KN_MAX(flow->relax_below, USUAL_LIMIT / 2);
}

bool kn_flow_has_room(const struct kn_flow *flow)
{
    return flow->held_bytes < limit_of(flow) && flow->fetches_started < MOST_FETCHES;
}

static void fetch_from(struct kn_queues *queues, void *flow)
{
    KN_LIST_FOR_EACH (link, &queues->unexpected.entries) {
        struct kn_unexpected *message = KN_CONTAINER(link, struct kn_unexpected, match.link);
        if (message->is_throttled && kn_flow_has_room(flow))
            kn_unexpected_fetch(message);
        if (message->overflow)
            kn_overflow_fetch(message->overflow);
    }
}

void kn_flow_end_fetch(struct kn_endpoint *endpoint)
{
    struct kn_flow *flow = kn_flow_of(endpoint);
    if (++flow->fetches_ended < flow->fetches_started)
        return;
    const bool was_cut_short = flow->fetches_started == MOST_FETCHES;
    flow->fetches_started = flow->fetches_ended = 0;
    if (was_cut_short)
        kn_queues_visit(endpoint, fetch_from, flow);
}

bool kn_flow_blocks_senders(const struct kn_flow *flow)
{
    return flow->throttled_rts && flow->held_bytes > limit_of(flow) / 2;
}

void kn_flow_look(struct kn_endpoint *endpoint, int64_t now)
{
    struct kn_flow *flow = kn_flow_of(endpoint);
    if (!flow->throttled_rts || now < flow->next_look)
        return;
    const bool is_full = kn_flow_blocks_senders(flow),
               is_still = flow->held_bytes == flow->bytes_seen;
    if (is_full && is_still)
        raise_limit(flow);
    if ((!is_full || is_still) && kn_flow_has_room(flow))
        kn_queues_visit(endpoint, fetch_from, flow);
    if (!flow->throttled_rts)
        kn_flow_relax(flow);
    flow->next_look = flow->throttled_rts ? now + KN_SECOND : 0;
    flow->bytes_seen = flow->held_bytes;
}
