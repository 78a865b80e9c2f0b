/* The stack of the thread that reports. Nothing here allocates, or takes a lock of Koine's. */
#pragma once

#include "debug/site.h"

enum { KN_TRACE_FRAMES = 64 };

/* Lines of a trace that are no site. */
#define KN_TRACE_REPEATS "... more of the frames above"
#define KN_TRACE_GOES_ON "..."

/* Zeroed, it is empty. A step that is given up leaves what it has found. */
struct kn_trace {
    void *after; /* if not NULL, the frames up to this return address are left out */
    volatile int depth;
    struct {
        void *address;
        bool precedes_repeats;
    } frames[KN_TRACE_FRAMES];
    size_t walked;
    bool is_cut;

    int count;
    char sites[KN_TRACE_FRAMES + 1][KN_SITE_BYTES];
};

/* Fills in the frames, and needs little stack. */
void kn_trace_capture(struct kn_trace *trace);

/* Fills in the sites, with a Python script's in place of its interpreter's. It leaves out how the
 * thread was started, and with `from_caller` the frames within MPI. */
void kn_trace_find_sites(struct kn_trace *trace, bool from_caller);
