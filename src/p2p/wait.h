/* Waiting. See waiter.h for how several threads share that. */
#pragma once

#include "p2p/progress.h"
#include "p2p/sleepers.h"
#include "p2p/yield.h"

/* Makes progress on the held endpoint until the condition holds. Other threads run meanwhile. The
 * condition must come true through a packet or a task, through a store to shared memory that
 * kn_shm_wake() follows, or through something in this process that kn_wake_threads() follows. */
#define KN_WAIT_UNTIL(condition) KN_WAIT_FOR(.request = NULL, condition)

/* `what` sets a member of struct kn_wait_subject. Nothing else then wakes the thread at once. */
#define KN_WAIT_FOR(what, condition) KN_WAIT_FOR_AND_THEN(what, condition, condition)

/* The same with one condition before the first poll, and another after it. */
#define KN_WAIT_FOR_AND_THEN(what, first_condition, condition)                                     \
    do {                                                                                           \
        if (first_condition)                                                                       \
            break;                                                                                 \
        struct kn_waiter kn_waiter_;                                                               \
        kn_waiter_.subject = (struct kn_wait_subject){what};                                       \
        kn_waiter_.endpoint = kn_held_endpoint();                                                  \
        kn_waiter_.phase = KN_WAIT_NEW;                                                            \
        do                                                                                         \
            kn_wait_step(&kn_waiter_);                                                             \
        while (!(condition));                                                                      \
        if (kn_unlikely(kn_wait_needs_end(&kn_waiter_)))                                           \
            kn_wait_end(&kn_waiter_);                                                              \
    } while (0)

/* For the second of those conditions, before a test that is too slow for every poll. */
#define KN_WAIT_IS_IDLE_AFTER_FAULT()                                                              \
    (kn_unlikely(kn_waiter_.endpoint->has_faults) && kn_waiter_.phase >= KN_WAIT_IDLE)

void kn_wait_step(struct kn_waiter *waiter);
void kn_wait_end(struct kn_waiter *waiter);

KN_INLINE bool kn_wait_needs_end(const struct kn_waiter *waiter)
{
    return waiter->phase != KN_WAIT_POLLED_ONCE || waiter->endpoint->work ||
           waiter->endpoint->is_timer_set;
}

/* Runs a statement that does nothing but wait several times on the held endpoint. That sets no
 * timer for the progress thread between the waits, which costs a virtual machine many microseconds.
 */
#define KN_AS_ONE_WAIT(statement)                                                                  \
    do {                                                                                           \
        struct kn_endpoint *kn_outer_ = kn_begin_waits();                                          \
        statement;                                                                                 \
        kn_end_waits(kn_outer_);                                                                   \
    } while (0)

struct kn_endpoint *kn_begin_waits(void);
void kn_end_waits(struct kn_endpoint *outer);

/* Reads the settings. */
void kn_wait_setup(void);
