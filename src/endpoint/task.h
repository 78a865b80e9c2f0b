/* A task is work that is put off until its endpoint is next polled, by an application's thread or
 * by the progress thread. */
#pragma once

#include "endpoint/endpoint.h"

struct kn_task {
    struct kn_link link;
    /* Says whether anything happened. The task has left the queue, and adds itself again if it has
     * more to wait for. It may post and complete requests, and give up the lock, but must not wait.
     */
    bool (*run)(struct kn_task *task);
    /* The progress thread leaves such a task to the application's threads. */
    bool runs_user_code;
    /* Whether only other ranks can give it work, and no clock, thread or file. */
    bool follows_peers;
    bool is_queued;
};

/* These three have no effect on a task that is queued already, or is not. The first is for a caller
 * that is polling, or is about to. */
KN_INLINE void kn_task_enqueue(struct kn_endpoint *endpoint, struct kn_task *task)
{
    if (task->is_queued)
        return;
    task->is_queued = true;
    kn_list_append(&endpoint->tasks, &task->link);
    kn_endpoint_add_work(endpoint, 1);
}

void kn_task_add(struct kn_endpoint *endpoint, struct kn_task *task);
void kn_task_remove(struct kn_endpoint *endpoint, struct kn_task *task);

/* Adds a task from any thread, with any lock or none. It must not be queued, and until it runs it
 * can be neither added nor removed. This costs the progress thread a wake-up. */
void kn_task_post(struct kn_endpoint *endpoint, struct kn_task *task);

KN_INLINE bool kn_has_tasks(const struct kn_endpoint *endpoint)
{
    return (uintptr_t)endpoint->tasks.first |
           (uintptr_t)atomic_load_explicit(&endpoint->posted_tasks, memory_order_relaxed);
}

/* Runs each task that this thread may, and says whether anything happened. */
bool kn_tasks_run(struct kn_endpoint *endpoint);

/* Over all endpoints, and with all locks. */
bool kn_tasks_follow_peers(void);

/* A bit for each endpoint with a task that the progress thread had to leave. The application's next
 * poll, of whichever endpoint, takes the bits and polls those too. */
extern _Atomic uint64_t kn_endpoints_with_user_code;

KN_INLINE bool kn_any_endpoint_has_user_code(void)
{
    return atomic_load_explicit(&kn_endpoints_with_user_code, memory_order_relaxed);
}

KN_INLINE uint64_t kn_take_endpoints_with_user_code(void)
{
    return kn_any_endpoint_has_user_code() ? atomic_exchange(&kn_endpoints_with_user_code, 0) : 0;
}

/* Sets the endpoint's bit if it has such a task, and wakes the waiters. */
void kn_tasks_leave_to_application(struct kn_endpoint *endpoint);

/* Whether the calling thread is the progress thread, which must run none of the user's code. */
KN_INLINE bool kn_is_progress_thread(void)
{
    return kn_thread.is_progress_thread;
}
