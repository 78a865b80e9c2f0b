/* An endpoint holds all that sending, receiving and waiting write to, under a lock of its own. It
 * is what MPICH calls a VCI. Each communicator belongs to one, with the same index in all its
 * members, and packets travel between endpoints of the same index. So threads that use different
 * endpoints share no lock and no written cache line. */
#pragma once

#include "base/list.h"
#include "node/sleep.h"

/* The modules that keep a struct of their own in each endpoint. */
enum kn_state_owner {
    KN_STATE_SHM,
    KN_STATE_TCP,
    KN_STATE_CONTEXTS,
    KN_STATE_REQUESTS,
    KN_STATE_UNEXPECTED,
    KN_STATE_WAITING,
    KN_STATE_TAKEOVER,
    KN_STATE_AGREEMENTS,
    KN_STATE_REVOCATIONS,
    KN_STATE_COLL,
    KN_STATE_RMA,
    KN_STATE_CHECKED_MESSAGES,
    KN_STATE_CHECKED_COLLECTIVES,
    KN_STATE_OWNERS
};

/* A deadlock is proved from these: all that was sent has been received, and no count changes. */
struct kn_activity {
    uint64_t packets_sent, packets_received, other;
};

struct kn_endpoint {
    struct kn_lock lock;

    KN_APART struct kn_control_block *control;
    /* By process number; NULL until first used. */
    struct kn_peer **peers;
    size_t peer_capacity;
    /* The peers that have a backlog. */
    struct kn_list backlogged;
    struct kn_activity activity;

    /* Those that serve it, best first, up to a NULL. */
    const struct kn_transport *const *transports;
    struct kn_list tasks;
    /* A stack of the tasks that threads without the lock have added. */
    struct kn_task *_Atomic posted_tasks;
    struct kn_request *spare_requests;
    /* The context that was last looked up, or one that no packet names. */
    struct kn_context *recent_context;
    /* The waiter that polls for all, or NULL. */
    struct kn_waiter *poller;
    /* How many things need polling to finish. See kn_endpoint_add_work(). */
    int work;
    /* Threads that are running tasks, and may have given up the lock in one. */
    int running_tasks;
    /* Polls until the takeover's timer is next looked at. */
    int polls_until_check;
    /* Of the last MPI_Isend that left its data for later; see p2p/prompt_send.h. */
    uint64_t polls_since_isend;
    int64_t isend_time;
    unsigned char direct_receives;
    /* Whether any waiter sleeps; and whether one does so on the control block's sleep word. */
    bool has_sleepers, poller_sleeps;
    /* Whether waiters give up the CPU between all polls. */
    bool yields_at_once;
    /* Whether more ranks were awake than the node has CPUs, at the last yield. */
    bool is_oversubscribed;
    /* Whether a transport is open whose senders cannot wake the progress thread by themselves. */
    bool has_network;
    /* Whether the progress thread will take over if no other polls. */
    bool is_timer_set;
    /* The matching engine sets this when a packet meets the last receive that was posted. A
     * transport may then leave further packets for a later poll, when they may have receives too.
     */
    bool may_end_poll;
    /* See p2p/failure.h. The second also counts what befalls its communicators. */
    bool has_failed_peers, has_faults;

    void *states[KN_STATE_OWNERS];
};

/* One that is not open must not be touched. */
extern struct kn_endpoint kn_endpoints[KN_MOST_ENDPOINTS];

/* A bit for each that is open. None is ever closed. */
extern _Atomic uint64_t kn_open_endpoints;

#define KN_FOR_ENDPOINTS_IN(endpoint, bits)                                                        \
    for (uint64_t endpoint##_bits = (bits); endpoint##_bits;                                       \
         endpoint##_bits &= endpoint##_bits - 1)                                                   \
        for (struct kn_endpoint *endpoint = &kn_endpoints[__builtin_ctzll(endpoint##_bits)];       \
             endpoint; endpoint = NULL)

/* `break` goes on with the next one. */
#define KN_FOR_EACH_ENDPOINT(endpoint) KN_FOR_ENDPOINTS_IN (endpoint, kn_open_endpoints)

KN_INLINE int kn_endpoint_index(const struct kn_endpoint *endpoint)
{
    return endpoint->lock.index;
}

KN_INLINE uint64_t kn_endpoint_bit(const struct kn_endpoint *endpoint)
{
    return UINT64_C(1) << kn_endpoint_index(endpoint);
}

KN_INLINE struct kn_endpoint *kn_endpoint_of_lock(struct kn_lock *lock)
{
    return (struct kn_endpoint *)lock;
}

KN_INLINE struct kn_endpoint *kn_held_endpoint(void)
{
    return kn_endpoint_of_lock(kn_held_lock());
}

/* Holds its lock, in place of the present one, until the end of the scope. Like a wait, that lets
 * other threads in, so it is not for packet handlers. */
#define KN_HOLD(endpoint) KN_HOLD_LOCK((struct kn_lock *)(struct kn_endpoint *){endpoint})

void *kn_endpoint_create_state(struct kn_endpoint *endpoint, enum kn_state_owner owner,
                               size_t bytes);

/* A module's struct, zeroed at first. It shares no cache line with another endpoint's. */
KN_INLINE void *kn_endpoint_state(struct kn_endpoint *endpoint, enum kn_state_owner owner,
                                  size_t bytes)
{
    void *state = endpoint->states[owner];
    return kn_likely(state) ? state : kn_endpoint_create_state(endpoint, owner, bytes);
}

/* Counts, or with -1 takes back, something that only polling can finish or answer. A call that
 * leaves such work behind must also call kn_expect_progress(). */
KN_INLINE void kn_endpoint_add_work(struct kn_endpoint *endpoint, int change)
{
    endpoint->work += change;
}

/* The layer above defines this. */
void kn_takeover_schedule(struct kn_endpoint *endpoint);

/* Sees to it that the progress thread polls the endpoint within a millisecond, unless another does,
 * and until there is no work. The end of every wait does this too. */
KN_INLINE void kn_expect_progress(struct kn_endpoint *endpoint)
{
    if (!endpoint->is_timer_set)
        kn_takeover_schedule(endpoint);
}

KN_INLINE void kn_endpoint_note_fault(struct kn_endpoint *endpoint)
{
    endpoint->has_faults = true;
    endpoint->control->alerts |= KN_HAS_FAULTS;
}

/* Makes whoever sleeps on behalf of the endpoint poll it, and prepare its sleep anew. */
KN_INLINE void kn_endpoint_wake_poller(struct kn_endpoint *endpoint)
{
    kn_control_block_wake(endpoint->control, KN_ASLEEP);
}
