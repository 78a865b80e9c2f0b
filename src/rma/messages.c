/* The origin's side of the message route. See wire.h.
 *
 * A target's queue is active while it has operations that no synchronisation is waiting for, or
 * while such a wait is slow. One task serves an endpoint's active queues, so the progress thread
 * does while the program computes. It sends their batches, and keeps the endpoint polled until
 * their results have come. A target on this node does not watch for packets while it computes, so
 * the task also wakes that target's progress thread when an answer is overdue. */
#include "base/caches.h"
#include "base/clock.h"
#include "base/memory.h"
#include "object/error_class.h"
#include "p2p/endpoints.h"
#include "rma/wire.h"
#include "wireup/wireup.h"

enum {
    /* The longest batch that shared memory delivers without another copy, and about the longest
     * that a network takes with one call. Data over a quarter of that is not worth copying. */
    SHM_BATCH = 4 << 10,
    NETWORK_BATCH = 60 << 10,
    /* The memory that unfinished operations may take, here and in targets' answers: for one target,
     * and for all of an endpoint's. An operation that would pass it waits. */
    MAX_PENDING_BYTES = 1 << 20,
    MAX_TOTAL_PENDING_BYTES = 32 << 20,
};

/* A result that is yet to come. */
struct fetch {
    struct kn_link link;
    /* `bytes` of the stream, from `position`. */
    struct kn_data to;
    size_t position, bytes;
    size_t pending_bytes;
    struct kn_request *request;
};

struct target_queue {
    struct kn_target *target;
    struct kn_peer *peer;
    struct kn_rma_state *rma;
    size_t batch_limit, pending_bytes;

    /* The next packet, and the length of its answer. */
    struct kn_packet_buffer batch;
    size_t batch_results;

    bool is_active, is_on_node;
    struct kn_link among_active;
    /* See wake_target_if_overdue(). */
    unsigned checks;
    int64_t unanswered_since;
    uint64_t woken_for;

    /* Sequence numbers of the last packet that was sent, that asks for an answer, and that was
     * answered. */
    uint64_t sent, asked, answered;
    /* Of the last packet that holds any operation; a fetch; a zero-copy get. Each may be the packet
     * that is not yet sent. */
    uint64_t last_operation, last_fetch, last_zcopy_get;
    struct kn_list fetches;
    /* Operations that had to wait in the backlog with the user's buffer. They leave in order. */
    uint64_t zcopy_queued, zcopy_completed;

    /* The datatypes that the target knows. */
    struct kn_type *slots[KN_WIRE_SLOTS];
    unsigned next_slot;
};

/* A target that is inside MPI answers far sooner, and a needless wake-up would slow it. */
#define OVERDUE (150 * KN_MICROSECOND)

static struct target_queue *queue_of(struct kn_target *target)
{
    if (kn_likely(target->state))
        return target->state;
    struct target_queue *queue = target->state = KN_NEW_APART(struct target_queue);
    queue->target = target;
    queue->peer = kn_peer_of(kn_win_proc(target->win, target->rank));
    queue->rma = target->win->rma;
    queue->is_on_node = queue->peer->transport == &kn_transport_shm;
    queue->batch_limit = queue->is_on_node ? SHM_BATCH : NETWORK_BATCH;
    return queue;
}

static void add_pending(struct target_queue *queue, size_t bytes)
{
    queue->pending_bytes += bytes;
    queue->rma->pending_bytes += bytes;
}

static void remove_pending(void *argument, size_t bytes)
{
    struct target_queue *queue = argument;
    queue->pending_bytes -= bytes;
    queue->rma->pending_bytes -= bytes;
}

/* The total limit does not apply to a target with nothing pending, so that slow targets do not hold
 * up all others. */
static bool has_room(const struct target_queue *queue)
{
    return queue->pending_bytes < MAX_PENDING_BYTES &&
           (queue->rma->pending_bytes < MAX_TOTAL_PENDING_BYTES || !queue->pending_bytes);
}

