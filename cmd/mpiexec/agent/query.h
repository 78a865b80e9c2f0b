#pragma once

#include <stdint.h>

/* Reports what `koine why` says of this host's ranks, or an empty answer if it says nothing. */
void kn_query_start(uint32_t id);
