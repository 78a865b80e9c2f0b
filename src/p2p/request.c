#include "p2p/request.h"

#include "base/memory.h"
#include "core_api.h"
#include "object/errhandler.h"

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

/* Linked through `state`. */
static struct kn_request *spares;
static struct kn_list due;

static KN_NOINLINE void make_spares(void)
{
    enum { BATCH = 32 };
    struct kn_request *batch = kn_allocate_aligned(BATCH * sizeof *batch);
    for (int i = BATCH - 1; i >= 0; i--) {
        kn_object_assign_handle(&batch[i].object);
        batch[i].state = spares;
        spares = &batch[i];
    }
}

KN_HOT struct kn_request *kn_request_create(const struct kn_request_class *class, void *owner,
                                            void *state)
{
    if (kn_unlikely(!spares))
        make_spares();
    struct kn_request *request = spares;
    spares = request->state;
    request->object.kind = KN_REQUEST;
    request->phase = class->start ? KN_REQUEST_INACTIVE : KN_REQUEST_ACTIVE;
    request->class = class;
    request->owner = kn_retain(owner);
    request->status = KN_STATUS_EMPTY;
    request->callback = NULL;
    request->state = state;
    return request;
}

int kn_transfer_release(struct kn_request *request)
{
    kn_release(request->destination.data.type);
    return MPI_SUCCESS;
}

KN_INLINE void recycle(struct kn_request *request)
{
    struct kn_object *owner = request->owner;
    request->object.kind = KN_NO_KIND;
    request->state = spares;
    spares = request;
    kn_object_renew_handle(&request->object);
    kn_release(owner);
}

KN_HOT bool kn_request_destroy_if_plain(struct kn_request *request)
{
    if (kn_unlikely(request->class != &kn_single_receive) ||
        kn_unlikely(request->phase != KN_REQUEST_COMPLETE) || kn_unlikely(request->status.error) ||
        kn_unlikely(request->destination.data.type))
        return false;
    recycle(request);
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
    recycle(request);
    return rc;
}

KN_HOT void kn_request_complete(struct kn_request *request)
{
    request->phase = KN_REQUEST_COMPLETE;
    if (kn_unlikely(request->callback))
        kn_list_append(&due, &request->link);
    kn_wake_threads();
}

int kn_request_finish(struct kn_request *request, struct kn_status *status)
{
    KN_WAIT_FOR(.request = request, request->phase == KN_REQUEST_COMPLETE);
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
}

static KN_NOINLINE bool run_due_callbacks(void)
{
    while (due.first) {
        struct kn_request *request = KN_CONTAINER(due.first, struct kn_request, link);
        kn_list_remove(&due, &request->link);
        request->callback(request, request->argument);
        kn_request_destroy(request);
    }
    return true;
}

KN_HOT bool kn_requests_run_callbacks(void)
{
    return kn_unlikely(due.first) && run_due_callbacks();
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
        kn_object_withdraw_handle(&request->object);
    kn_request_then(request, NULL, NULL);
    return MPI_SUCCESS;
}
