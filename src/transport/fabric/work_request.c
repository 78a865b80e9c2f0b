#include "transport/fabric/work_request.h"

#include "base/memory.h"
#include "transport/fabric/device_memory.h"

enum {
    PER_BLOCK = 32,
    /* Covers a fast network's round trip. */
    MOST_PER_CONNECTION = 64,
    /* Once this many long buffers are out, peers that do not poll may be holding them. Each other
     * connection still gets its least share. */
    MANY = 256,
    LEAST_PER_CONNECTION = 4,
};

struct block {
    struct kn_link link;
    char *buffers;
    struct kn_work_request work_requests[PER_BLOCK];
};

static bool add_block(struct kn_fabric_worker *worker, bool is_short)
{
    const struct kn_driver *driver = worker->fabric->driver;
    size_t bytes = is_short ? KN_SHORT_FRAME_BYTES : KN_FRAME_BYTES;
    char *buffers = kn_allocate(PER_BLOCK, bytes);
    void *descriptor = NULL;
    while (driver->add_buffers &&
           !driver->add_buffers(worker, buffers, PER_BLOCK * bytes, &descriptor))
        if (!kn_registration_cache_flush(worker->registrations)) {
            free(buffers);
            return false;
        }
    struct block *block = KN_NEW_APART(struct block);
    block->buffers = buffers;
    kn_list_append(&worker->pool.blocks, &block->link);
    for (size_t i = 0; i < PER_BLOCK; i++) {
        struct kn_work_request *wr = &block->work_requests[i];
        *wr = (struct kn_work_request){.worker = worker,
                                       .buffer = buffers + i * bytes,
                                       .descriptor = descriptor,
                                       .is_short = is_short,
                                       .number = worker->pool.made++};
        kn_list_append(&worker->pool.idle[is_short], &wr->queued);
    }
    return true;
}

bool kn_work_requests_create(struct kn_fabric_worker *worker)
{
    return add_block(worker, false) && add_block(worker, true);
}

void kn_work_requests_destroy(struct kn_fabric_worker *worker)
{
    KN_LIST_FOR_EACH (item, &worker->pool.blocks) {
        struct block *block = KN_CONTAINER(item, struct block, link);
        free(block->buffers);
        free(block);
    }
}

void kn_work_requests_visit(struct kn_fabric_worker *worker,
                            void (*visit)(struct kn_work_request *wr, void *state), void *state)
{
    KN_LIST_FOR_EACH (item, &worker->pool.blocks) {
        struct kn_work_request *all = KN_CONTAINER(item, struct block, link)->work_requests;
        for (struct kn_work_request *wr = all; wr < all + PER_BLOCK; wr++)
            if (wr->conn)
                visit(wr, state);
    }
}

KN_INLINE struct kn_work_request *get(struct kn_fabric_connection *conn, bool is_short, bool urgent)
{
    if (kn_unlikely(!conn->is_connected && !kn_fabric_connection_open(conn)) ||
        kn_unlikely(conn->is_abandoned))
        return NULL;
    struct kn_fabric_worker *worker = conn->state->worker;
    struct kn_work_request_pool *pool = &worker->pool;
    int share = !conn->has_answered                     ? 1
                : !is_short && pool->out[false] >= MANY ? LEAST_PER_CONNECTION
                                                        : MOST_PER_CONNECTION;
    if (!urgent && conn->work_requests - conn->rgets_out >= share)
        return NULL;
    struct kn_list *idle = &pool->idle[is_short];
    if (kn_unlikely(!idle->last) && !add_block(worker, is_short))
        return NULL;
    /* The one that completed last is used first, so that few buffers are ever touched. */
    struct kn_work_request *wr = KN_CONTAINER(idle->last, struct kn_work_request, queued);
    kn_list_remove(idle, &wr->queued);
    pool->out[is_short]++;
    conn->state->work_requests_out++;
    conn->work_requests++;
    wr->conn = conn;
    wr->completions_left = 1;
    wr->has_failed = false;
    wr->on_complete = NULL;
    wr->parent = NULL;
    return wr;
}

struct kn_work_request *kn_work_request_get(struct kn_fabric_connection *conn, bool urgent)
{
    return get(conn, false, urgent);
}

/* At the limit on locked memory there may be no more short ones, and a long one does as well. */
struct kn_work_request *kn_work_request_get_short(struct kn_fabric_connection *conn, bool urgent)
{
    return get(conn, true, urgent) ?: get(conn, false, urgent);
}

bool kn_work_request_register(struct kn_work_request *wr, const void *base, size_t bytes,
                              unsigned access)
{
    if (!wr->registration)
        wr->registration = kn_registration_acquire(wr->worker->registrations, base, bytes, access);
    return wr->registration;
}

