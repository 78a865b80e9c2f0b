/* Watching a rank over the fabric that reaches it, where TCP cannot. */
#pragma once

#include "transport/transport.h"

/* Pings the peer every second, so that the library has something to fail on if it has died. A
 * stopped process does not answer either, so silence ends the job only if there is other evidence:
 * then `suspicion` says what, from the peer's name on, and `seconds` is how long the first answer
 * may take. With 0 there is no limit. */
void kn_fabric_heartbeat_start(struct kn_peer *peer, int64_t seconds, const char *suspicion);
