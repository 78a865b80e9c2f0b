#pragma once

#include "agent/agent.h"

/* Starts this host's ranks of a world, if it has any, and reports how that went. */
void kn_local_world_start(struct kn_local_world *local);
