#include "coll/executor.h"

#include "base/error.h"
#include "base/memory.h"
#include "object/errhandler.h"
#include "p2p/packet.h"

/* The lowest bit keeps an intercommunicator's traffic on its local communicator apart from that
 * one's own. A label follows, whose detail is the serial of a call that is not blocking. */
static int tag_of(const struct kn_executor *exec, enum kn_collective kind, int root)
{
    enum { ROOTS = 1 << (KN_TAG_NUMBER_SHIFT - KN_KIND_BITS - 1), SPREAD = 40503 };
    struct kn_comm *comm = exec->comm;
    const bool inter = kn_comm_is_inter(comm);
    if (exec->form.mode != KN_BLOCKING)
        return (int)(kn_label(kind, kn_serial_tag(exec->serial)) << 1 | inter);
    const unsigned detail = inter ? 0 : (unsigned)root;
    const unsigned number = comm->blocking_calls * SPREAD + detail / ROOTS +
                            (kind == KN_NEIGHBOR ? kn_coll_state(comm)->neighbor_calls++ : 0);
    return (int)(KN_TAG_IS_NUMBERED | (number << KN_TAG_NUMBER_SHIFT & KN_TAG_NUMBER) |
                 kn_label(kind, detail % ROOTS) << 1 | inter);
}

/* Or each call of a long run would make a context and free it. */
static KN_NOINLINE void keep_extension(struct kn_comm *comm, uint64_t serial)
{
    struct kn_coll_state *state = kn_coll_state(comm);
    kn_release(state->extension);
    state->extension = kn_comm_base_extend(&comm->base, serial);
}

void kn_exec_begin(struct kn_executor *exec, struct kn_comm *comm, struct kn_form form,
                   enum kn_collective kind, int root)
{
    exec->form = form;
    exec->comm = comm;
    exec->serial = form.mode == KN_BLOCKING ? 0 : kn_coll_state(comm)->scheduled_calls++;
    if (kn_unlikely(exec->serial) && kn_serial_tag(exec->serial) == 0)
        keep_extension(comm, exec->serial);
    exec->tag = tag_of(exec, kind, root);
    exec->error = MPI_SUCCESS;
    exec->halted = exec->holding = exec->takes_short = false;
    exec->schedule = form.mode == KN_BLOCKING ? NULL : kn_schedule_create();
    exec->scratch = NULL;
    exec->pending = exec->first_pending;
    exec->pending_capacity = KN_LENGTH(exec->first_pending);
    exec->pending_count = exec->arena_used = 0;
}

int kn_exec_end(struct kn_executor *exec)
{
    if (!exec->schedule) {
        kn_exec_wait(exec);
        if (exec->pending != exec->first_pending)
            free(exec->pending);
    } else if (exec->error) {
        kn_schedule_destroy(exec->schedule);
    } else {
        *exec->form.request = kn_schedule_submit(exec->schedule, exec->scratch, &exec->comm->base,
                                                 exec->form.mode == KN_PERSISTENT);
        return MPI_SUCCESS;
    }
    kn_scratch_release(exec->scratch);
    return exec->error;
}

void kn_exec_note(struct kn_executor *exec, int error)
{
    if (kn_unlikely(error) && !exec->error)
        exec->error = kn_error_capture(error);
}

static void add_pending(struct kn_executor *exec, struct kn_request *request, size_t expected)
{
    if (kn_unlikely(exec->pending_count == exec->pending_capacity)) {
        struct kn_exec_request *full = exec->pending;
        exec->pending_capacity *= 2;
        exec->pending = kn_allocate(exec->pending_capacity, sizeof *full);
        memcpy(exec->pending, full, exec->pending_count * sizeof *full);
        if (full != exec->first_pending)
            free(full);
    }
    exec->pending[exec->pending_count++] = (struct kn_exec_request){request, expected};
}

static struct kn_envelope address(const struct kn_executor *exec, const struct kn_subgroup *group,
                                  int member)
{
    return (struct kn_envelope){group->comm, KN_SUBCONTEXT_COLLECTIVE,
                                kn_subgroup_rank(group, member), exec->tag};
}

static size_t least_of(const struct kn_executor *exec, struct kn_data place)
{
    return exec->takes_short ? 0 : place.bytes;
}

