/* Shared by the parts of libcounter.so. */
#pragma once

#include "../interpose.h"
#include "counter.h"

void tally(enum count count, uint64_t amount);
void tally_registration(uintptr_t start, size_t bytes);

void watch_bytes(int outgoing_byte, int incoming_byte);
void trace_mark(const unsigned char mark[MARK_BYTES]);
int count_places(void);
void slow_clock(bool is_slow);
