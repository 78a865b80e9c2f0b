/* The matching engine's packet handlers. */
#pragma once

#include "p2p/packet.h"

kn_packet_handler kn_eager_arrived, kn_synchronous_arrived, kn_rts_arrived, kn_invited_rts_arrived,
    kn_cancel_arrived;
kn_long_packet_handler kn_eager_arriving;

/* For p2p/failure.c. The second leaves alone a destination that is not an eager message's. */
void kn_fail_posted_receive(struct kn_request *receive, int error);
void kn_eager_fail(struct kn_peer *peer, struct kn_destination *unfinished);
