/* The threads that wait on an endpoint. One of them, the poller, polls for all: it spins, then
 * yields its CPU between polls, then sleeps until a packet comes. The others are followers, which
 * sleep until what they wait for has happened, or the poller leaves.
 *
 * The newest waiter becomes the poller, since its answer is likeliest to come soon. So threads that
 * wait for long cost the others nothing. */
#pragma once

#include "endpoint/endpoint.h"

struct kn_waiter;

/* What a wait is for. If all is NULL, it is for a condition, which any progress may make true. */
struct kn_wait_subject {
    struct kn_request *request;
    const struct kn_envelope *probe;
    const struct kn_request_set *requests;
};

/* Several requests of one endpoint, of which any ends the wait. */
struct kn_request_set {
    /* Stores `waiter`, which may be NULL, in each that is active or has it. */
    void (*set_waiter)(const struct kn_request_set *set, struct kn_waiter *waiter);
};

enum kn_wait_phase {
    KN_WAIT_NEW,
    /* Most waits end with their first poll, and so never join the others. */
    KN_WAIT_POLLED_ONCE,
    KN_WAIT_BUSY,
    KN_WAIT_IDLE,
    /* It has announced a sleep, and looks for news once more before it does sleep. */
    KN_WAIT_ARMED,
    KN_WAIT_FOLLOWER_ARMED,
};

struct kn_waiter {
    struct kn_wait_subject subject;
    struct kn_endpoint *endpoint;
    enum kn_wait_phase phase;

    /* The rest is set when it joins. */
    unsigned idle_polls;
    /* The first of these is 0 until the clock is read. */
    int64_t began, idle_since, armed_since;
    /* The value of the word that it sleeps on. */
    uint32_t expected;
    /* Whether another thread has shown that it polls the endpoint. */
    bool is_displaced;
    struct kn_long_wait *record;

    struct kn_link among_followers;
    _Atomic uint32_t wake_word;
};

/* An endpoint's. */
struct kn_waiting {
    /* The waiter that has announced a sleep in the control block. It may no longer be the poller.
     */
    struct kn_waiter *armed;
    /* Those that sleep, newest last; and how many of them probe, or wait for a condition. */
    struct kn_list followers;
    unsigned probing_followers, condition_followers;
    /* By endpoint, its waiters that also wait for requests of this one; and their sum. */
    unsigned outside_waiters[KN_MOST_ENDPOINTS], outside_waiter_count;
    /* 0 until it is needed. */
    int doorbell;

    /* yield.c */
    unsigned untaken_yields;
    bool knows_cpus;
    int64_t sleeps_from, sleeps_until;

    /* progress.c */
    int last_helped;
    unsigned idle_tests;
    int64_t last_duties, last_job_check;
};

KN_INLINE struct kn_waiting *kn_waiting_of(struct kn_endpoint *endpoint)
{
    return kn_endpoint_state(endpoint, KN_STATE_WAITING, sizeof(struct kn_waiting));
}

KN_INLINE bool kn_waits_for_condition(const struct kn_waiter *waiter)
{
    return !waiter->subject.request && !waiter->subject.probe && !waiter->subject.requests;
}
