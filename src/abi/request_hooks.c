/* A request with hooks has a class of its own, which adds them to its former class. */
#include "abi/request_hooks.h"

#include "base/memory.h"
#include "core_api.h"
#include "p2p/request.h"

struct hooked {
    struct kn_request_class class;
    struct kn_request_hooks *hooks;
    bool completion_is_due;
};

static int release(struct kn_request *request);

/* The outermost. While one calls the class that it wraps, that is the request's. */
static struct hooked *hooked_of(const struct kn_request *request)
{
    const struct kn_request_class *class = request->class;
    while (class->release != release)
        class = class->wrapped;
    return KN_CONTAINER(class, struct hooked, class);
}

static int start(struct kn_request *request)
{
    const struct kn_request_class *outermost = request->class;
    struct hooked *hooked = hooked_of(request);
    hooked->hooks->starting(hooked->hooks);
    hooked->completion_is_due = true;
    request->class = hooked->class.wrapped;
    const int rc = request->class->start(request);
    request->class = outermost;
    return rc;
}

static void tell_of_completion(struct hooked *hooked)
{
    if (hooked->completion_is_due)
        hooked->hooks->completed(hooked->hooks);
    hooked->completion_is_due = false;
}

static void query(struct kn_request *request)
{
    const struct kn_request_class *outermost = request->class;
    struct hooked *hooked = hooked_of(request);
    request->class = hooked->class.wrapped;
    if (request->class->query)
        request->class->query(request);
    request->class = outermost;
    tell_of_completion(hooked);
}

static int release(struct kn_request *request)
{
    struct hooked *hooked = hooked_of(request);
    request->class = hooked->class.wrapped;
    int rc = request->class->release ? request->class->release(request) : MPI_SUCCESS;
    tell_of_completion(hooked);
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
    *hooked = (struct hooked){*request->class, hooks, !persistent};
    hooked->class.wrapped = request->class;
    hooked->class.start = persistent ? start : NULL;
    hooked->class.query = query;
    hooked->class.release = release;
    request->class = &hooked->class;
    return MPI_SUCCESS;
}
