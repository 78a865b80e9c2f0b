/* What this process waits for, as the report on a stuck job reads it. Only a wait that is long
 * enough to sleep is recorded, so the others cost nothing. */
#pragma once

#include "p2p/packet.h"

enum { KN_WAIT_FRAMES = 24 };

struct kn_wait {
    struct kn_link link;
    const char *call;
    /* See struct kn_thread and KN_WAIT_FOR. */
    int subject;
    const struct kn_request *request;
    const struct kn_envelope *probe;
    int64_t since;
    /* Set each time that the condition is found false. */
    bool is_unmet;
    /* The waiting thread's stack, which the watcher takes when it needs it. */
    int depth;
    void *frames[KN_WAIT_FRAMES];
};

extern struct kn_list kn_waits;

/* The layer above sets this before the progress thread starts. */
extern const struct kn_watcher {
    /* For KN_PACKET_SURVEY. */
    struct kn_packet_handlers packets;
    /* By a waiting thread, between polls. */
    void (*attend)(struct kn_wait *wait);
    void (*wait_ended)(void);
    /* By any thread, about once a second or more often. */
    void (*look)(void);
    /* Whether look() has work. Called without the lock. */
    bool (*is_called)(void);
} * kn_watcher;
