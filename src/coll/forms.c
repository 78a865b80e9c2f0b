/* A nonblocking or persistent collective is recorded as a schedule when it is called, for the
 * segment of its sequence if that exists and for messages if not.
 *
 * The start that is due to set up the segment does so by a schedule of its own, so nothing blocks.
 * That start and all later ones of the sequence are held back until the members have agreed on the
 * outcome. If there is then a segment, each is recorded again from its saved arguments. So every
 * rank runs the same start by the same algorithm, however early or late it learns the outcome. */
#include "coll/forms.h"

#include "base/memory.h"
#include "coll/fault.h"
#include "coll/gpu.h"
#include "coll/reduction.h"
#include "coll/shm/memory.h"
#include "coll/shm/setup.h"
#include "op/float_modes.h"

struct kn_coll_request {
    struct kn_schedule schedule;
    struct kn_comm *comm;
    enum kn_collective kind;
    uint64_t serial;
    /* A bit for each that the schedule uses. */
    unsigned algorithms;
    bool may_have_gpu_data;

    /* The rest is for a call that may use a segment. */
    kn_coll_body *body;
    struct kn_saved_args saved;
    bool is_recorded_for_segment;
    /* Whether the sequence has counted the current start. */
    bool is_counted;
    /* In the sequence's `held_back`. */
    struct kn_link link;
    /* That of a persistent request. */
    struct kn_call_sequence own_sequence;
};

/* See kn_coll_end_synchronizing(). */
static bool is_synchronizing(const struct kn_coll_args *args)
{
    if (args->kind == KN_ALLGATHER || args->kind == KN_ALLTOALL)
        return args->all->shape == KN_BLOCKS_EVEN && !kn_blocks_are_evenly_empty(args->all);
    return args->kind == KN_BARRIER ||
           (args->kind == KN_ALLREDUCE && !kn_reduction_is_empty(args->reduction));
}

int kn_coll_run_blocking(kn_coll_body *body, const struct kn_coll_args *args, struct kn_comm *comm,
                         bool may_have_gpu_data)
{
    if (kn_unlikely(kn_comm_fault(&comm->base)))
        return kn_coll_end_failed_call(comm, kn_fail_for_comm(&comm->base));
    struct kn_executor exec;
    kn_exec_begin(&exec, comm, args->kind, args->root);
    if (kn_unlikely(may_have_gpu_data))
        kn_coll_run_on_any_memory(&exec, body, args, true);
    else
        body(&exec, args);
    if (kn_unlikely(kn_observer))
        kn_algorithms_count(args->kind, exec.algorithms);
    int error = kn_exec_end(&exec);
    if (kn_unlikely(error))
        error = kn_coll_end_failed_call(comm, error);
    return comm->collectives && is_synchronizing(args) ? kn_coll_end_synchronizing(comm, error)
                                                       : error;
}

/* The earlier steps go only afterwards, since they keep open the contexts of their messages. */
static void record(struct kn_coll_request *call, const struct kn_coll_args *args)
{
    struct kn_schedule *schedule = &call->schedule;
    struct kn_steps steps = {0};
    struct kn_executor exec;
    kn_exec_begin_recording(&exec, call->comm, call->kind, call->serial, &steps);
    exec.sequence = schedule->sequence;
    if (kn_unlikely(call->may_have_gpu_data))
        kn_coll_run_on_any_memory(&exec, call->body, args, !schedule->request);
    else
        call->body(&exec, args);
    schedule->recording_error = kn_exec_end(&exec);
    kn_steps_free(&schedule->steps);
    schedule->steps = steps;
    call->algorithms = exec.algorithms;
    if (!exec.wants_segment)
        schedule->sequence = NULL;
    call->is_recorded_for_segment = schedule->sequence && schedule->sequence->node.segment;
}

static void destroy(struct kn_coll_request *call)
{
    kn_steps_free(&call->schedule.steps);
    kn_args_free(&call->saved);
    kn_segment_destroy(call->own_sequence.node.segment);
    free(call);
}

static int release(struct kn_request *request)
{
    destroy(request->state);
    return MPI_SUCCESS;
}

static int start(struct kn_request *request);

static const struct kn_request_class single = {.release = release};
static const struct kn_request_class persistent = {.start = start, .release = release};

static void setup_done(struct kn_request *request, void *argument);