static void send_batch(struct target_queue *queue, unsigned flags)
{
    remove_pending(queue, queue->batch.length);
    if (++queue->sent == queue->last_fetch)
        flags |= KN_SYNC_FLUSH;
    if (flags & KN_SYNC_FLUSH)
        queue->asked = queue->sent;
    queue->batch_results = 0;
    struct kn_header header = kn_wire_header(KN_WIRE_BATCH, queue->target->win, flags, queue->sent);
    add_pending(queue, kn_wire_send_buffer(queue->peer, header, &queue->batch,
                                           (struct kn_send_completion){remove_pending, queue}));
}

static bool is_overdue(struct target_queue *queue)
{
    /* Neither a thread that is about to sleep nor the progress thread will be back to look. */
    if (kn_is_progress_thread() ||
        atomic_load_explicit(&queue->peer->endpoint->control->sleep.state, memory_order_relaxed))
        return true;
    enum { CHECKS_PER_CLOCK_READ = 16 };
    if (++queue->checks % CHECKS_PER_CLOCK_READ && kn_may_spin())
        return false;
    const int64_t now = kn_now();
    if (queue->unanswered_since && now - queue->unanswered_since < OVERDUE)
        return false;
    const bool has_waited = queue->unanswered_since;
    queue->unanswered_since = now;
    return has_waited;
}

/* One wake-up serves all the packets that have left the backlog. Says whether it sent a packet. */
static bool wake_target_if_overdue(struct target_queue *queue)
{
    if (!is_overdue(queue))
        return false;
    /* Nothing has asked for an answer yet, so the target may well have done all. */
    if (queue->last_operation > queue->asked && queue->answered == queue->asked) {
        send_batch(queue, KN_SYNC_FLUSH);
        return true;
    }
    const int local_rank = kn_job_local_rank_of(queue->peer->proc);
    const int endpoint = kn_endpoint_index(queue->peer->endpoint);
    if (queue->woken_for == queue->sent || kn_control_block_of(local_rank, endpoint)->has_waiter)
        return false;
    if (!queue->peer->backlog.first)
        queue->woken_for = queue->sent;
    kn_wake_progress_thread(local_rank, endpoint);
    return false;
}

static bool expects_answer(const struct target_queue *queue)
{
    return queue->is_on_node ? queue->answered < KN_MAX(queue->asked, queue->last_operation)
                             : queue->fetches.first != NULL;
}

static void deactivate(struct target_queue *queue)
{
    if (!queue->is_active)
        return;
    queue->is_active = false;
    kn_list_remove(&queue->rma->active_queues, &queue->among_active);
    if (!queue->rma->active_queues.first)
        kn_task_remove(queue->peer->endpoint, &queue->rma->queue_task);
}

static bool serve_active_queues(struct kn_task *task)
{
    struct kn_rma_state *rma = KN_CONTAINER(task, struct kn_rma_state, queue_task);
    bool has_sent = false;
    KN_LIST_FOR_EACH (link, &rma->active_queues) {
        struct target_queue *queue = KN_CONTAINER(link, struct target_queue, among_active);
        if (queue->batch.length) {
            send_batch(queue, 0);
            has_sent = true;
        }
        if (!expects_answer(queue))
            deactivate(queue);
        else if (queue->is_on_node)
            has_sent |= wake_target_if_overdue(queue);
    }
    if (rma->active_queues.first)
        kn_task_enqueue(kn_held_endpoint(), task);
    return has_sent;
}

static void activate(struct target_queue *queue)
{
    struct kn_endpoint *endpoint = queue->peer->endpoint;
    struct kn_task *task = &queue->rma->queue_task;
    if (!queue->is_active) {
        queue->is_active = true;
        queue->unanswered_since = 0;
        kn_list_append(&queue->rma->active_queues, &queue->among_active);
    }
    task->run = serve_active_queues;
    task->follows_peers = true;
    /* Even if the task is queued, whoever polls for it may have gone to sleep. */
    kn_task_enqueue(endpoint, task);
    if (endpoint->poller_sleeps)
        kn_endpoint_wake_poller(endpoint);
    kn_expect_progress(endpoint);
}

