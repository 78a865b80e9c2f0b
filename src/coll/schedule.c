#include "coll/schedule.h"

#include "base/error.h"
#include "base/memory.h"
#include "coll/bulk.h"
#include "coll/fault.h"
#include "coll/sequence.h"
#include "coll/shm/memory.h"
#include "object/errhandler.h"
#include "object/error_class.h"
#include "op/float_modes.h"

int kn_coll_mismatch(int rank, size_t given, size_t expected)
{
    given &= ~KN_DECLARES_OFFER;
    return kn_fail(given > expected ? MPI_ERR_TRUNCATE : MPI_ERR_NOT_SAME,
                   "rank %d gave %zu bytes where %zu were expected; the ranks' counts and "
                   "datatypes must describe the same amount of data",
                   rank, given, expected);
}

int kn_coll_missing_data(void)
{
    return kn_fail(MPI_ERR_PROC_ABORTED,
                   "a member of the communicator has failed, so the result is incomplete");
}

int kn_coll_failed_arrival(int error, const struct kn_status *status, size_t expected,
                           bool *lacks_data)
{
    if (error == MPI_SUCCESS)
        error = status->bytes ? kn_coll_mismatch(status->source, (size_t)status->bytes, expected)
                              : kn_coll_missing_data();
    const int class = kn_error_class_of(error);
    *lacks_data |= expected && class != MPI_ERR_TRUNCATE && class != MPI_ERR_NOT_SAME;
    return error;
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
    case KN_STEP_SEGMENT_CALL:
    case KN_STEP_FUNCTION:
        break;
    }
}

void kn_steps_add(struct kn_steps *steps, struct kn_step step)
{
    if (steps->count == steps->capacity) {
        steps->capacity = 2 * steps->capacity + 8;
        steps->list = kn_reallocate(steps->list, steps->capacity, sizeof step);
    }
    visit_objects(&step, retain);
    steps->segment_calls += step.kind == KN_STEP_SEGMENT_CALL;
    steps->list[steps->count++] = step;
}

void kn_steps_free(struct kn_steps *steps)
{
    for (size_t i = 0; i < steps->count; i++)
        visit_objects(&steps->list[i], kn_release);
    kn_scratch_release(steps->scratch);
    free(steps->list);
}

static void advance(struct kn_schedule *schedule);

/* After a failure the schedule goes on, so that the other ranks are not left waiting. */
static void note_error(struct kn_schedule *schedule, int error)
{
    if (kn_unlikely(error) && !schedule->error)
        schedule->error = kn_error_capture(error);
}

static struct kn_comm_base *comm_of(const struct kn_schedule *schedule)
{
    return (struct kn_comm_base *)schedule->request->owner;
}

static KN_COLD void note_fault(struct kn_schedule *schedule, const struct kn_comm_base *comm)
{
    schedule->lacks_data = true;
    note_error(schedule, kn_fail_for_comm(comm));
}

static void message_done(struct kn_request *request, void *argument)
{
    const struct kn_step *step = argument;
    struct kn_schedule *schedule = step->schedule;
    int error = request->status.error;
    if (step->kind == KN_STEP_RECEIVE)
        error = kn_coll_check_arrival(error, &request->status, step->message.expected,
                                      &schedule->lacks_data);
    note_error(schedule, error);
    if (--schedule->unfinished == 0) {
        schedule->unfinished = 1;
        advance(schedule);
    }
}

static void follow(struct kn_schedule *schedule, struct kn_request *request, struct kn_step *step)
{
    step->schedule = schedule;
    schedule->unfinished++;
    kn_request_then(request, message_done, step);
}

static void start_send(struct kn_schedule *schedule, struct kn_step *step)
{
    static const struct kn_data nothing;
    const struct kn_envelope *to = &step->message.envelope;
    const struct kn_data *data = kn_unlikely(schedule->lacks_data) ? &nothing : &step->message.data;
    if (!kn_try_transmit(to, data))
        follow(schedule, kn_post_send(to, data, KN_SEND_STANDARD), step);
}

/* That of the schedule's current or next call. */
static struct kn_segment *segment_of(const struct kn_schedule *schedule)
{
    return kn_sequence_segment(schedule->sequence, schedule->segment_calls_made);
}

