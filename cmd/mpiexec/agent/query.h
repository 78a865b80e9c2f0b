#pragma once

#include "agent/state.h"

/* Reports what `koine why` says of this host's ranks, or an empty answer if it says nothing. */
void kn_query_start(struct kn_agent *agent, uint32_t id);
