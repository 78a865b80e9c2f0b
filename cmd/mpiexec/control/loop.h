/* The event loop of the launcher and of each agent. A process has one, as it has one signal mask. A
 * watch may be freed from the turn after it was stopped. */
#pragma once

#include <signal.h>

#include "base/clock.h"
#include "base/compiler.h"

struct kn_watch {
    int fd;
    void (*ready)(struct kn_watch *);
    bool for_writing;
    bool yields; /* is left unread while the loop is congested */

    bool started, parked;
    struct kn_watch *next_parked;
};

struct kn_timer {
    void (*expired)(struct kn_timer *);
    bool started;
    int64_t deadline;
    struct kn_timer *next;
};

/* Starts an empty loop, also in a forked child, and delivers the `signals` to `on_signal`. */
void kn_loop_init(sigset_t signals, void (*on_signal)(void *context, int number), void *context);

/* Waits for events and handles one batch of them. */
void kn_loop_turn(void);

/* While output cannot leave, reading more of it would only fill the memory. */
void kn_loop_congest(size_t waiting_bytes);
bool kn_loop_congested(void);

/* Returns false for a descriptor that never has to be waited for, such as a regular file. */
bool kn_monitor_start(struct kn_watch *watch);
void kn_monitor_stop(struct kn_watch *watch);

/* Does nothing if the timer is running already. */
void kn_timer_start(struct kn_timer *timer, int64_t nanoseconds,
                    void (*expired)(struct kn_timer *));
void kn_timer_stop(struct kn_timer *timer);
