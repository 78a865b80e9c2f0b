/* Making progress, and waiting. */
#pragma once

#include <stdatomic.h>

#include "base/list.h"

/* Moves packets, then runs callbacks and pollers. Says whether anything happened. */
bool kn_progress(void);

/* The same for a call that tests and found nothing: it lets others run on a crowded node. */
void kn_progress_or_yield(void);

/* Counts calls of kn_progress(), for the progress thread to see. */
extern _Atomic uint32_t kn_polls;

struct kn_waiter {
    /* What the wait is for, where that is one request or a probe. */
    const struct kn_request *request;
    const struct kn_envelope *probe;
    unsigned idle_polls;
    int phase;
    int64_t idle_since, drowsy_since;
    struct kn_wait *record;
};

void kn_wait_step(struct kn_waiter *waiter);
void kn_wait_end(struct kn_waiter *waiter);

/* Makes progress until the condition holds: spins, then sleeps. Other threads run meanwhile. The
 * condition must come true through a packet, through a store to shared memory that kn_shm_wake()
 * follows, or through something in this process that kn_wake_threads() follows. */
#define KN_WAIT_UNTIL(condition) KN_WAIT_FOR(.request = NULL, condition)

/* `what` sets the waiter's request or probe. */
#define KN_WAIT_FOR(what, condition)                                                               \
    do {                                                                                           \
        if (condition)                                                                             \
            break;                                                                                 \
        struct kn_waiter kn_waiter_ = {what};                                                      \
        do                                                                                         \
            kn_wait_step(&kn_waiter_);                                                             \
        while (!(condition));                                                                      \
        if (kn_unlikely(kn_waiter_.phase || kn_waiter_.record))                                    \
            kn_wait_end(&kn_waiter_);                                                              \
    } while (0)

/* Completing a request does this. */
void kn_wake_threads(void);

/* Whether this node has more ranks than CPUs for them. */
bool kn_is_oversubscribed(void);

/* Whether a brief spin that does nothing else keeps no other rank or thread from running. */
bool kn_may_spin(void);

/* Reads the settings, once the node's shared memory is open. */
void kn_wait_setup(void);

/* Work that kn_progress() looks after. poll() says whether anything happened; it must not wait,
 * and may remove its own poller. */
struct kn_poller {
    struct kn_link link;
    bool (*poll)(struct kn_poller *poller);
    /* Whether only other ranks can give it work, and no clock, thread or file. */
    bool follows_peers;
};

void kn_poller_add(struct kn_poller *poller);
void kn_poller_remove(struct kn_poller *poller);
bool kn_pollers_follow_peers(void);
