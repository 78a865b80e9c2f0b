/* What a fabric keeps for one endpoint. Only a thread that holds that endpoint's lock touches it;
 * any other hands its news over through the inbox.
 *
 * Each endpoint that has peers on the fabric gets a worker of its own, made by endpoint 0. When the
 * library or the NIC gives no more, it shares endpoint 0's worker under that worker's mutex.
 * Whoever polls a shared worker then hands frames and completions to the endpoints that they belong
 * to. */
#pragma once

#include "endpoint/task.h"
#include "transport/fabric/fabric.h"

struct kn_fabric_state {
    struct kn_fabric *fabric;
    struct kn_endpoint *endpoint;
    /* NULL until the first use of an endpoint above 0. */
    struct kn_fabric_worker *worker;
    /* What every frame of this job carries; 0 until it is first needed. */
    uint64_t job_tag;
    unsigned polls;
    /* The second counts those of the first that wait for a receive to match. */
    int work_requests_out, rgets_out;
    /* Whether the library has had no room since the last sleep. */
    bool was_refused;
    bool holds_work, has_warned;
    /* 0 while things happen. */
    int64_t idle_since;

    /* By process number. */
    struct kn_map connections;
    /* Connections: all; those that have not answered yet, oldest first; those with frames that can
     * now be taken, or answers to send; and those whose failure has yet to be reported. */
    struct kn_list all_connections, silent, unfinished, failed;
    struct kn_list heartbeats;
    int64_t next_ping;
    /* See kn_fabric_note_loss(). */
    char *loss;
    int64_t loss_due;
    /* See rget.c and send.c. */
    struct kn_list spare_rgets;
    const char *sent_lately[64];
    /* See device_proof.c and device_memory.c. Any thread may change the second. */
    struct kn_device_proof *device_proof;
    atomic_int device_expiry;
    /* Hand-overs that have left the inbox and are not done. */
    struct kn_list handovers;

    /* The mutex guards the rest. */
    KN_APART pthread_mutex_t inbox_mutex;
    struct kn_list inbox;
    atomic_bool inbox_is_filled;
    bool task_is_posted;
    struct kn_task task;
};

/* Something for an endpoint to do, at the start of its next poll. */
struct kn_handover {
    struct kn_link link;
    /* If it returns false, it runs again at the next poll. The worker's mutex is not held. */
    bool (*run)(struct kn_fabric_state *state, struct kn_handover *handover);
    /* Whether it is of no interest to waiters, and so does not count as activity. */
    bool is_quiet;
    /* For run(). */
    void *object;
    int proc, number;
    size_t bytes;
    /* The copy of those bytes, which follows this struct. */
    char *data;
};

/* Any thread may call these three. The endpoint must be open. */
struct kn_fabric_state *kn_fabric_state_create(struct kn_fabric *fabric, int endpoint);
KN_INLINE struct kn_fabric_state *kn_fabric_state(struct kn_fabric *fabric, int endpoint)
{
    /* Pairs with the exchange in kn_fabric_state_create(). */
    return atomic_load_explicit(&fabric->states[endpoint], memory_order_acquire)
               ?: kn_fabric_state_create(fabric, endpoint);
}
/* Takes a copy of `what`, and of what.bytes of `data`. */
void kn_fabric_hand_over(struct kn_fabric_state *to, struct kn_handover what, const void *data);

KN_INLINE struct kn_fabric_state *kn_fabric_held_state(struct kn_fabric *fabric)
{
    return kn_fabric_state(fabric, kn_endpoint_index(kn_held_endpoint()));
}

/* As in struct kn_transport. */
bool kn_fabric_poll(struct kn_fabric_state *state);
bool kn_fabric_is_flushed(const struct kn_fabric_state *state);
int kn_fabric_prepare_sleep(struct kn_fabric_state *state, int64_t *timeout);

/* Has the endpoint polled for as long as operations are unfinished, even while the rank computes.
 */
void kn_fabric_update_work(struct kn_fabric_state *state);
/* The same, without setting the endpoint's timer. Says whether there is any. */
bool kn_fabric_count_work(struct kn_fabric_state *state);

uint64_t kn_fabric_make_job_tag(struct kn_fabric_state *state);
KN_INLINE uint64_t kn_fabric_job_tag(struct kn_fabric_state *state)
{
    return kn_likely(state->job_tag) ? state->job_tag : kn_fabric_make_job_tag(state);
}

KN_INLINE struct kn_fabric_worker *kn_worker_lock(struct kn_fabric_worker *worker)
{
    if (kn_likely(!worker || !worker->is_shared))
        return NULL;
    pthread_mutex_lock(&worker->mutex);
    return worker;
}

KN_INLINE void kn_worker_unlock(struct kn_fabric_worker *const *locked)
{
    if (kn_unlikely(*locked))
        pthread_mutex_unlock(&(*locked)->mutex);
}

/* Every way into the fabric begins with this. If the state's worker is shared, it holds that
 * worker's mutex until the end of the scope. */
#define KN_LOCK_WORKER(state)                                                                      \
    __attribute__((cleanup(kn_worker_unlock), unused)) struct kn_fabric_worker *const kn_locked_ = \
        kn_worker_lock((state)->worker)

/* worker.c */
/* NULL if the library refuses, and `result` says why. */
struct kn_fabric_worker *kn_fabric_worker_open(struct kn_fabric *fabric,
                                               struct kn_probe_result *result);
/* The request_trim() of a worker's registration cache. */
void kn_fabric_request_trim(void *worker);
/* Closes all of the fabric's workers, and then the library. */
void kn_fabric_close_library(struct kn_fabric *fabric);
/* With endpoint 0's lock, and outside KN_LOCK_WORKER: opens that endpoint, and gives it a worker
 * unless it has one. */
struct kn_fabric_worker *kn_fabric_worker_for(struct kn_fabric *fabric, int endpoint);
