#include "coll/plan.h"

#include "base/error.h"
#include "base/memory.h"
#include "object/errhandler.h"
#include "p2p/packet.h"

/* The lowest bit keeps an intercommunicator's traffic on its local communicator apart from that
 * one's own. A topic follows, whose detail is the serial of a call that is not blocking. */
static int tag_of(const struct kn_plan *plan, enum kn_collective kind, int root)
{
    enum { ROOTS = 1 << (KN_TAG_NUMBER_SHIFT - KN_KIND_BITS - 1), SPREAD = 40503 };
    struct kn_comm *comm = plan->comm;
    const bool inter = kn_comm_is_inter(comm);
    if (plan->form.mode != KN_BLOCKING)
        return (int)(kn_topic(kind, kn_serial_tag(plan->serial)) << 1 | inter);
    const unsigned detail = inter ? 0 : (unsigned)root;
    const unsigned number = comm->blocking_calls * SPREAD + detail / ROOTS +
                            (kind == KN_NEIGHBOR ? kn_coll_state(comm)->neighbor_calls++ : 0);
    return (int)(KN_TAG_IS_NUMBERED | (number << KN_TAG_NUMBER_SHIFT & KN_TAG_NUMBER) |
                 kn_topic(kind, detail % ROOTS) << 1 | inter);
}

/* Or each call of a long run would make a context and free it. */
static KN_NOINLINE void keep_extension(struct kn_comm *comm, uint64_t serial)
{
    struct kn_coll_state *state = kn_coll_state(comm);
    kn_release(state->extension);
    state->extension = kn_comm_base_extend(&comm->base, serial);
}

void kn_plan_begin(struct kn_plan *plan, struct kn_comm *comm, struct kn_form form,
                   enum kn_collective kind, int root)
{
    plan->form = form;
    plan->comm = comm;
    plan->serial = form.mode == KN_BLOCKING ? 0 : kn_coll_state(comm)->scheduled_calls++;
    if (kn_unlikely(plan->serial) && kn_serial_tag(plan->serial) == 0)
        keep_extension(comm, plan->serial);
    plan->tag = tag_of(plan, kind, root);
    plan->error = MPI_SUCCESS;
    plan->halted = plan->holding = plan->takes_short = false;
    plan->schedule = form.mode == KN_BLOCKING ? NULL : kn_schedule_create();
    plan->scratch = NULL;
    plan->pending = plan->first_pending;
    plan->pending_capacity = KN_LENGTH(plan->first_pending);
    plan->pending_count = plan->arena_used = 0;
}

int kn_plan_end(struct kn_plan *plan)
{
    if (!plan->schedule) {
        kn_plan_wait(plan);
        if (plan->pending != plan->first_pending)
            free(plan->pending);
    } else if (plan->error) {
        kn_schedule_destroy(plan->schedule);
    } else {
        *plan->form.request = kn_schedule_submit(plan->schedule, plan->scratch, &plan->comm->base,
                                                 plan->form.mode == KN_PERSISTENT);
        return MPI_SUCCESS;
    }
    kn_scratch_release(plan->scratch);
    return plan->error;
}

void kn_plan_note(struct kn_plan *plan, int error)
{
    if (kn_unlikely(error) && !plan->error)
        plan->error = kn_error_capture(error);
}

static void add_pending(struct kn_plan *plan, struct kn_request *request, size_t expected)
{
    if (kn_unlikely(plan->pending_count == plan->pending_capacity)) {
        struct kn_pending *full = plan->pending;
        plan->pending_capacity *= 2;
        plan->pending = kn_allocate(plan->pending_capacity, sizeof *full);
        memcpy(plan->pending, full, plan->pending_count * sizeof *full);
        if (full != plan->first_pending)
            free(full);
    }
    plan->pending[plan->pending_count++] = (struct kn_pending){request, expected};
}

static struct kn_envelope address(const struct kn_plan *plan, const struct kn_team *team,
                                  int member)
{
    return (struct kn_envelope){team->comm, KN_SUBCONTEXT_COLLECTIVE, kn_team_rank(team, member),
                                plan->tag};
}

static size_t least_of(const struct kn_plan *plan, struct kn_data place)
{
    return plan->takes_short ? 0 : place.bytes;
}