/* Whether a wait has outlasted a round trip, or its thread may sleep before it has polled so often.
 */
static bool is_slow(unsigned *polls)
{
    enum { QUICK_POLLS = 64 };
    return ++*polls >= QUICK_POLLS || kn_threaded || !kn_may_spin();
}

/* Always false. A quick answer is spared the cost of the task. */
static bool activate_if_slow(struct target_queue *queue, unsigned *polls)
{
    if (queue->is_on_node && !queue->is_active && expects_answer(queue) && is_slow(polls))
        activate(queue);
    return false;
}

#define AWAIT_TARGET(queue, condition)                                                             \
    do {                                                                                           \
        unsigned polls = 0;                                                                        \
        KN_WAIT_UNTIL((condition) || activate_if_slow(queue, &polls));                             \
    } while (0)

/* Adds a record to the batch, and returns the room for the bytes that follow it. */
static char *add_record(struct target_queue *queue, struct kn_record record, size_t bytes,
                        size_t results)
{
    bytes += sizeof record;
    if (queue->batch.length &&
        KN_MAX(queue->batch.length + bytes, queue->batch_results + results) > queue->batch_limit)
        send_batch(queue, 0);
    if (!queue->batch.length) {
        kn_target_set_busy(queue->target, KN_BUSY_WITH_MESSAGES, true);
        queue->last_operation = queue->sent + 1;
        activate(queue);
    }
    queue->batch_results += results;
    add_pending(queue, bytes);
    char *room = kn_packet_buffer_extend(&queue->batch, bytes);
    memcpy(room, &record, sizeof record);
    return room + sizeof record;
}

/* The type keeps the result, and threads on other endpoints may be asking for it too. */
static const void *serialize(struct kn_type *type, size_t *bytes)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    const void *serialized = kn_type_serialize(type, bytes);
    pthread_mutex_unlock(&mutex);
    return serialized;
}

static unsigned slot_for(struct target_queue *queue, struct kn_type *type)
{
    for (unsigned slot = 0; slot < KN_WIRE_SLOTS; slot++)
        if (queue->slots[slot] == type)
            return KN_WIRE_FIRST_SLOT + slot;
    unsigned slot = queue->next_slot++ % KN_WIRE_SLOTS;
    kn_release(queue->slots[slot]);
    queue->slots[slot] = kn_retain(type);
    size_t bytes;
    const void *serialized = serialize(type, &bytes);
    struct kn_record record = {
        .bytes = bytes, .type = KN_WIRE_FIRST_SLOT + slot, .opcode = KN_OPCODE_DEFINE_TYPE};
    memcpy(add_record(queue, record, bytes, 0), serialized, bytes);
    return record.type;
}

/* Waits for room first, since other threads may reuse the datatype's slot meanwhile. */
static struct kn_record begin_record(struct target_queue *queue, const struct kn_rma_access *access,
                                     enum kn_opcode opcode)
{
    AWAIT_TARGET(queue, has_room(queue));
    struct kn_record record = {(uintptr_t)access->there.base, access->there.bytes,
                               .opcode = opcode};
    struct kn_type *type = access->there.type ? access->there.type : access->basic;
    if (type)
        record.type = (kn_object_is_predefined(&type->object) ? (unsigned)type->object.handle
                                                              : slot_for(queue, type)) |
                      (access->there.type ? KN_WIRE_LAYOUT : 0);
    return record;
}

static struct kn_request *create_request(const struct target_queue *queue)
{
    static const struct kn_request_class class;
    return kn_request_create(&class, queue->target->win, NULL);
}