static int stage_of(const struct kn_schedule *schedule)
{
    return kn_sequence_stage(schedule->sequence, schedule->segment_calls_made);
}

static bool run_task(struct kn_task *task)
{
    struct kn_schedule *schedule = KN_CONTAINER(task, struct kn_schedule, task);
    if (schedule->phase == KN_SCHEDULE_WAITS_FOR_MEMBER &&
        !kn_segment_can_resume(segment_of(schedule))) {
        struct kn_segment *segment = segment_of(schedule);
        if (!kn_segment_waits_in_vain(segment)) {
            kn_task_enqueue(kn_held_endpoint(), task);
            return false;
        }
        /* A member may have done its part just before it went. */
        if (!kn_segment_can_resume(segment))
            kn_segment_leave(segment);
    }
    advance(schedule);
    return true;
}

static void add_task(struct kn_schedule *schedule)
{
    schedule->task =
        (struct kn_task){.run = run_task,
                         .runs_user_code = schedule->phase == KN_SCHEDULE_WAITS_FOR_APPLICATION,
                         .follows_peers = schedule->phase == KN_SCHEDULE_WAITS_FOR_MEMBER};
    kn_task_add(kn_held_endpoint(), &schedule->task);
}

static void pass_turn(struct kn_schedule *schedule, int stage)
{
    struct kn_list *queue = &schedule->sequence->queues[stage];
    kn_list_remove(queue, &schedule->turns[stage].link);
    if (!queue->first)
        return;
    struct kn_schedule *next = KN_CONTAINER(queue->first, struct kn_turn, link)->schedule;
    if (next->phase == KN_SCHEDULE_WAITS_FOR_TURN && stage_of(next) == stage) {
        next->phase = KN_SCHEDULE_RUNNABLE;
        add_task(next);
    }
}

/* Says whether the call is over. If it is not, the schedule's task will come back to it. */
static bool run_segment_call(struct kn_schedule *schedule, const struct kn_segment_call *call)
{
    struct kn_call_sequence *sequence = schedule->sequence;
    struct kn_segment *segment = segment_of(schedule);
    const int stage = stage_of(schedule);
    if (sequence->queues[stage].first != &schedule->turns[stage].link) {
        schedule->phase = KN_SCHEDULE_WAITS_FOR_TURN;
        return false;
    }
    if (kn_unlikely(schedule->lacks_data) && schedule->phase != KN_SCHEDULE_WAITS_FOR_MEMBER)
        kn_segment_mark_incomplete(segment);
    if (kn_unlikely(segment->has_left)) {
        note_fault(schedule, segment->comm);
        schedule->phase = KN_SCHEDULE_RUNNABLE;
    } else if (kn_unlikely(schedule->recording_error) && !call->is_unconditional) {
        kn_segment_skip_call(segment);
    } else {
        if (schedule->phase == KN_SCHEDULE_WAITS_FOR_MEMBER) {
            kn_segment_resume(segment);
        } else {
            sequence->number = schedule->number;
            call->start(call->args, call->state);
        }
        const int outcome = call->advance(call->args, call->state);
        if (outcome == KN_AGAIN) {
            schedule->phase = KN_SCHEDULE_WAITS_FOR_MEMBER;
            add_task(schedule);
            return false;
        }
        note_error(schedule, outcome);
        if (kn_unlikely(kn_segment_was_incomplete(segment))) {
            schedule->lacks_data = true;
            note_error(schedule, kn_coll_missing_data());
        }
        schedule->phase = KN_SCHEDULE_RUNNABLE;
    }
    if (++schedule->segment_calls_made == schedule->steps.segment_calls ||
        stage_of(schedule) != stage)
        pass_turn(schedule, stage);
    return true;
}

enum step_outcome { STEP_DONE, STEP_WAITS_FOR_MESSAGES, STEP_POSTPONED };

