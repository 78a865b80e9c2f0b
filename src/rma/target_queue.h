/* What an origin keeps for one target on the message route: the batch that it is gathering, and
 * what it still expects.
 *
 * A target's queue is active while it has operations that no synchronisation is waiting for, or
 * while such a wait is slow. One task serves an endpoint's active queues, so the progress thread
 * does while the program computes. It sends their batches, and keeps the endpoint polled until
 * their results have come. A target on this node does not watch for packets while it computes, so
 * the task also wakes that target's progress thread when an answer is overdue. */
#pragma once

#include "p2p/endpoints.h"
#include "rma/wire.h"

enum {
    /* The memory that unfinished operations may take, here and in targets' answers: for one target,
     * and for all of an endpoint's. An operation that would pass it waits. */
    KN_MAX_PENDING_BYTES = 1 << 20,
    KN_MAX_TOTAL_PENDING_BYTES = 32 << 20,
};

/* See lock_cache.h. */
enum kn_cached_lock { KN_NO_CACHED_LOCK, KN_CACHED_LOCK_IDLE, KN_CACHED_LOCK_IN_USE };

struct kn_target_queue {
    struct kn_target *target;
    struct kn_peer *peer;
    struct kn_rma_state *rma;
    size_t batch_limit, pending_bytes;

    /* The next packet, and the length of its answer. */
    struct kn_packet_buffer batch;
    size_t batch_results;

    bool is_active, is_on_node;
    struct kn_link among_active;
    /* For deciding when to wake the target. */
    unsigned checks;
    int64_t unanswered_since;
    uint64_t woken_for;

    /* Sequence numbers of the last packet that was sent, that asks for an answer, and that was
     * answered. */
    uint64_t sent, asked, answered;
    /* Of the last packet that holds any operation; a fetch; a zero-copy get. Each may be the packet
     * that is not yet sent. */
    uint64_t last_operation, last_fetch, last_zcopy_get;
    struct kn_list fetches;
    /* Operations that had to wait in the backlog with the user's buffer. They leave in order. */
    uint64_t zcopy_queued, zcopy_completed;

    enum kn_cached_lock cached_lock;
    uint64_t shared_locks;

    /* The datatypes that the target knows. */
    struct kn_type *slots[KN_WIRE_SLOTS];
    unsigned next_slot;
};

struct kn_target_queue *kn_queue_create(struct kn_target *target);

KN_INLINE struct kn_target_queue *kn_queue_of(struct kn_target *target)
{
    return kn_likely(target->state) ? target->state : kn_queue_create(target);
}

KN_INLINE void kn_queue_add_pending(struct kn_target_queue *queue, size_t bytes)
{
    queue->pending_bytes += bytes;
    queue->rma->pending_bytes += bytes;
}

/* The first argument is the queue, so that this can be a send completion. */
void kn_queue_remove_pending(void *argument, size_t bytes);

/* The total limit does not apply to a target with nothing pending, so that slow targets do not hold
 * up all others. */
KN_INLINE bool kn_queue_has_room(const struct kn_target_queue *queue)
{
    return queue->pending_bytes < KN_MAX_PENDING_BYTES &&
           (queue->rma->pending_bytes < KN_MAX_TOTAL_PENDING_BYTES || !queue->pending_bytes);
}

/* Sends the batch, which may be empty, followed by any of enum kn_sync_flag. */
void kn_queue_send_batch(struct kn_target_queue *queue, unsigned flags);

void kn_queue_activate(struct kn_target_queue *queue);
void kn_queue_deactivate(struct kn_target_queue *queue);

KN_INLINE bool kn_queue_expects_answer(const struct kn_target_queue *queue)
{
    return queue->is_on_node ? queue->answered < KN_MAX(queue->asked, queue->last_operation)
                             : queue->fetches.first != NULL;
}

/* In messages.c: fails the target and its fetches. */
KN_COLD void kn_queue_fail(struct kn_target_queue *queue);

/* Does that if the peer has failed, and says so. */
KN_INLINE bool kn_queue_notice_failure(struct kn_target_queue *queue)
{
    if (kn_likely(!queue->peer->failure))
        return false;
    kn_queue_fail(queue);
    return true;
}

/* Whether no answer can come: that, or the window has failed. */
KN_INLINE bool kn_queue_has_failed(struct kn_target_queue *queue)
{
    return kn_queue_notice_failure(queue) || kn_unlikely(queue->target->win->has_failed);
}

/* Whether a wait has outlasted a round trip, or its thread may sleep before it has polled so often.
 */
KN_INLINE bool kn_wait_is_slow(unsigned *polls)
{
    enum { QUICK_POLLS = 64 };
    return ++*polls >= QUICK_POLLS || kn_threaded || !kn_may_spin();
}

/* Always false. A quick answer is spared the cost of the task. */
KN_INLINE bool kn_queue_activate_if_slow(struct kn_target_queue *queue, unsigned *polls)
{
    if (queue->is_on_node && !queue->is_active && kn_queue_expects_answer(queue) &&
        kn_wait_is_slow(polls))
        kn_queue_activate(queue);
    return false;
}

/* It also ends if the target has failed. */
#define KN_AWAIT_TARGET(queue, condition)                                                          \
    do {                                                                                           \
        unsigned polls = 0;                                                                        \
        KN_WAIT_UNTIL((condition) || kn_queue_has_failed(queue) ||                                 \
                      kn_queue_activate_if_slow(queue, &polls));                                   \
    } while (0)
