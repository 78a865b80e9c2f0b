#include "endpoint/task.h"

#include "wireup/wireup.h"

KN_APART _Atomic uint64_t kn_endpoints_with_user_code;

static struct kn_task *task_of(const struct kn_link *link)
{
    return KN_CONTAINER(link, struct kn_task, link);
}

void kn_task_add(struct kn_endpoint *endpoint, struct kn_task *task)
{
    if (task->is_queued)
        return;
    kn_task_enqueue(endpoint, task);
    if (endpoint->poller_sleeps)
        kn_endpoint_wake_poller(endpoint);
    kn_expect_progress(endpoint);
}

void kn_task_remove(struct kn_endpoint *endpoint, struct kn_task *task)
{
    if (!task->is_queued)
        return;
    task->is_queued = false;
    kn_list_remove(&endpoint->tasks, &task->link);
    kn_endpoint_add_work(endpoint, -1);
}

void kn_task_post(struct kn_endpoint *endpoint, struct kn_task *task)
{
    const bool runs_user_code = task->runs_user_code;
    struct kn_task *top = atomic_load_explicit(&endpoint->posted_tasks, memory_order_relaxed);
    do
        task->link.next = top ? &top->link : NULL;
    while (!atomic_compare_exchange_weak(&endpoint->posted_tasks, &top, task));
    if (runs_user_code)
        kn_endpoints_with_user_code |= kn_endpoint_bit(endpoint);
    kn_endpoint_wake_poller(endpoint);
    /* A thread that polls may be about to leave. */
    kn_wake_progress_thread(kn_job.local_rank, kn_endpoint_index(endpoint));
}

static void take_posted_tasks(struct kn_endpoint *endpoint)
{
    struct kn_link *oldest = NULL;
    for (struct kn_link *next, *link = &atomic_exchange(&endpoint->posted_tasks, NULL)->link; link;
         link = next) {
        next = link->next;
        link->next = oldest;
        oldest = link;
    }
    for (struct kn_link *next; oldest; oldest = next) {
        next = oldest->next;
        kn_task_enqueue(endpoint, task_of(oldest));
    }
}

/* A task may give up the lock, so no position in the queue can be kept across one. Those that a
 * task adds run too, if it did anything. */
KN_NOINLINE bool kn_tasks_run(struct kn_endpoint *endpoint)
{
    enum { MOST_ROUNDS = 8 };
    endpoint->running_tasks++;
    if (atomic_load_explicit(&endpoint->posted_tasks, memory_order_relaxed))
        take_posted_tasks(endpoint);
    int rounds = 0;
    for (bool is_busy = true; is_busy && rounds < MOST_ROUNDS; rounds += is_busy) {
        is_busy = false;
        size_t count = 0;
        for (const struct kn_link *link = endpoint->tasks.first; link; link = link->next)
            count++;
        while (count-- && endpoint->tasks.first) {
            struct kn_task *task = task_of(endpoint->tasks.first);
            kn_task_remove(endpoint, task);
            if (task->runs_user_code && kn_is_progress_thread())
                kn_task_enqueue(endpoint, task);
            else
                is_busy |= task->run(task);
        }
    }
    endpoint->running_tasks--;
    endpoint->activity.other += rounds;
    return rounds;
}

bool kn_tasks_follow_peers(void)
{
    KN_FOR_EACH_ENDPOINT (endpoint) {
        if (endpoint->posted_tasks || endpoint->running_tasks)
            return false;
        KN_LIST_FOR_EACH (link, &endpoint->tasks)
            if (!task_of(link)->follows_peers)
                return false;
    }
    return true;
}

static bool has_user_code(const struct kn_endpoint *endpoint)
{
    KN_LIST_FOR_EACH (link, &endpoint->tasks)
        if (task_of(link)->runs_user_code)
            return true;
    return false;
}

void kn_tasks_leave_to_application(struct kn_endpoint *endpoint)
{
    if (!has_user_code(endpoint))
        return;
    kn_endpoints_with_user_code |= kn_endpoint_bit(endpoint);
    KN_FOR_EACH_ENDPOINT (other)
        if (other->control->has_waiter)
            kn_endpoint_wake_poller(other);
}
