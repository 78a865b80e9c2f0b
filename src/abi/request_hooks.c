/* A request with hooks has a class of its own, which adds them to its former class. */
#include "abi/request_hooks.h"

#include "base/memory.h"
#include "core_api.h"
#include "p2p/request.h"

struct hooked {
    struct kn_request_class class;
    const struct kn_request_class *former;
    struct kn_request_hooks *hooks;
    bool completion_is_due;
};

static struct hooked *hooked_of(const struct kn_request *request)
{
    return KN_CONTAINER(request->class, struct hooked, class);
}

static int start(struct kn_request *request)
{
    struct hooked *hooked = hooked_of(request);
    hooked->hooks->starting(hooked->hooks);
    hooked->completion_is_due = true;
    return hooked->former->start(request);
}

static void tell_of_completion(struct hooked *hooked)
{
    if (hooked->completion_is_due)
        hooked->hooks->completed(hooked->hooks);
    hooked->completion_is_due = false;
}

static void query(struct kn_request *request)
{
    struct hooked *hooked = hooked_of(request);
    if (hooked->former->query)
        hooked->former->query(request);
    tell_of_completion(hooked);
}

static int release(struct kn_request *request)
{
    struct hooked *hooked = hooked_of(request);
    tell_of_completion(hooked);
    request->class = hooked->former;
    int rc = request->class->release ? request->class->release(request) : MPI_SUCCESS;
    hooked->hooks->released(hooked->hooks);
    free(hooked);
    return rc;
}

int kn_request_add_hooks(struct kn_request *request, struct kn_request_hooks *hooks)
{
    if (request == &kn_request_done) {
        hooks->completed(hooks);
        hooks->released(hooks);
        return MPI_SUCCESS;
    }
    bool persistent = request->class->start;
    struct hooked *hooked = KN_NEW(struct hooked);
    *hooked = (struct hooked){*request->class, request->class, hooks, !persistent};
    hooked->class.start = persistent ? start : NULL;
    hooked->class.query = query;
    hooked->class.release = release;
    request->class = &hooked->class;
    return MPI_SUCCESS;
}
