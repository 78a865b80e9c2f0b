/* What a program can see and set of the stand-in in atomics.c. */
#pragma once

#include <stdatomic.h>

struct standin_atomics {
    /* How many this process has started, and how many of them are being kept back. */
    atomic_int started, kept;
    /* How many puts it has started. */
    atomic_int puts;
    /* While this is set, all are kept back. */
    atomic_bool is_paused;
};