void kn_work_request_set_exposing(struct kn_work_request *wr)
{
    wr->is_exposing = wr->lends_memory = true;
    wr->conn->rgets_out++;
    wr->conn->state->rgets_out++;
}

static void release_registration(struct kn_work_request *wr)
{
    if (!wr->registration)
        return;
    if (kn_unlikely(wr->registration->gpu))
        kn_device_registration_release(wr->registration);
    else
        kn_registration_release(wr->registration);
    wr->registration = NULL;
}

static void give_back(struct kn_work_request *wr)
{
    struct kn_fabric_connection *conn = wr->conn;
    if (kn_likely(!conn->is_abandoned)) {
        wr->worker->pool.out[wr->is_short]--;
        conn->state->work_requests_out--;
        conn->state->rgets_out -= wr->is_exposing;
    }
    conn->work_requests--;
    conn->rgets_out -= wr->is_exposing;
    wr->is_exposing = wr->lends_memory = false;
    wr->conn = NULL;
    kn_list_append(&wr->worker->pool.idle[wr->is_short], &wr->queued);
}

KN_INLINE enum kn_post_status note_post(struct kn_fabric_connection *conn,
                                        struct kn_work_request *wr, enum kn_post_status status,
                                        bool sets_timer)
{
    struct kn_fabric_state *state = conn->state;
    if (status != KN_POSTED) {
        release_registration(wr);
        give_back(wr);
    }
    state->was_refused |= status == KN_NO_ROOM;
    if (state->work_requests_out) {
        if (kn_fabric_count_work(state) && sets_timer)
            kn_expect_progress(state->endpoint);
        /* A thread that sleeps must learn to look after it. */
        kn_endpoint_wake_poller(state->endpoint);
    }
    return status;
}

enum kn_post_status kn_work_request_posted(struct kn_fabric_connection *conn,
                                           struct kn_work_request *wr, enum kn_post_status status)
{
    return note_post(conn, wr, status, true);
}

enum kn_post_status kn_rendezvous_step_posted(struct kn_fabric_connection *conn,
                                              struct kn_work_request *wr,
                                              enum kn_post_status status)
{
    return note_post(conn, wr, status, false);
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

/* Returns its parent, if this has ended it. */
static struct kn_work_request *count_completion(struct kn_work_request *wr)
{
    if (--wr->completions_left)
        return NULL;
    struct kn_fabric_connection *conn = wr->conn;
    if (kn_unlikely(!conn->has_answered))
        kn_fabric_connection_answered(conn);
    conn->injected_bytes = 0;
    release_registration(wr);
    if (wr->on_complete && !wr->has_failed)
        wr->on_complete(wr);
    struct kn_work_request *parent = wr->parent;
    if (parent)
        parent->has_failed |= wr->has_failed;
    give_back(wr);
    return parent;
}

void kn_work_request_complete(struct kn_work_request *wr)
{
    if (!is_handed_over(wr, NULL))
        while (wr)
            wr = count_completion(wr);
}

void kn_work_request_fail(struct kn_work_request *wr, const char *problem)
{
    if (is_handed_over(wr, problem))
        return;
    kn_fabric_connection_fail(wr->conn, KN_FAILURE_MAY_HAVE_EXITED, problem);
    wr->has_failed = wr->conn->may_be_unconnected = true;
    kn_work_request_complete(wr);
}

/* It may never complete, and must not count against other connections' shares. */
static void disown(struct kn_work_request *wr, void *conn)
{
    if (wr->conn != conn)
        return;
    wr->has_failed = true;
    wr->worker->pool.out[wr->is_short]--;
    /* A peer that is still alive must not read what the buffer holds later. */
    if (wr->is_exposing && wr->registration && !wr->registration->gpu)
        kn_registration_invalidate(wr->registration);
}

void kn_work_requests_disown(struct kn_fabric_connection *conn)
{
    conn->is_abandoned = true;
    conn->state->work_requests_out -= conn->work_requests;
    conn->state->rgets_out -= conn->rgets_out;
    if (conn->work_requests)
        kn_work_requests_visit(conn->state->worker, disown, conn);
}

struct search {
    const struct kn_fabric_connection *conn;
    bool is_found;
};

static void look_for_memory(struct kn_work_request *wr, void *argument)
{
    struct search *search = argument;
    search->is_found |= wr->conn == search->conn && wr->lends_memory;
}

bool kn_work_requests_lend_memory(const struct kn_fabric_connection *conn)
{
    struct search search = {conn, false};
    if (conn->work_requests)
        kn_work_requests_visit(conn->state->worker, look_for_memory, &search);
    return search.is_found;
}
