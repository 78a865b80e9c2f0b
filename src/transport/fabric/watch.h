/* Having the unmap monitor watch a buffer. It watches the buffer's whole areas (vma.h): to watch a
 * part of one would split it, and the program's mremap of the whole would then fail. */
#pragma once

#include "transport/fabric/unmap_monitor.h"

enum { KN_MOST_WATCHED_AREAS = 16 };

struct kn_watch {
    /* The buffer's pages, cut where an area ends: part i lies between bounds i and i + 1. */
    int parts;
    uintptr_t bounds[KN_MOST_WATCHED_AREAS + 1];
    /* The areas together; or, after a refusal, pages that would be refused too. */
    struct kn_pages extent;
};

/* Says whether the pages are writable, and of a kind whose every change is reported. */
bool kn_watch_plan(struct kn_watch *watch, struct kn_pages pages);
/* Follows the plan. */
bool kn_watch_start(struct kn_watch *watch);
/* As kn_unmap_monitor_check(), for some of the buffer's pages. */
enum kn_watch_state kn_watch_check(const struct kn_watch *watch, struct kn_pages pages);
