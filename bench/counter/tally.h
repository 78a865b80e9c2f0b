/* Shared by the parts of libcounter.so. */
#pragma once

#include <dlfcn.h>

#include "counter.h"

#define EXPORTED __attribute__((visibility("default")))

/* Calls the function that this one hides. */
#define REAL(name, ...)                                                                            \
    ({                                                                                             \
        static __typeof__(&(name)) _Atomic real;                                                   \
        if (!real)                                                                                 \
            real = (__typeof__(&(name)))dlsym(RTLD_NEXT, #name);                                   \
        real(__VA_ARGS__);                                                                         \
    })

void tally(enum count count, uint64_t amount);
void tally_registration(uintptr_t start, size_t bytes);

void watch_bytes(int outgoing_byte, int incoming_byte);
void trace_mark(const unsigned char mark[MARK_BYTES]);
int count_places(void);
void slow_clock(bool is_slow);
