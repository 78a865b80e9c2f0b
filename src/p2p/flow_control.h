/* Flow control keeps unexpected messages within a limit. Past it, each sender that adds to them is
 * throttled: it holds its short messages back, and only offers them.
 *
 * A program may rely on more buffering than that. So a rank that waits or polls, and in a second
 * neither receives nor gains a message, doubles its limit and fetches what was held back. */
#pragma once

#include "transport/transport.h"

extern struct kn_flow {
    /* The memory that unexpected messages take, and how many of them are held back. */
    size_t held_bytes, held_back;
    /* Where kn_flow_relax() has something to do. */
    size_t relax_below;
} kn_flow;

/* After a message from that peer was added. */
void kn_flow_check_sender(struct kn_peer *peer);

void kn_flow_relax(void);

/* For a rank that has found nothing to do. */
void kn_flow_look(int64_t now);

/* Whether senders wait because this rank is at its limit. */
bool kn_flow_blocks_senders(void);

/* Whether a message that is held back may be fetched. */
bool kn_flow_has_room(void);
