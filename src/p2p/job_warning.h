/* A warning that many ranks may have cause for, and that the first survivor prints once. It
 * defines kn_warn_once_for_job(). */
#pragma once

#include "p2p/packet.h"

kn_packet_handler kn_warning_arrived;
kn_long_packet_handler kn_warning_arriving;
