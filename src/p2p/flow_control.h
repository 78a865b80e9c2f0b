/* Flow control keeps an endpoint's unexpected messages within a limit. Past it, each sender that
 * adds to them is throttled: it sends an RTS in place of each eager message.
 *
 * A program may rely on more buffering than that. So a rank that waits or polls, and in a second
 * neither receives nor gains a message, doubles its limit and fetches the throttled messages. */
#pragma once

#include "base/map.h"
#include "p2p/packet.h"

/* An endpoint's unexpected messages. */
struct kn_flow {
    /* The memory that they take, and how many of them are a KN_PACKET_THROTTLED_RTS. */
    size_t held_bytes, throttled_rts;
    /* Where kn_flow_relax() has something to do. */
    size_t relax_below;

    /* unexpected.c: short ones that are kept for reuse, linked through `match`. */
    struct kn_link *spares;
    int spare_count;

    /* overflow.c: by a queue's address, a map of its overflows by source; and their entries. */
    struct kn_map overflows;
    size_t overflow_entries;

    /* What the limit has been raised by. */
    size_t extra_bytes;
    struct kn_peer **throttled;
    size_t throttled_count;
    int64_t next_look;
    size_t bytes_seen;
    /* Of the present batch. */
    unsigned fetches_started, fetches_ended;
};

KN_INLINE struct kn_flow *kn_flow_of(struct kn_endpoint *endpoint)
{
    return kn_endpoint_state(endpoint, KN_STATE_UNEXPECTED, sizeof(struct kn_flow));
}

KN_INLINE struct kn_flow *kn_held_flow(void)
{
    return kn_flow_of(kn_held_endpoint());
}

/* After a message from that peer was added. */
void kn_flow_check_sender(struct kn_peer *peer);

void kn_flow_relax(struct kn_flow *flow);

/* For a rank that has found nothing to do. */
void kn_flow_look(struct kn_endpoint *endpoint, int64_t now);

/* Whether senders wait because it is at its limit. */
bool kn_flow_blocks_senders(const struct kn_flow *flow);

/* Whether a throttled message may be fetched. */
bool kn_flow_has_room(const struct kn_flow *flow);

/* After a fetched message has arrived. */
void kn_flow_end_fetch(struct kn_endpoint *endpoint);

kn_packet_handler kn_throttle_arrived;