/* Call it after add_record(). */
static struct fetch *expect(struct target_queue *queue, const struct kn_data *to, size_t position,
                            size_t bytes, bool is_copied)
{
    struct fetch *fetch = kn_reallocate(NULL, 1, sizeof *fetch);
    *fetch = (struct fetch){.to = *to, .position = position, .bytes = bytes};
    fetch->pending_bytes = sizeof *fetch + (is_copied ? bytes : sizeof(struct kn_pending_send));
    kn_retain(to->type);
    kn_list_append(&queue->fetches, &fetch->link);
    add_pending(queue, fetch->pending_bytes);
    queue->last_fetch = queue->sent + 1;
    return fetch;
}

static bool is_worth_copying(const struct target_queue *queue, size_t bytes)
{
    return bytes <= queue->batch_limit / 4;
}

static void zcopy_done(void *queue, size_t memory)
{
    ((struct target_queue *)queue)->zcopy_completed++;
    remove_pending(queue, memory);
}

static void zcopy_request_done(void *argument, size_t memory)
{
    struct kn_request *request = argument;
    zcopy_done(request->state, memory);
    kn_request_complete(request);
}

/* Sends an operation as a packet of its own, straight from the user's buffer. */
static void send_zcopy(struct target_queue *queue, enum kn_wire_kind kind, struct kn_record record,
                       const struct kn_data *data, struct kn_request **request)
{
    if (queue->batch.length)
        send_batch(queue, 0);
    queue->last_operation = ++queue->sent;
    kn_target_set_busy(queue->target, KN_BUSY_WITH_MESSAGES, true);
    struct kn_send_completion completion = {zcopy_done, queue};
    if (request) {
        *request = create_request(queue);
        (*request)->state = queue;
        completion = (struct kn_send_completion){zcopy_request_done, *request};
    }
    uint32_t token = (uint32_t)record.op << KN_WIRE_TYPE_BITS | record.type;
    struct kn_header header = kn_wire_header(kind, queue->target->win, token, record.address);
    size_t memory = kn_wire_send_data(queue->peer, header, data, completion);
    add_pending(queue, memory);
    activate(queue);
    if (memory)
        queue->zcopy_queued++;
    else if (request)
        kn_request_complete(*request);
}

static void put(struct target_queue *queue, const struct kn_rma_access *access,
                struct kn_request **request)
{
    size_t bytes = access->there.bytes;
    struct kn_record record = begin_record(queue, access, KN_OPCODE_PUT);
    if (is_worth_copying(queue, bytes))
        kn_data_read(&access->operand, 0, add_record(queue, record, bytes, 0), bytes);
    else
        send_zcopy(queue, KN_WIRE_PUT, record, &access->operand, request);
}

static bool can_accumulate_zcopy(const struct target_queue *queue,
                                 const struct kn_rma_access *access)
{
    return !is_worth_copying(queue, access->there.bytes) && !access->result.bytes &&
           !access->there.type && !access->operand.type;
}

/* The target holds a piece until it is whole, so that should stay in a core's cache. */
static void accumulate_zcopy(struct target_queue *queue, const struct kn_rma_access *access,
                             struct kn_request **request)
{
    size_t most = KN_MIN(kn_caches()->per_core / 4, KN_LARGEST_SPARE_PACKET);
    for (size_t done = 0, bytes; done < access->there.bytes; done += bytes) {
        struct kn_record record = begin_record(queue, access, KN_OPCODE_ACCUMULATE);
        const struct kn_op *op;
        bytes = kn_rma_access_piece(access, done, most, &op);
        record.address += done;
        record.op = op->object.handle;
        struct kn_data piece = kn_data_bytes(access->operand.base + done, bytes);
        send_zcopy(queue, KN_WIRE_ACCUMULATE, record, &piece,
                   done + bytes == access->there.bytes ? request : NULL);
    }
}

