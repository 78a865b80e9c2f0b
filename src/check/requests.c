#include "check/requests.h"

#include <string.h>

#include "base/memory.h"
#include "check/buffers.h"
#include "check/handles.h"
#include "checked_api.h"

struct followed {
    struct kn_request_class class;
    struct kn_side side;
    struct kn_list buffers;
    struct kn_checked_operation *operation;
    /* From each start until the program has seen it complete. */
    bool is_pending;
    bool is_abandoned;
};

#define TELL_OPERATION(followed, event, ...)                                                       \
    do {                                                                                           \
        if ((followed)->operation && (followed)->operation->class->event)                          \
            (followed)->operation->class->event((followed)->operation, ##__VA_ARGS__);             \
    } while (0)

static int release(struct kn_request *request);

/* NULL for a request that was made before the checker started. */
static struct followed *followed_of(const struct kn_request *request)
{
    const struct kn_request_class *class = request->class;
    while (class && class->release != release)
        class = class->wrapped;
    return class ? KN_CONTAINER(class, struct followed, class) : NULL;
}

static void note_start(struct followed *followed, struct kn_request *request, int rc)
{
    followed->is_pending = rc == MPI_SUCCESS;
    kn_buffers_watch(&followed->buffers);
    if (rc == MPI_SUCCESS)
        kn_buffers_seal(&followed->buffers, KN_BUFFER_READ);
    else
        kn_buffers_abandon(&followed->buffers);
    kn_check_note_activity(&request->object, followed->is_pending);
    TELL_OPERATION(followed, started, rc);
}

static int start(struct kn_request *request)
{
    struct followed *followed = followed_of(request);
    kn_buffers_start(&followed->buffers);
    TELL_OPERATION(followed, starting);
    const int rc = followed->class.wrapped->start(request);
    note_start(followed, request, rc);
    return rc;
}

static int cancel(struct kn_request *request)
{
    struct followed *followed = followed_of(request);
    TELL_OPERATION(followed, cancelling);
    return followed->class.wrapped->cancel(request);
}

static void query(struct kn_request *request)
{
    struct followed *followed = followed_of(request);
    if (followed->class.wrapped->query)
        followed->class.wrapped->query(request);
    if (!followed->is_pending)
        return;
    followed->is_pending = false;
    kn_buffers_end(&followed->buffers);
    kn_check_note_activity(&request->object, false);
    const bool may_hold = strcmp(kn_call, "MPI_Wait") == 0 || strcmp(kn_call, "MPI_Waitall") == 0;
    TELL_OPERATION(followed, completed, may_hold);
}

static int release(struct kn_request *request)
{
    struct followed *followed = followed_of(request);
    if (followed->is_pending)
        TELL_OPERATION(followed, completed, false);
    TELL_OPERATION(followed, destroy);
    kn_buffers_free(&followed->buffers);
    /* Naming the place of each wait would cost an unwinding. */
    if (!followed->is_abandoned)
        kn_check_freed((struct kn_side){followed->side.rank, kn_call, NULL},
                       request->object.exported);
    request->class = followed->class.wrapped;
    free(followed);
    return request->class->release ? request->class->release(request) : MPI_SUCCESS;
}

void kn_check_follow_request(struct kn_checked_call *call, struct kn_request **made)
{
    /* All sends that were over at once share that one. */
    if (*made == &kn_request_done) {
        *made = kn_request_create(kn_request_done.class, NULL, NULL);
        kn_request_complete(*made);
    }
    struct kn_request *request = *made;
    const struct kn_request_class *own = request->class;
    struct followed *followed = KN_NEW(struct followed);
    *followed = (struct followed){.class = {own->start ? start : NULL, own->cancel ? cancel : NULL,
                                            query, .release = release, own},
                                  .side = call->side,
                                  .buffers = call->buffers,
                                  .operation = call->operation};
    request->class = &followed->class;
    if (followed->operation) {
        followed->operation->request = request;
        followed->operation->buffers = &followed->buffers;
    }
    kn_check_made(call, request);
    if (!own->start)
        note_start(followed, request, MPI_SUCCESS);
}

/* The program may learn in other ways that its buffers are free again. */
int kn_checked_request_free(struct kn_checked_call *call, __typeof__(kn_request_free) *core,
                            struct kn_request **request)
{
    struct followed *followed = followed_of(*request);
    if (followed) {
        followed->is_abandoned = true;
        kn_buffers_abandon(&followed->buffers);
        kn_check_freed(call->side, (*request)->object.exported);
        if ((*request)->phase == KN_REQUEST_ACTIVE)
            TELL_OPERATION(followed, abandoned);
    }
    return core(request);
}
