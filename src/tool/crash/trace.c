#include "tool/crash/trace.h"

#include <string.h>

#include "debug/python.h"
#include "debug/stack.h"

enum { MOST_WALKED = 1 << 20, MOST_REPEATS = 3 };

/* A recursion's further frames are not even counted, so ranks agree that differ only in depth. */
static bool has_enough_of(const struct kn_trace *trace, const void *address)
{
    int times = 0;
    for (int i = 0; i < trace->depth; i++)
        times += trace->frames[i].address == address;
    return times == MOST_REPEATS;
}

static bool take_frame(void *address, void *argument)
{
    struct kn_trace *trace = argument;
    if (trace->after) {
        if (address == trace->after)
            trace->after = NULL;
    } else if (has_enough_of(trace, address)) {
        trace->frames[trace->depth - 1].precedes_repeats = true;
    } else if (trace->depth < KN_TRACE_FRAMES) {
        trace->frames[trace->depth++].address = address;
    } else {
        trace->is_cut = true;
    }
    trace->is_cut |= ++trace->walked == MOST_WALKED;
    return !trace->is_cut;
}

void kn_trace_capture(struct kn_trace *trace)
{
    kn_stack_walk(take_frame, trace);
}

static bool add(struct kn_trace *trace, const char *site)
{
    if (trace->count == KN_TRACE_FRAMES) {
        trace->is_cut = true;
        return false;
    }
    memcpy(trace->sites[trace->count++], site, strlen(site) + 1);
    return true;
}

static bool add_script_frame(const struct kn_python_frame *frame, void *trace)
{
    char site[KN_SITE_BYTES];
    kn_site_write_script(frame->file, frame->line, frame->function, site);
    return add(trace, site);
}

/* The C library calls main(), or a thread's function. */
static void drop_start(struct kn_trace *trace)
{
    int count = trace->count;
    while (count && kn_site_is_in_libc(trace->sites[count - 1]))
        count--;
    if (count)
        trace->count = count;
}

void kn_trace_find_sites(struct kn_trace *trace, bool from_caller)
{
    bool has_script = false;
    for (int i = 0; i < trace->depth && !kn_frame_is_entry(trace->frames[i].address); i++) {
        const uintptr_t code = (uintptr_t)trace->frames[i].address - 1;
        if (!has_script && kn_python_runs_frames(code)) {
            const int before = trace->count;
            kn_python_walk(pthread_self(), add_script_frame, trace);
            has_script = trace->count > before;
        }
        if (has_script && kn_python_is_interpreter(code))
            continue;
        char site[KN_SITE_BYTES];
        kn_site_write(trace->frames[i].address, site);
        if (from_caller && !trace->count && strncmp(basename(site), "libmpi", 6) == 0)
            continue;
        add(trace, site);
        if (trace->frames[i].precedes_repeats)
            add(trace, KN_TRACE_REPEATS);
    }
    if (trace->is_cut)
        strcpy(trace->sites[trace->count++], KN_TRACE_GOES_ON);
    else
        drop_start(trace);
}