static struct fetch *get(struct target_queue *queue, const struct kn_rma_access *access)
{
    size_t bytes = access->there.bytes;
    bool is_copied = is_worth_copying(queue, bytes);
    struct kn_record record =
        begin_record(queue, access, is_copied ? KN_OPCODE_GET : KN_OPCODE_GET_ZCOPY);
    add_record(queue, record, 0, is_copied ? bytes : 0);
    struct fetch *fetch = expect(queue, &access->result, 0, bytes, is_copied);
    if (!is_copied) {
        send_batch(queue, 0);
        queue->last_zcopy_get = queue->sent;
    }
    return fetch;
}

/* Returns the last piece's fetch, if it has one. */
static struct fetch *accumulate(struct target_queue *queue, const struct kn_rma_access *access)
{
    bool fetches = access->result.bytes;
    enum kn_opcode opcode = access->expected ? KN_OPCODE_COMPARE_AND_SWAP
                            : fetches        ? KN_OPCODE_GET_ACCUMULATE
                                             : KN_OPCODE_ACCUMULATE;
    struct fetch *fetch = NULL;
    for (size_t done = 0, bytes; done < access->there.bytes; done += bytes) {
        struct kn_record record = begin_record(queue, access, opcode);
        const struct kn_op *op;
        bytes = kn_rma_access_piece(access, done, queue->batch_limit - sizeof record, &op);
        record.bytes = bytes;
        record.position = done;
        record.op = op->object.handle;
        size_t operand = op->operation == KN_OP_NO_OP ? 0 : bytes;
        char *room =
            add_record(queue, record, access->expected ? 2 * bytes : operand, fetches ? bytes : 0);
        kn_data_read(&access->operand, done, room, operand);
        if (access->expected)
            memcpy(room + bytes, access->expected, bytes);
        if (fetches)
            fetch = expect(queue, &access->result, done, bytes, true);
    }
    return fetch;
}

static int issue(struct kn_target *target, const struct kn_rma_access *access,
                 struct kn_request **request)
{
    struct target_queue *queue = queue_of(target);
    struct fetch *fetch = NULL;
    if (access->op && can_accumulate_zcopy(queue, access))
        accumulate_zcopy(queue, access, request);
    else if (access->op)
        fetch = accumulate(queue, access);
    else if (access->result.bytes)
        fetch = get(queue, access);
    else
        put(queue, access, request);
    if (!request)
        return MPI_SUCCESS;
    if (fetch)
        *request = fetch->request = create_request(queue);
    /* A request suggests that the program computes next, so the batch leaves now. But while an
     * answer is outstanding, it is quicker to gather more operations. */
    if (fetch && queue->batch.length && queue->answered == queue->asked)
        send_batch(queue, 0);
    return MPI_SUCCESS;
}

static void await_answer(struct target_queue *queue, uint64_t number)
{
    AWAIT_TARGET(queue, queue->answered >= number);
}

static bool is_past_writer_preference(int64_t *since, unsigned *polls)
{
    if (!is_slow(polls))
        return false;
    const int64_t now = kn_now();
    *since = *since ?: now;
    return now - *since >= KN_WRITER_PREFERENCE_TIME;
}

/* Returns once the lock is granted, or the target has been told to stop preferring writers. */
static void limit_writer_preference(struct target_queue *queue, uint64_t number)
{
    int64_t since = 0;
    unsigned checks = 0;
    AWAIT_TARGET(queue, queue->answered >= number || is_past_writer_preference(&since, &checks));
    if (queue->answered >= number)
        return;
    struct kn_header header = kn_wire_header(KN_WIRE_LOCK_OVERDUE, queue->target->win, 0, 0);
    kn_peer_send_copy(queue->peer, &header, NULL);
    queue->woken_for = 0;
}

