/* What libcounter.so, when preloaded, counts in all threads of a process. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum count {
    REGISTRATIONS,
    /* Those that overlap the watched buffer. */
    WATCHED_REGISTRATIONS,
    ALLOCATIONS,
    /* System calls on a verbs device or its event channels, but for doorbells. */
    DRIVER_CALLS,
    /* Soft-RoCE is told of posted work by a system call. A NIC is told from user space. */
    DOORBELLS,
    /* Bytes that memcpy and its kin moved, in runs of the two watched values. */
    OUTGOING_BYTES_COPIED,
    INCOMING_BYTES_COPIED,
    COUNTS
};

enum { MARK_BYTES = 8 };

/* The symbol "counter". */
struct counter {
    void (*read)(uint64_t counts[COUNTS]);
    void (*watch)(const void *buffer, size_t bytes, int outgoing_byte, int incoming_byte);
    /* Copies that the compiler inlined call nothing, but leave the bytes behind. So a payload can
     * bear a mark, and places() says at how many addresses that has been since trace(): those
     * that a call copied it from or to, and those off the stack that still hold it. */
    void (*trace)(const unsigned char mark[MARK_BYTES]);
    int (*places)(void);
    /* What a library does by the clock, such as going to sleep or looking for new connections,
     * would happen for each emulated message. A slow clock makes it as rare as on a NIC. */
    void (*slow_clock)(bool is_slow);
};
