/* What this process waits for, as the report on a stuck job reads it. Only a wait that is long
 * enough to sleep is recorded, so the others cost nothing. */
#pragma once

#include "p2p/request.h"
#include "p2p/waiter.h"

/* A wait that only the checker imposes, and without which the call would have returned. */
struct kn_hold {
    /* Of a standard send that waits for its receive. A collective leaves `comm` NULL. */
    struct kn_envelope envelope;
    /* The call that started the operation, if that is not the one that waits; or NULL. */
    const char *call, *site;
};

extern _Thread_local const struct kn_hold *kn_present_hold;

/* Runs a statement whose waits are such. */
#define KN_HELD_BY_CHECKER(hold, statement)                                                        \
    do {                                                                                           \
        const struct kn_hold *kn_outer_hold_ = kn_present_hold;                                    \
        kn_present_hold = (hold);                                                                  \
        statement;                                                                                 \
        kn_present_hold = kn_outer_hold_;                                                          \
    } while (0)

struct kn_long_wait {
    struct kn_link link;
    struct kn_waiter *waiter;
    /* See struct kn_thread. */
    const char *call;
    int subject;
    const struct kn_hold *hold;
    int64_t since, last_look;
    /* Set each time that the condition is found false. */
    bool is_unmet;
    /* The waiting thread fills in the rest when it finds this set. */
    bool wants_site;
    const char *site;
    struct kn_stack *stack;
    pthread_t thread;
    pid_t tid;
};

/* Only within KN_WITH_ALL_LOCKS may the list be read. The count needs no lock. */
extern struct kn_list kn_long_waits;
extern atomic_int kn_long_wait_count;

/* A wait sleeps this long at most. Below a second, it also calls the monitor as often. */
extern int64_t kn_longest_sleep;

struct kn_long_wait *kn_long_wait_begin(struct kn_waiter *waiter);
/* With all locks: wakes the thread, unless it has given its site. */
void kn_long_wait_ask_for_site(struct kn_long_wait *wait);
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
