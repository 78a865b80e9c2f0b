/* Once a rank has failed, the counts of packets sent and received no longer tell whether one is on
 * its way. So each endpoint sends a marker to each of its live peers, as in Chandy and Lamport's
 * snapshots. Packets keep their order, so whatever was sent before a marker comes before it.
 *
 * Markers are sent in rounds. A later round has a higher number, and none has 0. */
#pragma once

#include "p2p/packet.h"

struct kn_marker_counts {
    uint64_t sent, received;
};

/* With all locks. The first begins the round, if it is new, and gives its counts; a marker that has
 * yet to leave counts as sent. The second is over all rounds, and counts only real packets. */
struct kn_marker_counts kn_markers_of_round(uint64_t round);
struct kn_marker_counts kn_markers_in_all(void);

kn_packet_handler kn_marker_arrived;
