/* Learns from the kernel, through a userfaultfd, when the program's memory loses its pages. It
 * patches nothing, and sees raw system calls too. The process has one monitor, with one thread.
 * Any thread may call these functions. */
#pragma once

#include "base/error.h"

/* Whole pages, from `start` to before `end`. */
struct kn_pages {
    uintptr_t start, end;
};

/* Each call of the first needs one of the second, even if the monitor could not start. */
void kn_unmap_monitor_retain(void);
void kn_unmap_monitor_release(void);
bool kn_unmap_monitor_is_running(void);
/* Why it could not start or has failed; otherwise empty. */
struct kn_reason kn_unmap_monitor_problem(void);

enum kn_watch_state {
    KN_WATCHED,
    KN_NOT_WATCHED,
    /* Another thread is unmapping memory, and the kernel has yet to say which. */
    KN_WATCH_UNKNOWN,
};

/* Whether those pages lie in one area that is watched. It must be, or have been, of a kind that
 * owns its pages (vma.h). After any answer but KN_WATCH_UNKNOWN, kn_unmap_monitor_next() gives
 * every change that was made before the call. */
enum kn_watch_state kn_unmap_monitor_check(struct kn_pages pages);
/* The same, for no pages; false if it would be KN_WATCH_UNKNOWN. */
bool kn_unmap_monitor_settle(void);

/* Watches a whole area, until it is unmapped or the monitor stops. `sample` is a part of it that
 * no other thread will unmap meanwhile. */
bool kn_unmap_monitor_add(struct kn_pages area, struct kn_pages sample);

/* How far a reader has come. It starts as zeros. */
struct kn_unmap_cursor {
    uint64_t unmapped, added, resets;
};

enum kn_change {
    KN_CHANGE_NONE,
    /* They may have been replaced. */
    KN_CHANGE_UNMAPPED,
    /* They are watched anew, so what was known of them before cannot be trusted. */
    KN_CHANGE_ADDED,
};

/* The next change to watched pages. It may name more pages than have changed. */
enum kn_change kn_unmap_monitor_next(struct kn_unmap_cursor *cursor, struct kn_pages *pages);
