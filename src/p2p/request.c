#include "p2p/request.h"

#include "base/memory.h"
#include "core_api.h"
#include "object/errhandler.h"
#include "p2p/failure.h"
#include "p2p/takeover.h"

static int cancel_nothing(struct kn_request *request)
{
    return MPI_SUCCESS;
}

static const struct kn_request_class done_class = {.cancel = cancel_nothing};

struct kn_request kn_request_done = {
    .object.kind = KN_REQUEST,
    .phase = KN_REQUEST_COMPLETE,
    .class = &done_class,
    .status = {.source = MPI_ANY_SOURCE, .tag = MPI_ANY_TAG},
};

KN_AT_LOAD void give_done_request_a_handle(void)
{
    kn_object_assign_handle(&kn_request_done.object);
}

enum { BATCH = 32 };

struct pool {
    struct kn_request **batches;
    size_t count;
};

static struct pool *pool_of(struct kn_endpoint *endpoint)
{
    return kn_endpoint_state(endpoint, KN_STATE_REQUESTS, sizeof(struct pool));
}

size_t kn_request_pool_size(struct kn_endpoint *endpoint)
{
    return pool_of(endpoint)->count * BATCH;
}

struct kn_request *kn_request_in_pool(struct kn_endpoint *endpoint, size_t place)
{
    struct kn_request *request = &pool_of(endpoint)->batches[place / BATCH][place % BATCH];
    return request->object.kind == KN_REQUEST ? request : NULL;
}

/* Spares are linked through `state`. */
static KN_NOINLINE void make_spares(struct kn_endpoint *endpoint)
{
    struct pool *pool = pool_of(endpoint);
    struct kn_request *batch = kn_allocate_aligned(BATCH * sizeof *batch);
    if (!(pool->count & (pool->count - 1)))
        pool->batches = kn_reallocate(pool->batches, 2 * pool->count, sizeof *pool->batches);
    pool->batches[pool->count++] = batch;
    for (int i = BATCH - 1; i >= 0; i--) {
        batch[i].object.lock = &endpoint->lock;
        kn_object_assign_handle(&batch[i].object);
        batch[i].state = endpoint->spare_requests;
        endpoint->spare_requests = &batch[i];
    }
}

KN_HOT struct kn_request *kn_request_take_spare(struct kn_endpoint *endpoint,
                                                const struct kn_request_class *class, void *owner)
{
    if (kn_unlikely(!endpoint->spare_requests))
        make_spares(endpoint);
    struct kn_request *request = endpoint->spare_requests;
    endpoint->spare_requests = request->state;
    request->owner = kn_retain_locked(owner);
    request->object.kind = KN_REQUEST;
    request->phase = class->start ? KN_REQUEST_INACTIVE : KN_REQUEST_ACTIVE;
    request->class = class;
    request->callback = NULL;
    return request;
}

KN_HOT struct kn_request *kn_request_create(const struct kn_request_class *class, void *owner,
                                            void *state)
{
    struct kn_request *request = kn_request_take_spare(kn_held_endpoint(), class, owner);
    request->status = KN_STATUS_EMPTY;
    request->state = state;
    return request;
}

int kn_transfer_release(struct kn_request *request)
{
    kn_release(request->destination.data.type);
    return MPI_SUCCESS;
}

KN_INLINE void recycle(struct kn_request *request, struct kn_endpoint *endpoint)
{
    struct kn_object *owner = request->owner;
    struct kn_request *next = endpoint->spare_requests;
    kn_object_renew_handle(&request->object);
    request->object.kind = KN_NO_KIND;
    request->state = next;
    endpoint->spare_requests = request;
    kn_release_locked(owner);
}

KN_HOT bool kn_request_destroy_if_plain(struct kn_request *request, struct kn_endpoint *endpoint)
{
    if (kn_unlikely(request->class != &kn_contiguous_receive) ||
        kn_unlikely(request->phase != KN_REQUEST_COMPLETE) || kn_unlikely(request->status.error))
        return false;
    recycle(request, endpoint);
    return true;
}

