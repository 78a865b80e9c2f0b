/* Generalized requests, whose work the user does. */
#include "base/lock.h"
#include "base/memory.h"
#include "core_api.h"
#include "p2p/request.h"

struct callbacks {
    struct kn_query_callback query;
    MPI_Grequest_free_function *free;
    MPI_Grequest_cancel_function *cancel;
    void *state;
};

static int cancel(struct kn_request *request)
{
    const struct callbacks *user = request->state;
    int rc = MPI_SUCCESS, complete = request->phase == KN_REQUEST_COMPLETE;
    if (user->cancel)
        KN_UNLOCKED(rc = user->cancel(user->state, complete));
    return rc ? kn_fail(rc, "the request's cancel function failed") : rc;
}

static void query(struct kn_request *request)
{
    const struct callbacks *user = request->state;
    if (!user->query.function)
        return;
    request->status = KN_STATUS_EMPTY;
    int rc = user->query.call(user->query.function, user->state, &request->status);
    request->status.error = rc ? kn_fail(rc, "the request's query function failed") : rc;
}

static int release(struct kn_request *request)
{
    struct callbacks *user = request->state;
    int rc = MPI_SUCCESS;
    if (user->free)
        KN_UNLOCKED(rc = user->free(user->state));
    free(user);
    return rc ? kn_fail(rc, "the request's free function failed") : rc;
}

static const struct kn_request_class generalized = {
    .cancel = cancel, .query = query, .release = release};

int kn_grequest_start(struct kn_query_callback query_fn, MPI_Grequest_free_function *free_fn,
                      MPI_Grequest_cancel_function *cancel_fn, void *extra_state,
                      struct kn_request **request)
{
    struct callbacks *user = KN_NEW(struct callbacks);
    *user = (struct callbacks){query_fn, free_fn, cancel_fn, extra_state};
    *request = kn_request_create(&generalized, NULL, user);
    return MPI_SUCCESS;
}

int kn_grequest_complete(struct kn_request *request)
{
    if (kn_request_own_class(request) != &generalized)
        return kn_fail(MPI_ERR_REQUEST, "request did not come from MPI_Grequest_start");
    if (request->phase == KN_REQUEST_COMPLETE)
        return kn_fail(MPI_ERR_REQUEST, "request is already complete");
    /* If the user has freed it, the standard has this call run the free function. */
    if (request->callback) {
        kn_endpoint_add_work(kn_request_endpoint(request), -1);
        return kn_request_destroy(request);
    }
    kn_request_complete(request);
    return MPI_SUCCESS;
}
