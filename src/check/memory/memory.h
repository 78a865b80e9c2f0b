/* What the allocator and debug information know of the memory that a call is given. Where they
 * cannot tell, nothing is reported. All of this is thread-safe, and takes no lock of an endpoint.
 */
#pragma once

#include <pthread.h>

#include "check/finding.h"
#include "check/memory/heap.h"
#include "datatype/type.h"

/* Before the first check, while no other thread is in MPI. */
void kn_check_memory_start(void);

/* Checks a call's argument `name`, which lies in host memory. The job ends if it does not fit its
 * variable or block, or has been freed. Types that differ from the declared ones are a finding. */
void kn_check_memory(struct kn_side side, const char *name, const void *address, MPI_Count count,
                     const struct kn_type *type);

/* Notices the end of memory that MPI goes on using after a call. A zeroed one watches nothing. */
struct kn_memory_watch {
    enum { KN_WATCHES_NOTHING, KN_WATCHES_BLOCK, KN_WATCHES_FRAME } kind;
    union {
        struct kn_heap_block block;
        struct kn_watched_frame {
            pthread_t thread;
            uintptr_t address, cfa, top;
            void *pc, *return_address;
        } frame;
    };
};

/* In the call that gives MPI the memory. A block that is freed meanwhile is not reused until the
 * watch ends. */
void kn_memory_watch_begin(struct kn_memory_watch *watch, const void *address);
void kn_memory_watch_end(struct kn_memory_watch *watch);

/* Says how, as in "was freed at grid.c:23" or "lay in the stack frame of setup, which returned".
 * Only the thread that began the watch can tell the latter, and it unwinds its stack for that. */
enum { KN_HOW_BYTES = KN_PLACE_BYTES + 64 };
bool kn_memory_is_gone(struct kn_memory_watch *watch, char how[KN_HOW_BYTES]);