static void start_setup(const struct kn_coll_request *call)
{
    struct kn_call_sequence *sequence = call->schedule.sequence;
    struct kn_coll_request *setup = KN_NEW(struct kn_coll_request);
    struct kn_executor exec;
    kn_exec_begin_recording(&exec, call->comm, KN_SEGMENT_SETUP, call->serial,
                            &setup->schedule.steps);
    kn_segment_set_up(&exec, sequence, &setup->schedule.lacks_data);
    setup->schedule.recording_error = kn_exec_end(&exec);
    setup->schedule.request = kn_request_create(&single, call->comm, setup);
    kn_request_then(setup->schedule.request, setup_done, sequence);
    sequence->is_setting_up = true;
    kn_schedule_start(&setup->schedule);
}

/* For the earliest start of a sequence that has not run yet. Says whether it may now, and if so
 * makes its schedule ready. */
static bool admit(struct kn_coll_request *call)
{
    struct kn_call_sequence *sequence = call->schedule.sequence;
    if (sequence) {
        if (sequence->is_setting_up)
            return false;
        if (!call->is_counted && kn_sequence_count_call(sequence)) {
            call->is_counted = true;
            start_setup(call);
            return false;
        }
        if (sequence->node.segment && !call->is_recorded_for_segment)
            record(call, &call->saved.args);
    }
    if (kn_unlikely(kn_observer))
        kn_algorithms_count(call->kind, call->algorithms);
    return true;
}

/* After a failed attempt, one of the calls that were held back may begin the next. */
static void setup_done(struct kn_request *request, void *argument)
{
    struct kn_call_sequence *sequence = argument;
    const struct kn_coll_request *setup = request->state;
    if (setup->schedule.lacks_data)
        kn_coll_fail_from_now_on((struct kn_comm *)request->owner);
    sequence->is_setting_up = false;
    KN_LIST_FOR_EACH (link, &sequence->held_back) {
        struct kn_coll_request *call = KN_CONTAINER(link, struct kn_coll_request, link);
        if (!admit(call))
            return;
        kn_list_remove(&sequence->held_back, link);
        kn_schedule_start_later(&call->schedule);
    }
}

static int start(struct kn_request *request)
{
    struct kn_coll_request *call = request->state;
    if (call->schedule.reduces)
        call->schedule.float_modes = kn_float_modes();
    call->is_counted = false;
    if (admit(call))
        kn_schedule_start(&call->schedule);
    else
        kn_list_append(&call->schedule.sequence->held_back, &call->link);
    return MPI_SUCCESS;
}

/* A user's operation advances only while its rank is in MPI, and on a segment it would hold up all
 * later calls. So it takes messages. */
static struct kn_call_sequence *sequence_for(struct kn_coll_request *call,
                                             const struct kn_coll_args *args, bool is_persistent)
{
    struct kn_coll_state *state = kn_coll_state(call->comm);
    const struct kn_op *op = args->reduction ? args->reduction->op : NULL;
    if (!state->may_have_segment || args->kind == KN_NEIGHBOR || (op && kn_op_is_users(op)))
        return NULL;
    if (!is_persistent)
        return &state->nonblocking;
    call->own_sequence = kn_sequence_of(kn_local_node_of(call->comm));
    return &call->own_sequence;
}

/* The latest extension of the comm base is kept, or each call would make a context and free it. */
static uint64_t take_serial(struct kn_comm *comm)
{
    struct kn_coll_state *state = kn_coll_state(comm);
    const uint64_t serial = state->scheduled_calls++;
    if (kn_unlikely(kn_serial_tag(serial) == 0) && serial) {
        kn_release(state->extension);
        state->extension = kn_comm_base_extend(&comm->base, serial);
    }
    return serial;
}

int kn_coll_make_request(kn_coll_body *body, const struct kn_coll_args *args, struct kn_comm *comm,
                         struct kn_form form)
{
    const bool is_persistent = form.mode == KN_PERSISTENT;
    struct kn_coll_request *call = KN_NEW(struct kn_coll_request);
    struct kn_schedule *schedule = &call->schedule;
    call->comm = comm;
    call->kind = args->kind;
    call->serial = take_serial(comm);
    call->body = body;
    call->may_have_gpu_data = form.may_have_gpu_data;
    schedule->number = (unsigned)call->serial;
    schedule->reduces = args->reduction;
    schedule->sequence = sequence_for(call, args, is_persistent);
    if (schedule->sequence) {
        kn_args_save(&call->saved, args, comm);
        args = &call->saved.args;
    }
    record(call, args);

    /* A nonblocking call that fails here must still take its place in its sequence. */
    const int error = schedule->recording_error;
    if (error && (is_persistent || !schedule->sequence)) {
        destroy(call);
        return error;
    }
    struct kn_request *request =
        kn_request_create(is_persistent ? &persistent : &single, comm, call);
    schedule->request = request;
    if (error)
        kn_request_then(request, NULL, NULL);
    else
        *form.request = request;
    if (!is_persistent)
        start(request);
    return error;
}
