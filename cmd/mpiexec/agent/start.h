#pragma once

#include "agent/state.h"

/* Follows KN_ORDER_START: starts this host's ranks of a world, if it has any, and reports how that
 * went. */
void kn_local_world_start(struct kn_agent *agent, const struct kn_control_message *order);