static void add_message(struct kn_executor *exec, enum kn_step_kind kind,
                        struct kn_envelope envelope, struct kn_data data)
{
    envelope.comm = kn_comm_base_extend(envelope.comm, exec->serial);
    kn_schedule_add(exec->schedule,
                    (struct kn_step){kind, .message = {envelope, data, least_of(exec, data)}});
    kn_release(envelope.comm);
}

void kn_exec_send(struct kn_executor *exec, const struct kn_subgroup *group, int to,
                  struct kn_data data)
{
    if (!data.bytes || exec->halted)
        return;
    struct kn_envelope envelope = address(exec, group, to);
    if (exec->schedule)
        add_message(exec, KN_STEP_SEND, envelope, data);
    else if (!kn_try_transmit(&envelope, &data))
        add_pending(exec, kn_post_send(&envelope, &data, KN_SEND_STANDARD), 0);
}

void kn_exec_receive(struct kn_executor *exec, const struct kn_subgroup *group, int from,
                     struct kn_data data)
{
    if (!data.bytes || exec->halted)
        return;
    struct kn_envelope envelope = address(exec, group, from);
    envelope.tag = kn_matched_tag(envelope.subcontext, envelope.tag);
    if (exec->schedule) {
        add_message(exec, KN_STEP_RECEIVE, envelope, data);
        return;
    }
    if (exec->holding)
        add_pending(exec, kn_post_receive(&exec->held_from, &exec->held_data),
                    least_of(exec, exec->held_data));
    exec->holding = true;
    exec->held_from = envelope;
    exec->held_data = data;
}

void kn_exec_wait(struct kn_executor *exec)
{
    if (exec->schedule) {
        kn_schedule_add(exec->schedule, (struct kn_step){.kind = KN_STEP_WAIT});
        return;
    }
    struct kn_status status;
    if (exec->holding) {
        exec->holding = false;
        int error = kn_receive(&exec->held_from, &exec->held_data, &status);
        kn_exec_note(exec, kn_coll_check_arrival(error, &status, least_of(exec, exec->held_data)));
    }
    for (size_t i = 0; i < exec->pending_count; i++) {
        size_t expected = exec->pending[i].expected;
        int error = kn_request_finish(exec->pending[i].request, &status);
        kn_exec_note(exec, kn_coll_check_arrival(error, &status, expected));
    }
    exec->pending_count = 0;
}

void kn_exec_copy(struct kn_executor *exec, struct kn_data to, struct kn_data from)
{
    if (!from.bytes || exec->halted || kn_data_is_same(to, from))
        return;
    if (exec->schedule)
        kn_schedule_add(exec->schedule, (struct kn_step){KN_STEP_COPY, .copy = {to, from}});
    else
        kn_data_copy(&to, &from);
}

int kn_coll_aliased(void)
{
    return kn_fail(MPI_ERR_BUFFER, "sendbuf and recvbuf are the same memory; pass MPI_IN_PLACE");
}

void kn_exec_check_delivery(struct kn_executor *exec, struct kn_data to, struct kn_data from)
{
    if (kn_unlikely(from.bytes > to.bytes || from.bytes < least_of(exec, to)))
        kn_exec_note(exec, kn_coll_mismatch(exec->comm->base.rank, from.bytes, to.bytes));
}

void kn_exec_deliver(struct kn_executor *exec, struct kn_data to, struct kn_data from)
{
    kn_exec_check_delivery(exec, to, from);
    kn_exec_copy(exec, to, from);
}

void kn_exec_combine(struct kn_executor *exec, struct kn_op *op, struct kn_type *type,
                     MPI_Count count, const void *left, const void *right, void *out)
{
    if (!count || exec->halted)
        return;
    if (exec->schedule)
        kn_schedule_add(
            exec->schedule,
            (struct kn_step){KN_STEP_COMBINE, .combine = {op, type, count, left, right, out}});
    else
        kn_op_combine(op, type, count, left, right, out);
}

void *kn_exec_scratch(struct kn_executor *exec, size_t bytes)
{
    if (!exec->schedule && bytes <= sizeof exec->arena - exec->arena_used) {
        char *memory = exec->arena + exec->arena_used;
        exec->arena_used += KN_ROUND_UP(bytes, KN_CACHE_LINE);
        return memory;
    }
    void *memory = kn_scratch_add(&exec->scratch, bytes);
    if (kn_unlikely(!memory)) {
        kn_exec_note(exec, kn_fail(MPI_ERR_NO_MEM, "no memory for %zu bytes of work space", bytes));
        exec->halted = true;
    }
    return memory;
}
