#include "transport/fabric/work_request.h"

#include "base/memory.h"
#include "transport/fabric/connection.h"

enum {
    RESERVE = 32,
    /* Covers a fast network's round trip, and leaves most work requests to other peers. */
    MOST_PER_CONNECTION = 64,
};

void kn_work_requests_create(struct kn_fabric_worker *worker)
{
    worker->buffers = kn_allocate(KN_WORK_REQUESTS, KN_FRAME_BYTES);
    worker->work_requests = kn_allocate(KN_WORK_REQUESTS, sizeof *worker->work_requests);
    for (size_t i = 0; i < KN_WORK_REQUESTS; i++) {
        struct kn_work_request *wr = &worker->work_requests[i];
        wr->worker = worker;
        wr->buffer = worker->buffers + i * KN_FRAME_BYTES;
        kn_list_append(&worker->idle, &wr->queued);
    }
}

struct kn_work_request *kn_work_request_get(struct kn_fabric_connection *conn, bool urgent)
{
    if (kn_unlikely(!conn->is_connected && !kn_fabric_connection_open(conn)) ||
        kn_unlikely(conn->is_abandoned))
        return NULL;
    struct kn_fabric_worker *worker = conn->state->worker;
    int most = conn->has_answered ? MOST_PER_CONNECTION : 1;
    if (urgent ? !worker->idle.last
               : worker->work_requests_out >= KN_WORK_REQUESTS - RESERVE ||
                     conn->work_requests >= most)
        return NULL;
    /* The one that completed last is used first, so that few buffers are ever touched. */
    struct kn_work_request *wr = KN_CONTAINER(worker->idle.last, struct kn_work_request, queued);
    kn_list_remove(&worker->idle, &wr->queued);
    worker->work_requests_out++;
    conn->state->work_requests_out++;
    conn->work_requests++;
    wr->conn = conn;
    wr->completions_left = 1;
    wr->on_complete = NULL;
    return wr;
}

static void give_back(struct kn_work_request *wr)
{
    struct kn_fabric_connection *conn = wr->conn;
    wr->worker->work_requests_out--;
    conn->state->work_requests_out -= !conn->is_abandoned;
    conn->work_requests--;
    wr->conn = NULL;
    kn_list_append(&wr->worker->idle, &wr->queued);
}

enum kn_post_status kn_work_request_posted(struct kn_fabric_connection *conn,
                                           struct kn_work_request *wr, enum kn_post_status status)
{
    struct kn_fabric_state *state = conn->state;
    if (status != KN_POSTED)
        give_back(wr);
    state->was_refused |= status == KN_NO_ROOM;
    if (state->work_requests_out) {
        kn_fabric_update_work(state);
        /* A thread that sleeps must learn to look after it. */
        kn_endpoint_wake_poller(state->endpoint);
    }
    return status;
}

static bool complete_here(struct kn_fabric_state *state, struct kn_handover *handover)
{
    KN_LOCK_WORKER(state);
    if (handover->bytes)
        kn_work_request_fail(handover->object, handover->data);
    else
        kn_work_request_complete(handover->object);
    return true;
}

/* Whoever polls a shared worker gets the completions of all its endpoints. */
KN_INLINE bool is_handed_over(struct kn_work_request *wr, const char *problem)
{
    struct kn_fabric_state *state = wr->conn->state;
    if (kn_likely(!wr->worker->is_shared) || state->endpoint == kn_held_endpoint())
        return false;
    kn_fabric_hand_over(state,
                        (struct kn_handover){.run = complete_here,
                                             .object = wr,
                                             .bytes = problem ? strlen(problem) + 1 : 0},
                        problem);
    return true;
}

void kn_work_request_complete(struct kn_work_request *wr)
{
    if (is_handed_over(wr, NULL) || --wr->completions_left)
        return;
    if (kn_unlikely(!wr->conn->has_answered))
        kn_fabric_connection_answered(wr->conn);
    if (wr->registration)
        wr->conn->driver->deregister(wr->registration);
    wr->registration = NULL;
    if (wr->on_complete)
        wr->on_complete(wr);
    give_back(wr);
}

void kn_work_request_fail(struct kn_work_request *wr, const char *problem)
{
    if (is_handed_over(wr, problem))
        return;
    kn_fabric_connection_fail(wr->conn, KN_FAILURE_MAY_HAVE_EXITED, problem);
    wr->on_complete = NULL;
    kn_work_request_complete(wr);
}

void kn_work_requests_disown(struct kn_fabric_connection *conn)
{
    conn->is_abandoned = true;
    conn->state->work_requests_out -= conn->work_requests;
    for (int i = 0; i < KN_WORK_REQUESTS && conn->work_requests; i++)
        if (conn->state->worker->work_requests[i].conn == conn)
            conn->state->worker->work_requests[i].on_complete = NULL;
}
