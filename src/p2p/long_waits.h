/* What this process waits for, as the report on a stuck job reads it. Only a wait that is long
 * enough to sleep is recorded, so the others cost nothing. */
#pragma once

#include "p2p/waiter.h"

enum { KN_WAIT_FRAMES = 24 };

struct kn_long_wait {
    struct kn_link link;
    struct kn_waiter *waiter;
    /* See struct kn_thread. */
    const char *call;
    int subject;
    int64_t since;
    /* Set each time that the condition is found false. */
    bool is_unmet;
    /* The waiting thread takes its stack when it finds this set. */
    bool wants_stack;
    int depth;
    void *frames[KN_WAIT_FRAMES];
};

/* Only within KN_WITH_ALL_LOCKS may the list be read. The count needs no lock. */
extern struct kn_list kn_long_waits;
extern atomic_int kn_long_wait_count;

struct kn_long_wait *kn_long_wait_begin(struct kn_waiter *waiter);
/* By the waiting thread, between polls. Says whether it gave up the lock. */
bool kn_long_wait_step(struct kn_long_wait *wait);
void kn_long_wait_end(struct kn_long_wait *wait);

/* What watches for a stuck job. The layer above sets this before the progress thread starts. */
extern const struct kn_monitor {
    /* With the lock of the wait's endpoint. */
    void (*wait_ended)(void);
    /* With endpoint 0's, about once a second or more often. */
    void (*look)(void);
    /* Whether look() has work. Called with no lock. */
    bool (*is_due)(void);
} * kn_monitor;