KN_HOT int kn_request_destroy(struct kn_request *request)
{
    if (request == &kn_request_done)
        return MPI_SUCCESS;
    int rc = MPI_SUCCESS;
    if (kn_likely(request->class->release == kn_transfer_release))
        rc = kn_transfer_release(request);
    else if (request->class->release)
        rc = request->class->release(request);
    recycle(request, kn_request_endpoint(request));
    return rc;
}

static bool run_callback(struct kn_task *task)
{
    struct kn_request *request = KN_CONTAINER(task, struct kn_request, task);
    kn_endpoint_add_work(kn_request_endpoint(request), -1);
    request->callback(request, request->argument);
    kn_request_destroy(request);
    return true;
}

static KN_NOINLINE void queue_callback(struct kn_request *request)
{
    request->task = (struct kn_task){.run = run_callback};
    kn_task_enqueue(kn_request_endpoint(request), &request->task);
}

KN_HOT void kn_request_complete_on(struct kn_endpoint *endpoint, struct kn_request *request)
{
    __atomic_store_n(&request->phase, KN_REQUEST_COMPLETE, __ATOMIC_RELAXED);
    if (kn_unlikely(request->callback))
        queue_callback(request);
    if (kn_unlikely(endpoint->has_sleepers))
        kn_wake_for_request(endpoint, request);
}

int kn_request_finish(struct kn_request *request, struct kn_status *status)
{
    KN_WAIT_FOR_AND_THEN(.request = request, request->phase == KN_REQUEST_COMPLETE,
                         request->phase == KN_REQUEST_COMPLETE || kn_fail_if_interrupted(request));
    int rc = request->status.error;
    if (status)
        *status = request->status;
    kn_request_destroy(request);
    return kn_likely(rc == MPI_SUCCESS) ? rc : kn_error_claim(rc);
}

static void do_nothing(struct kn_request *request, void *argument)
{
}

void kn_request_then(struct kn_request *request, void (*callback)(struct kn_request *, void *),
                     void *argument)
{
    request->callback = callback ? callback : do_nothing;
    request->argument = argument;
    if (request->phase == KN_REQUEST_COMPLETE)
        kn_request_complete(request);
    else
        kn_fail_if_interrupted(request);
    kn_endpoint_add_work(kn_request_endpoint(request), 1);
    kn_expect_progress(kn_request_endpoint(request));
}

int kn_request_blame_owner(const struct kn_request *request, int rc)
{
    if (rc != MPI_SUCCESS && request->owner)
        kn_blame(request->owner);
    return rc;
}

int kn_request_start(struct kn_request *request)
{
    if (kn_unlikely(!request->class->start))
        return kn_request_blame_owner(request,
                                      kn_fail(MPI_ERR_REQUEST, "request is not persistent"));
    if (kn_unlikely(request->phase != KN_REQUEST_INACTIVE))
        return kn_request_blame_owner(request,
                                      kn_fail(MPI_ERR_REQUEST, "request is already active"));
    request->phase = KN_REQUEST_ACTIVE;
    request->status = KN_STATUS_EMPTY;
    int rc = request->class->start(request);
    if (rc != MPI_SUCCESS)
        request->phase = KN_REQUEST_INACTIVE;
    kn_takeover_review_slowly(kn_request_endpoint(request));
    return kn_request_blame_owner(request, rc);
}

int kn_start(struct kn_request **request)
{
    return kn_request_start(*request);
}

int kn_cancel(struct kn_request **handle)
{
    struct kn_request *request = *handle;
    if (!request->class->cancel)
        return kn_request_blame_owner(
            request, kn_fail(MPI_ERR_REQUEST, "request is of a kind that cannot be cancelled"));
    if (request->phase == KN_REQUEST_INACTIVE)
        return kn_request_blame_owner(request,
                                      kn_fail(MPI_ERR_REQUEST, "request has not been started"));
    return kn_request_blame_owner(request, request->class->cancel(request));
}

int kn_request_free(struct kn_request **handle)
{
    struct kn_request *request = *handle;
    *handle = NULL;
    if (request->phase != KN_REQUEST_ACTIVE)
        return kn_request_destroy(request);
    /* A generalized request, which has a query and no owner, still needs MPI_Grequest_complete. */
    if (!request->class->query || request->owner)
        kn_object_invalidate_handle(&request->object);
    kn_request_then(request, NULL, NULL);
    return MPI_SUCCESS;
}
