#include "coll/schedule.h"

#include "base/error.h"
#include "base/memory.h"
#include "object/errhandler.h"

struct kn_schedule {
    struct kn_step *steps;
    size_t count, capacity, next;
    /* Messages under way, and one more while advance() runs: a user's operation gives up the lock,
     * and no other thread may go on with the schedule meanwhile. */
    size_t unfinished;
    int error;
    struct kn_scratch *scratch;
    struct kn_request *request;
};

int kn_coll_mismatch(int rank, size_t given, size_t expected)
{
    return kn_fail(given > expected ? MPI_ERR_TRUNCATE : MPI_ERR_NOT_SAME,
                   "rank %d gave %zu bytes where %zu were expected; the ranks' counts and "
                   "datatypes must describe the same amount of data",
                   rank, given, expected);
}

struct kn_schedule *kn_schedule_create(void)
{
    return KN_NEW(struct kn_schedule);
}

static void retain(void *object)
{
    kn_retain(object);
}

static void visit_objects(const struct kn_step *step, void (*visit)(void *))
{
    switch (step->kind) {
    case KN_STEP_SEND:
    case KN_STEP_RECEIVE:
        visit(step->message.envelope.comm);
        visit(step->message.data.type);
        break;
    case KN_STEP_COPY:
        visit(step->copy.to.type);
        visit(step->copy.from.type);
        break;
    case KN_STEP_COMBINE:
        visit(step->combine.op);
        visit(step->combine.type);
        break;
    case KN_STEP_WAIT:
        break;
    }
}

void kn_schedule_add(struct kn_schedule *schedule, struct kn_step step)
{
    if (schedule->count == schedule->capacity) {
        schedule->capacity = 2 * schedule->capacity + 8;
        schedule->steps = kn_reallocate(schedule->steps, schedule->capacity, sizeof step);
    }
    step.schedule = schedule;
    visit_objects(&step, retain);
    schedule->steps[schedule->count++] = step;
}

void kn_schedule_destroy(struct kn_schedule *schedule)
{
    for (size_t i = 0; i < schedule->count; i++)
        visit_objects(&schedule->steps[i], kn_release);
    kn_scratch_release(schedule->scratch);
    free(schedule->steps);
    free(schedule);
}

static void advance(struct kn_schedule *schedule);

/* After a failure the schedule goes on, so that the other ranks are not left waiting. */
static void message_done(struct kn_request *request, void *argument)
{
    const struct kn_step *step = argument;
    struct kn_schedule *schedule = step->schedule;
    int error = request->status.error;
    if (step->kind == KN_STEP_RECEIVE)
        error = kn_coll_check_arrival(error, &request->status, step->message.expected);
    if (kn_unlikely(error) && !schedule->error)
        schedule->error = kn_error_capture(error);
    if (--schedule->unfinished == 0)
        advance(schedule);
}

static void follow(struct kn_request *request, struct kn_step *step)
{
    step->schedule->unfinished++;
    kn_request_then(request, message_done, step);
}

/* Says whether the next step may follow at once. */
static bool run(struct kn_step *step)
{
    const struct kn_envelope *envelope = &step->message.envelope;
    switch (step->kind) {
    case KN_STEP_SEND:
        if (!kn_try_transmit(envelope, &step->message.data))
            follow(kn_post_send(envelope, &step->message.data, KN_SEND_STANDARD), step);
        break;
    case KN_STEP_RECEIVE:
        follow(kn_post_receive(envelope, &step->message.data), step);
        break;
    case KN_STEP_COPY:
        kn_data_copy(&step->copy.to, &step->copy.from);
        break;
    case KN_STEP_COMBINE:
        kn_op_combine(step->combine.op, step->combine.type, step->combine.count, step->combine.left,
                      step->combine.right, step->combine.out);
        break;
    case KN_STEP_WAIT:
        return step->schedule->unfinished == 1;
    }
    return true;
}

static void advance(struct kn_schedule *schedule)
{
    schedule->unfinished++;
    while (schedule->next < schedule->count && run(&schedule->steps[schedule->next++]))
        continue;
    if (--schedule->unfinished == 0) {
        schedule->request->status.error = schedule->error;
        kn_request_complete(schedule->request);
    }
}

static int start(struct kn_request *request)
{
    struct kn_schedule *schedule = request->state;
    schedule->next = 0;
    schedule->error = MPI_SUCCESS;
    advance(schedule);
    return MPI_SUCCESS;
}

static int release(struct kn_request *request)
{
    kn_schedule_destroy(request->state);
    return MPI_SUCCESS;
}

struct kn_request *kn_schedule_submit(struct kn_schedule *schedule, struct kn_scratch *scratch,
                                      struct kn_comm_base *owner, bool persistent)
{
    static const struct kn_request_class once = {.release = release};
    static const struct kn_request_class repeated = {.start = start, .release = release};

    struct kn_request *request = kn_request_create(persistent ? &repeated : &once, owner, schedule);
    schedule->scratch = scratch;
    schedule->request = request;
    if (!persistent)
        advance(schedule);
    return request;
}