static enum step_outcome run_step(struct kn_schedule *schedule, struct kn_step *step)
{
    if (kn_unlikely(schedule->recording_error) && step->kind != KN_STEP_SEGMENT_CALL)
        return STEP_DONE;
    const struct kn_envelope *envelope = &step->message.envelope;
    switch (step->kind) {
    case KN_STEP_SEND:
        start_send(schedule, step);
        break;
    case KN_STEP_RECEIVE:
        follow(schedule, kn_post_receive(envelope, &step->message.data), step);
        break;
    case KN_STEP_WAIT:
        return schedule->unfinished > 1 ? STEP_WAITS_FOR_MESSAGES : STEP_DONE;
    case KN_STEP_COPY:
        note_error(schedule, kn_coll_copy_any(&step->copy.to, &step->copy.from, schedule->error,
                                              &schedule->lacks_data));
        break;
    case KN_STEP_COMBINE:
        if (kn_unlikely(schedule->lacks_data)) {
            schedule->phase = KN_SCHEDULE_RUNNABLE;
            break;
        }
        if (kn_op_is_users(step->combine.op) && kn_is_progress_thread()) {
            schedule->phase = KN_SCHEDULE_WAITS_FOR_APPLICATION;
            add_task(schedule);
            return STEP_POSTPONED;
        }
        schedule->phase = KN_SCHEDULE_RUNNABLE;
        note_error(schedule,
                   kn_coll_combine_any(step->combine.op, step->combine.type, step->combine.count,
                                       step->combine.left, step->combine.right, step->combine.out,
                                       &schedule->lacks_data));
        break;
    case KN_STEP_SEGMENT_CALL:
        return run_segment_call(schedule, &step->segment_call) ? STEP_DONE : STEP_POSTPONED;
    case KN_STEP_FUNCTION:
        step->function.run(step->function.argument);
        break;
    }
    return STEP_DONE;
}

/* Says whether the schedule is complete. */
static bool run_steps(struct kn_schedule *schedule)
{
    for (; schedule->next < schedule->steps.count; schedule->next++) {
        const enum step_outcome outcome = run_step(schedule, &schedule->steps.list[schedule->next]);
        if (outcome == STEP_POSTPONED)
            return false;
        if (outcome == STEP_WAITS_FOR_MESSAGES)
            break;
    }
    return --schedule->unfinished == 0;
}

static bool complete_with_error(struct kn_task *task)
{
    struct kn_schedule *schedule = KN_CONTAINER(task, struct kn_schedule, task);
    const struct kn_comm_base *comm = comm_of(schedule);
    if (kn_coll_awaits_cause(comm, schedule->error, schedule->cause_deadline)) {
        kn_task_add(kn_held_endpoint(), task);
        return false;
    }
    schedule->request->status.error = kn_error_capture(kn_coll_with_cause(comm, schedule->error));
    kn_request_complete(schedule->request);
    return true;
}

static void advance(struct kn_schedule *schedule)
{
    const uint32_t wanted_modes = schedule->float_modes;
    const uint32_t own_modes = schedule->reduces ? kn_float_modes() : wanted_modes;
    if (kn_unlikely(own_modes != wanted_modes))
        kn_set_float_modes(wanted_modes);
    const bool is_complete = run_steps(schedule);
    if (kn_unlikely(own_modes != wanted_modes))
        kn_set_float_modes(own_modes);
    if (!is_complete)
        return;
    if (kn_unlikely(schedule->error)) {
        schedule->task.run = complete_with_error;
        schedule->task.runs_user_code = schedule->task.follows_peers = false;
        schedule->cause_deadline = kn_coll_cause_deadline();
        complete_with_error(&schedule->task);
        return;
    }
    schedule->request->status.error = MPI_SUCCESS;
    kn_request_complete(schedule->request);
}

static void rewind_steps(struct kn_schedule *schedule)
{
    schedule->next = 0;
    schedule->unfinished = 1;
    schedule->phase = KN_SCHEDULE_RUNNABLE;
    schedule->error = schedule->recording_error;
    schedule->lacks_data = false;
    schedule->segment_calls_made = 0;
    const unsigned calls = schedule->steps.segment_calls;
    for (int stage = 0; calls && stage <= kn_sequence_stage(schedule->sequence, calls - 1);
         stage++) {
        schedule->turns[stage].schedule = schedule;
        kn_list_append(&schedule->sequence->queues[stage], &schedule->turns[stage].link);
    }
    if (kn_unlikely(kn_comm_fault(comm_of(schedule))))
        note_fault(schedule, comm_of(schedule));
}

void kn_schedule_start(struct kn_schedule *schedule)
{
    rewind_steps(schedule);
    advance(schedule);
}

void kn_schedule_start_later(struct kn_schedule *schedule)
{
    rewind_steps(schedule);
    add_task(schedule);
}
