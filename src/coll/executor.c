#include "coll/executor.h"

#include "base/error.h"
#include "base/memory.h"
#include "coll/shm/segment.h"
#include "object/errhandler.h"
#include "p2p/packet.h"

/* The lowest bit of a tag keeps an intercommunicator's traffic on its local communicator apart from
 * that one's own. The label follows, and for a blocking call a hash of the call's number. */
static int blocking_tag(struct kn_comm *comm, enum kn_collective kind, int root)
{
    enum { ROOTS = 1 << (KN_TAG_NUMBER_SHIFT - KN_KIND_BITS - 1), SPREAD = 40503 };
    const bool inter = kn_comm_is_inter(comm);
    const unsigned detail = inter ? 0 : (unsigned)root;
    const unsigned number = comm->blocking_calls * SPREAD + detail / ROOTS +
                            (kind == KN_NEIGHBOR ? kn_coll_state(comm)->neighbor_calls++ : 0);
    return (int)(KN_TAG_IS_NUMBERED | (number << KN_TAG_NUMBER_SHIFT & KN_TAG_NUMBER) |
                 kn_label(kind, detail % ROOTS) << 1 | inter);
}

KN_INLINE void begin(struct kn_executor *exec, struct kn_comm *comm, struct kn_steps *recording)
{
    exec->comm = comm;
    exec->error = MPI_SUCCESS;
    exec->halted = exec->takes_short = exec->lacks_data = false;
    exec->algorithms = 0;
    exec->scratch = NULL;
    exec->recording = recording;
}

void kn_exec_begin(struct kn_executor *exec, struct kn_comm *comm, enum kn_collective kind,
                   int root)
{
    begin(exec, comm, NULL);
    exec->tag = blocking_tag(comm, kind, root);
    exec->arena = exec->first_arena;
    exec->arena_bytes = sizeof exec->first_arena;
    exec->holding = false;
    exec->pending = exec->first_pending;
    exec->pending_capacity = KN_LENGTH(exec->first_pending);
    exec->pending_count = 0;
}

void kn_exec_begin_recording(struct kn_executor *exec, struct kn_comm *comm,
                             enum kn_collective kind, uint64_t serial, struct kn_steps *steps)
{
    begin(exec, comm, steps);
    exec->tag = (int)(kn_label(kind, kn_serial_tag(serial)) << 1 | kn_comm_is_inter(comm));
    exec->arena = NULL;
    exec->arena_bytes = 0;
    exec->serial = serial;
    exec->sequence = NULL;
    exec->wants_segment = false;
}

int kn_exec_end(struct kn_executor *exec)
{
    if (exec->recording) {
        exec->recording->scratch = exec->scratch;
        return exec->error;
    }
    if (exec->holding || exec->pending_count)
        kn_exec_wait(exec);
    if (exec->pending != exec->first_pending)
        free(exec->pending);
    if (exec->scratch)
        kn_scratch_release(exec->scratch);
    return exec->error;
}

void kn_exec_note(struct kn_executor *exec, int error)
{
    if (kn_unlikely(error) && !exec->error)
        exec->error = kn_error_capture(error);
}

/* A schedule looks at the segment when it runs. */
bool kn_exec_may_use_segment(struct kn_executor *exec, const struct kn_subgroup *group)
{
    if (exec->recording)
        return true;
    kn_segment_mark_incomplete(group->segment);
    if (!group->segment->has_left)
        return true;
    exec->lacks_data = true;
    kn_exec_note(exec, kn_fail_for_comm(group->comm));
    return false;
}

