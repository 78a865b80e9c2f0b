/* The matching engine's packet handlers. */
#pragma once

#include "p2p/packet.h"

kn_packet_handler kn_eager_arrived, kn_rts_arrived, kn_cancel_arrived;
kn_long_packet_handler kn_eager_arriving;
