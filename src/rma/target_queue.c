#include "rma/target_queue.h"

#include "base/memory.h"
#include "rma/fault.h"
#include "wireup/wireup.h"

enum {
    /* The longest batch that shared memory delivers without another copy, and about the longest
     * that a network takes with one call. Data over a quarter of that is not worth copying. */
    SHM_BATCH = 4 << 10,
    NETWORK_BATCH = 60 << 10,
};

/* A target that is inside MPI answers far sooner, and a needless wake-up would slow it. */
#define OVERDUE (150 * KN_MICROSECOND)

struct kn_target_queue *kn_queue_create(struct kn_target *target)
{
    struct kn_target_queue *queue = target->state = KN_NEW_APART(struct kn_target_queue);
    queue->target = target;
    queue->peer = kn_peer_of(kn_win_proc(target->win, target->rank));
    queue->rma = target->win->rma;
    queue->is_on_node = queue->peer->transport == &kn_transport_shm;
    queue->batch_limit = queue->is_on_node ? SHM_BATCH : NETWORK_BATCH;
    return queue;
}

void kn_queue_remove_pending(void *argument, size_t bytes)
{
    struct kn_target_queue *queue = argument;
    queue->pending_bytes -= bytes;
    queue->rma->pending_bytes -= bytes;
}

void kn_queue_send_batch(struct kn_target_queue *queue, unsigned flags)
{
    kn_queue_remove_pending(queue, queue->batch.length);
    if (++queue->sent == queue->last_fetch)
        flags |= KN_SYNC_FLUSH;
    if (flags & KN_SYNC_FLUSH)
        queue->asked = queue->sent;
    queue->batch_results = 0;
    struct kn_header header = kn_wire_header(KN_WIRE_BATCH, queue->target->win, flags, queue->sent);
    kn_queue_add_pending(
        queue, kn_wire_send_buffer(queue->peer, header, &queue->batch,
                                   (struct kn_send_completion){kn_queue_remove_pending, queue}));
}

static bool is_overdue(struct kn_target_queue *queue)
{
    /* Neither a thread that is about to sleep nor the progress thread will be back to look. */
    if (kn_is_progress_thread() ||
        atomic_load_explicit(&queue->peer->endpoint->control->sleep.state, memory_order_relaxed))
        return true;
    enum { CHECKS_PER_CLOCK_READ = 16 };
    if (++queue->checks % CHECKS_PER_CLOCK_READ && kn_may_spin())
        return false;
    const int64_t now = kn_now();
    if (queue->unanswered_since && now - queue->unanswered_since < OVERDUE)
        return false;
    const bool has_waited = queue->unanswered_since;
    queue->unanswered_since = now;
    return has_waited;
}

/* One wake-up serves all the packets that have left the backlog. Says whether it sent a packet. */
static bool wake_target_if_overdue(struct kn_target_queue *queue)
{
    if (!is_overdue(queue))
        return false;
    /* Nothing has asked for an answer yet, so the target may well have done all. */
    if (queue->last_operation > queue->asked && queue->answered == queue->asked) {
        kn_queue_send_batch(queue, KN_SYNC_FLUSH);
        return true;
    }
    const int local_rank = kn_job_local_rank_of(queue->peer->proc);
    const int endpoint = kn_endpoint_index(queue->peer->endpoint);
    if (queue->woken_for == queue->sent || kn_control_block_of(local_rank, endpoint)->has_waiter)
        return false;
    if (!queue->peer->backlog.first)
        queue->woken_for = queue->sent;
    kn_wake_progress_thread(local_rank, endpoint);
    return false;
}

void kn_queue_deactivate(struct kn_target_queue *queue)
{
    if (!queue->is_active)
        return;
    queue->is_active = false;
    kn_list_remove(&queue->rma->active_queues, &queue->among_active);
    if (!queue->rma->active_queues.first)
        kn_task_remove(queue->peer->endpoint, &queue->rma->queue_task);
}

static bool serve_active_queues(struct kn_task *task)
{
    struct kn_rma_state *rma = KN_CONTAINER(task, struct kn_rma_state, queue_task);
    bool has_happened = false;
    KN_LIST_FOR_EACH (link, &rma->active_queues) {
        struct kn_target_queue *queue = KN_CONTAINER(link, struct kn_target_queue, among_active);
        if (kn_unlikely(queue->target->win->has_failed)) {
            kn_queue_deactivate(queue);
            kn_win_drain_soon(queue->target->win);
            has_happened = true;
            continue;
        }
        if (queue->batch.length) {
            kn_queue_send_batch(queue, 0);
            has_happened = true;
        }
        const bool has_failed = kn_queue_notice_failure(queue);
        has_happened |= has_failed;
        if (has_failed || !kn_queue_expects_answer(queue))
            kn_queue_deactivate(queue);
        else if (queue->is_on_node)
            has_happened |= wake_target_if_overdue(queue);
    }
    if (rma->active_queues.first)
        kn_task_enqueue(kn_held_endpoint(), task);
    return has_happened;
}

void kn_queue_activate(struct kn_target_queue *queue)
{
    struct kn_endpoint *endpoint = queue->peer->endpoint;
    struct kn_task *task = &queue->rma->queue_task;
    if (!queue->is_active) {
        queue->is_active = true;
        queue->unanswered_since = 0;
        kn_list_append(&queue->rma->active_queues, &queue->among_active);
    }
    task->run = serve_active_queues;
    task->follows_peers = true;
    /* Even if the task is queued, whoever polls for it may have gone to sleep. */
    kn_task_enqueue(endpoint, task);
    if (endpoint->poller_sleeps)
        kn_endpoint_wake_poller(endpoint);
    kn_expect_progress(endpoint);
}