static void lock(struct kn_target *target, bool exclusive)
{
    struct target_queue *queue = queue_of(target);
    const uint64_t number = queue->asked = ++queue->sent;
    struct kn_header header = kn_wire_header(KN_WIRE_LOCK, target->win, exclusive, number);
    kn_peer_send_copy(queue->peer, &header, NULL);
    if (!exclusive)
        limit_writer_preference(queue, number);
    await_answer(queue, number);
}

static void start_sync(struct kn_target *target, unsigned flags)
{
    struct target_queue *queue = queue_of(target);
    /* The target must not give the memory to somebody else while a get still reads it. */
    if (flags & ~KN_SYNC_FLUSH)
        await_answer(queue, queue->last_zcopy_get);
    /* From here on the caller waits for the target, or the target in MPI_Win_wait. */
    if (flags)
        deactivate(queue);
    if (queue->last_operation <= queue->asked)
        flags &= ~KN_SYNC_FLUSH;
    if (flags || queue->batch.length)
        send_batch(queue, flags);
    if (queue->peer->backlog.first)
        kn_expect_progress(queue->peer->endpoint);
}

static void wait_sync(struct kn_target *target, bool remotely)
{
    struct target_queue *queue = target->state;
    uint64_t number = remotely ? queue->asked : queue->last_fetch, queued = queue->zcopy_queued;
    AWAIT_TARGET(queue, queue->answered >= number && queue->zcopy_completed >= queued);
}

static void close_queue(struct kn_target *target)
{
    struct target_queue *queue = target->state;
    if (!queue)
        return;
    KN_WAIT_UNTIL(!queue->pending_bytes);
    deactivate(queue);
    for (int slot = 0; slot < KN_WIRE_SLOTS; slot++)
        kn_release(queue->slots[slot]);
    free(queue);
}

const struct kn_route kn_route_messages = {issue, lock, start_sync, wait_sync, close_queue};

static void end_fetch(struct target_queue *queue, struct fetch *fetch)
{
    kn_list_remove(&queue->fetches, &fetch->link);
    remove_pending(queue, fetch->pending_bytes);
    kn_release(fetch->to.type);
    if (fetch->request)
        kn_request_complete(fetch->request);
    free(fetch);
}

bool kn_answer_has_place(struct kn_target *target, size_t bytes, struct kn_data *place)
{
    const struct fetch *fetch =
        (struct fetch *)((struct target_queue *)target->state)->fetches.first;
    if (fetch->bytes != bytes || (fetch->position && fetch->to.type))
        return false;
    *place = (struct kn_data){(char *)((uintptr_t)fetch->to.base + fetch->position), fetch->to.type,
                              bytes};
    return true;
}

void kn_answer_arrived(struct kn_target *target, const struct kn_header *header,
                       const char *results)
{
    struct target_queue *queue = target->state;
    struct kn_link *next = queue->fetches.first;
    for (size_t at = 0, length = kn_header_length(header); at < length;) {
        struct fetch *fetch = (struct fetch *)next;
        next = next->next;
        if (results)
            kn_data_write(&fetch->to, fetch->position, results + at, fetch->bytes);
        at += fetch->bytes;
        end_fetch(queue, fetch);
    }
    queue->answered = kn_wire_word(header);
    queue->unanswered_since = 0;
    if (queue->answered >= queue->last_operation)
        kn_target_set_busy(target, KN_BUSY_WITH_MESSAGES, false);
}

void kn_refusal_arrived(struct kn_target *target, uintptr_t address, bool of_fetch)
{
    struct target_queue *queue = target->state;
    struct kn_win *win = target->win;
    struct fetch *fetch = of_fetch ? (struct fetch *)queue->fetches.first : NULL;
    if (fetch && fetch->request) {
        fetch->request->status.error = kn_error_capture(kn_fail_unattached(target->rank, address));
    } else if (!win->refusal.is_pending) {
        win->refusal.is_pending = true;
        win->refusal.rank = target->rank;
        win->refusal.address = address;
    }
    if (fetch)
        end_fetch(queue, fetch);
}