static void add_message(struct kn_plan *plan, enum kn_step_kind kind, struct kn_envelope envelope,
                        struct kn_data data)
{
    envelope.comm = kn_comm_base_extend(envelope.comm, plan->serial);
    kn_schedule_add(plan->schedule,
                    (struct kn_step){kind, .message = {envelope, data, least_of(plan, data)}});
    kn_release(envelope.comm);
}

void kn_plan_send(struct kn_plan *plan, const struct kn_team *team, int to, struct kn_data data)
{
    if (!data.bytes || plan->halted)
        return;
    struct kn_envelope envelope = address(plan, team, to);
    if (plan->schedule)
        add_message(plan, KN_STEP_SEND, envelope, data);
    else if (!kn_try_transmit(&envelope, &data))
        add_pending(plan, kn_post_send(&envelope, &data, KN_SEND_STANDARD), 0);
}

void kn_plan_receive(struct kn_plan *plan, const struct kn_team *team, int from,
                     struct kn_data data)
{
    if (!data.bytes || plan->halted)
        return;
    struct kn_envelope envelope = address(plan, team, from);
    envelope.tag = kn_matched_tag(envelope.subcontext, envelope.tag);
    if (plan->schedule) {
        add_message(plan, KN_STEP_RECEIVE, envelope, data);
        return;
    }
    if (plan->holding)
        add_pending(plan, kn_post_receive(&plan->held_from, &plan->held_data),
                    least_of(plan, plan->held_data));
    plan->holding = true;
    plan->held_from = envelope;
    plan->held_data = data;
}

void kn_plan_wait(struct kn_plan *plan)
{
    if (plan->schedule) {
        kn_schedule_add(plan->schedule, (struct kn_step){.kind = KN_STEP_WAIT});
        return;
    }
    struct kn_status status;
    if (plan->holding) {
        plan->holding = false;
        int error = kn_receive(&plan->held_from, &plan->held_data, &status);
        kn_plan_note(plan, kn_coll_check_arrival(error, &status, least_of(plan, plan->held_data)));
    }
    for (size_t i = 0; i < plan->pending_count; i++) {
        size_t expected = plan->pending[i].expected;
        int error = kn_request_finish(plan->pending[i].request, &status);
        kn_plan_note(plan, kn_coll_check_arrival(error, &status, expected));
    }
    plan->pending_count = 0;
}

void kn_plan_copy(struct kn_plan *plan, struct kn_data to, struct kn_data from)
{
    if (!from.bytes || plan->halted || kn_data_is_same(to, from))
        return;
    if (plan->schedule)
        kn_schedule_add(plan->schedule, (struct kn_step){KN_STEP_COPY, .copy = {to, from}});
    else
        kn_data_copy(&to, &from);
}

int kn_coll_aliased(void)
{
    return kn_fail(MPI_ERR_BUFFER, "sendbuf and recvbuf are the same memory; pass MPI_IN_PLACE");
}

void kn_plan_check_delivery(struct kn_plan *plan, struct kn_data to, struct kn_data from)
{
    if (kn_unlikely(from.bytes > to.bytes || from.bytes < least_of(plan, to)))
        kn_plan_note(plan, kn_coll_mismatch(plan->comm->base.rank, from.bytes, to.bytes));
}

void kn_plan_deliver(struct kn_plan *plan, struct kn_data to, struct kn_data from)
{
    kn_plan_check_delivery(plan, to, from);
    kn_plan_copy(plan, to, from);
}

void kn_plan_combine(struct kn_plan *plan, struct kn_op *op, struct kn_type *type, MPI_Count count,
                     const void *left, const void *right, void *out)
{
    if (!count || plan->halted)
        return;
    if (plan->schedule)
        kn_schedule_add(
            plan->schedule,
            (struct kn_step){KN_STEP_COMBINE, .combine = {op, type, count, left, right, out}});
    else
        kn_op_combine(op, type, count, left, right, out);
}

void *kn_plan_scratch(struct kn_plan *plan, size_t bytes)
{
    if (!plan->schedule && bytes <= sizeof plan->arena - plan->arena_used) {
        char *memory = plan->arena + plan->arena_used;
        plan->arena_used += KN_ROUND_UP(bytes, KN_CACHE_LINE);
        return memory;
    }
    void *memory = kn_scratch_add(&plan->scratch, bytes);
    if (kn_unlikely(!memory)) {
        kn_plan_note(plan, kn_fail(MPI_ERR_NO_MEM, "no memory for %zu bytes of work space", bytes));
        plan->halted = true;
    }
    return memory;
}