void kn_exec_end_segment_call(struct kn_executor *exec, const struct kn_subgroup *group, int error)
{
    kn_exec_note(exec, error);
    if (!exec->recording && kn_unlikely(kn_segment_was_incomplete(group->segment))) {
        exec->lacks_data = true;
        kn_exec_note(exec, kn_coll_missing_data());
    }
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

/* Of a message. An empty one says that its sender lacks data. */
static size_t least_of(const struct kn_executor *exec, struct kn_data place)
{
    return exec->takes_short ? 1 : place.bytes;
}

static void add_message(struct kn_executor *exec, enum kn_step_kind kind,
                        struct kn_envelope envelope, struct kn_data data)
{
    envelope.comm = kn_comm_base_extend(envelope.comm, exec->serial);
    kn_steps_add(exec->recording,
                 (struct kn_step){kind, .message = {envelope, data, least_of(exec, data)}});
    kn_release(envelope.comm);
}

void kn_exec_send(struct kn_executor *exec, const struct kn_subgroup *group, int to,
                  struct kn_data data)
{
    if (!data.bytes || exec->halted)
        return;
    if (kn_unlikely(exec->lacks_data))
        data = (struct kn_data){0};
    struct kn_envelope envelope = address(exec, group, to);
    if (exec->recording)
        add_message(exec, KN_STEP_SEND, envelope, data);
    else if (!kn_try_transmit(&envelope, &data))
        add_pending(exec, kn_post_awaited_send(&envelope, &data, KN_SEND_STANDARD), 0);
}

void kn_exec_receive(struct kn_executor *exec, const struct kn_subgroup *group, int from,
                     struct kn_data data)
{
    if (!data.bytes || exec->halted)
        return;
    struct kn_envelope envelope = address(exec, group, from);
    envelope.tag = kn_matched_tag(envelope.subcontext, envelope.tag);
    if (exec->recording) {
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

KN_INLINE void finish_messages(struct kn_executor *exec)
{
    struct kn_status status;
    if (exec->holding) {
        exec->holding = false;
        int error = kn_receive(&exec->held_from, &exec->held_data, &status);
        kn_exec_note(exec, kn_coll_check_arrival(error, &status, least_of(exec, exec->held_data),
                                                 &exec->lacks_data));
    }
    for (size_t i = 0; i < exec->pending_count; i++) {
        size_t expected = exec->pending[i].expected;
        int error = kn_request_finish(exec->pending[i].request, &status);
        kn_exec_note(exec, kn_coll_check_arrival(error, &status, expected, &exec->lacks_data));
    }
    exec->pending_count = 0;
}

void kn_exec_wait(struct kn_executor *exec)
{
    if (exec->recording)
        kn_steps_add(exec->recording, (struct kn_step){.kind = KN_STEP_WAIT});
    else if (exec->pending_count)
        KN_AS_ONE_WAIT(finish_messages(exec));
    else
        finish_messages(exec);
}

void kn_exec_copy(struct kn_executor *exec, struct kn_data to, struct kn_data from)
{
    if (!from.bytes || exec->halted || kn_data_is_same(to, from))
        return;
    if (exec->recording)
        kn_steps_add(exec->recording, (struct kn_step){KN_STEP_COPY, .copy = {to, from}});
    else
        kn_exec_note(exec, kn_coll_copy_any(&to, &from, exec->error, &exec->lacks_data));
}

int kn_coll_aliased(void)
{
    return kn_fail(MPI_ERR_BUFFER, "sendbuf and recvbuf are the same memory; pass MPI_IN_PLACE");
}

void kn_exec_check_delivery(struct kn_executor *exec, struct kn_data to, struct kn_data from)
{
    if (kn_unlikely(from.bytes > to.bytes || (from.bytes < to.bytes && !exec->takes_short)))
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
    if (!count || exec->halted || exec->lacks_data)
        return;
    if (exec->recording)
        kn_steps_add(
            exec->recording,
            (struct kn_step){KN_STEP_COMBINE, .combine = {op, type, count, left, right, out}});
    else
        kn_exec_note(exec,
                     kn_coll_combine_any(op, type, count, left, right, out, &exec->lacks_data));
}

void kn_exec_function(struct kn_executor *exec, void (*run)(void *), void *argument)
{
    if (exec->recording)
        kn_steps_add(exec->recording,
                     (struct kn_step){KN_STEP_FUNCTION, .function = {run, argument}});
    else
        run(argument);
}

/* Even after a halt, since a schedule with an error skips its calls on the segment. */
void kn_exec_record_segment_call(struct kn_executor *exec, struct kn_segment_call call)
{
    kn_steps_add(exec->recording, (struct kn_step){KN_STEP_SEGMENT_CALL, .segment_call = call});
}

static KN_NOINLINE void *add_scratch(struct kn_executor *exec, size_t bytes)
{
    enum { ARENA_BYTES = 896 };
    const size_t whole = KN_MAX(bytes, ARENA_BYTES);
    char *memory = kn_scratch_add(&exec->scratch, whole);
    if (kn_unlikely(!memory)) {
        kn_exec_note(exec, kn_fail(MPI_ERR_NO_MEM, "no memory for %zu bytes of work space", bytes));
        exec->halted = true;
    } else if (bytes < whole) {
        exec->arena = memory + KN_ROUND_UP(bytes, KN_CACHE_LINE);
        exec->arena_bytes = whole - KN_ROUND_UP(bytes, KN_CACHE_LINE);
    }
    return memory;
}

void *kn_exec_scratch(struct kn_executor *exec, size_t bytes)
{
    if (bytes > exec->arena_bytes || !exec->arena)
        return add_scratch(exec, bytes);
    char *memory = exec->arena;
    exec->arena += KN_ROUND_UP(bytes, KN_CACHE_LINE);
    exec->arena_bytes -= KN_ROUND_UP(bytes, KN_CACHE_LINE);
    return memory;
}

void *kn_exec_keep(struct kn_executor *exec, const void *original, size_t bytes)
{
    void *copy = original ? kn_exec_scratch(exec, bytes) : NULL;
    return copy ? memcpy(copy, original, bytes) : NULL;
}

const struct kn_blocks *kn_exec_keep_blocks(struct kn_executor *exec,
                                            const struct kn_blocks *blocks)
{
    struct kn_blocks *copy = kn_exec_keep(exec, blocks, sizeof *blocks);
    if (copy)
        copy->boundaries = kn_exec_keep(exec, blocks->boundaries, sizeof *blocks->boundaries);
    return copy;
}
