/* The origin's side of the message route: operations become records and packets, and answers
 * become results. See wire.h. */
#include "base/caches.h"
#include "base/clock.h"
#include "base/memory.h"
#include "object/error_class.h"
#include "rma/lock_cache.h"

/* A result that is yet to come. */
struct fetch {
    struct kn_link link;
    /* `bytes` of the stream, from `position`. */
    struct kn_data to;
    size_t position, bytes;
    size_t pending_bytes;
    struct kn_request *request;
};

/* Adds a record to the batch, and returns the room for the bytes that follow it. */
static char *add_record(struct kn_target_queue *queue, struct kn_record record, size_t bytes,
                        size_t results)
{
    bytes += sizeof record;
    if (queue->batch.length &&
        KN_MAX(queue->batch.length + bytes, queue->batch_results + results) > queue->batch_limit)
        kn_queue_send_batch(queue, 0);
    if (!queue->batch.length) {
        kn_target_set_busy(queue->target, KN_BUSY_WITH_MESSAGES, true);
        queue->last_operation = queue->sent + 1;
        kn_queue_activate(queue);
    }
    queue->batch_results += results;
    kn_queue_add_pending(queue, bytes);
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

static unsigned slot_for(struct kn_target_queue *queue, struct kn_type *type)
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
static struct kn_record begin_record(struct kn_target_queue *queue,
                                     const struct kn_rma_access *access, enum kn_opcode opcode)
{
    KN_AWAIT_TARGET(queue, kn_queue_has_room(queue));
    struct kn_record record = {(uintptr_t)access->there.base, access->there.bytes,
                               .opcode = opcode};
    struct kn_type *type = access->there.type ? access->there.type : access->basic;
    if (type)
        record.type = (kn_object_is_predefined(&type->object) ? (unsigned)type->object.handle
                                                              : slot_for(queue, type)) |
                      (access->there.type ? KN_WIRE_LAYOUT : 0);
    return record;
}

static struct kn_request *create_request(const struct kn_target_queue *queue)
{
    static const struct kn_request_class class;
    return kn_request_create(&class, queue->target->win, NULL);
}

/* Call it after add_record(). */
static struct fetch *expect(struct kn_target_queue *queue, const struct kn_data *to,
                            size_t position, size_t bytes, bool is_copied)
{
    struct fetch *fetch = kn_reallocate(NULL, 1, sizeof *fetch);
    *fetch = (struct fetch){.to = *to, .position = position, .bytes = bytes};
    fetch->pending_bytes = sizeof *fetch + (is_copied ? bytes : sizeof(struct kn_pending_send));
    kn_retain(to->type);
    kn_list_append(&queue->fetches, &fetch->link);
    kn_queue_add_pending(queue, fetch->pending_bytes);
    queue->last_fetch = queue->sent + 1;
    return fetch;
}

static bool is_worth_copying(const struct kn_target_queue *queue, size_t bytes)
{
    return bytes <= queue->batch_limit / 4;
}

static void zcopy_done(void *queue, size_t memory)
{
    ((struct kn_target_queue *)queue)->zcopy_completed++;
    kn_queue_remove_pending(queue, memory);
}

static void zcopy_request_done(void *argument, size_t memory)
{
    struct kn_request *request = argument;
    zcopy_done(request->state, memory);
    kn_request_complete(request);
}

/* Sends an operation as a packet of its own, straight from the user's buffer. */
static void send_zcopy(struct kn_target_queue *queue, enum kn_wire_kind kind,
                       struct kn_record record, const struct kn_data *data,
                       struct kn_request **request)
{
    if (queue->batch.length)
        kn_queue_send_batch(queue, 0);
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
    kn_queue_add_pending(queue, memory);
    kn_queue_activate(queue);
    if (memory)
        queue->zcopy_queued++;
    else if (request)
        kn_request_complete(*request);
}

static void put(struct kn_target_queue *queue, const struct kn_rma_access *access,
                struct kn_request **request)
{
    size_t bytes = access->there.bytes;
    struct kn_record record = begin_record(queue, access, KN_OPCODE_PUT);
    if (is_worth_copying(queue, bytes))
        kn_data_read(&access->operand, 0, add_record(queue, record, bytes, 0), bytes);
    else
        send_zcopy(queue, KN_WIRE_PUT, record, &access->operand, request);
}

static bool can_accumulate_zcopy(const struct kn_target_queue *queue,
                                 const struct kn_rma_access *access)
{
    return !is_worth_copying(queue, access->there.bytes) && !access->result.bytes &&
           !access->there.type && !access->operand.type;
}

/* The target holds a piece until it is whole, so that should stay in a core's cache. */
static void accumulate_zcopy(struct kn_target_queue *queue, const struct kn_rma_access *access,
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

static struct fetch *get(struct kn_target_queue *queue, const struct kn_rma_access *access)
{
    size_t bytes = access->there.bytes;
    bool is_copied = is_worth_copying(queue, bytes);
    struct kn_record record =
        begin_record(queue, access, is_copied ? KN_OPCODE_GET : KN_OPCODE_GET_ZCOPY);
    add_record(queue, record, 0, is_copied ? bytes : 0);
    struct fetch *fetch = expect(queue, &access->result, 0, bytes, is_copied);
    if (!is_copied) {
        kn_queue_send_batch(queue, 0);
        queue->last_zcopy_get = queue->sent;
    }
    return fetch;
}

/* Returns the last piece's fetch, if it has one. */
static struct fetch *accumulate(struct kn_target_queue *queue, const struct kn_rma_access *access)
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
        /* Nothing limits the copies then. */
        if (kn_unlikely(queue->target->has_failed))
            break;
    }
    return fetch;
}

static int issue(struct kn_target *target, const struct kn_rma_access *access,
                 struct kn_request **request)
{
    struct kn_target_queue *queue = kn_queue_of(target);
    if (kn_queue_notice_failure(queue))
        return kn_target_check(target);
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
        kn_queue_send_batch(queue, 0);
    return MPI_SUCCESS;
}

static void await_answer(struct kn_target_queue *queue, uint64_t number)
{
    KN_AWAIT_TARGET(queue, queue->answered >= number);
}

static bool is_past_writer_preference(int64_t *since, unsigned *polls)
{
    if (!kn_wait_is_slow(polls))
        return false;
    const int64_t now = kn_now();
    *since = *since ?: now;
    return now - *since >= KN_WRITER_PREFERENCE_TIME;
}

/* Returns once the lock is granted, or the target has been told to stop preferring writers. */
static void limit_writer_preference(struct kn_target_queue *queue, uint64_t number)
{
    int64_t since = 0;
    unsigned checks = 0;
    KN_AWAIT_TARGET(queue, queue->answered >= number || is_past_writer_preference(&since, &checks));
    if (queue->answered >= number || queue->target->has_failed)
        return;
    struct kn_header header = kn_wire_header(KN_WIRE_LOCK_OVERDUE, queue->target->win, 0, 0);
    kn_peer_send_copy(queue->peer, &header, NULL);
    queue->woken_for = 0;
}

static void lock(struct kn_target *target, bool exclusive)
{
    struct kn_target_queue *queue = kn_queue_of(target);
    if (!exclusive && queue->cached_lock == KN_CACHED_LOCK_IDLE) {
        queue->cached_lock = KN_CACHED_LOCK_IN_USE;
        return;
    }
    const enum kn_wire_lock type = exclusive                        ? KN_WIRE_EXCLUSIVE
                                   : kn_lock_cache_is_wanted(queue) ? KN_WIRE_SHARED_TO_CACHE
                                                                    : KN_WIRE_SHARED;
    const uint64_t number = queue->asked = ++queue->sent;
    struct kn_header header = kn_wire_header(KN_WIRE_LOCK, target->win, type, number);
    kn_peer_send_copy(queue->peer, &header, NULL);
    if (!exclusive)
        limit_writer_preference(queue, number);
    await_answer(queue, number);
}

static void start_sync(struct kn_target *target, unsigned flags)
{
    struct kn_target_queue *queue = kn_queue_of(target);
    /* The target must not give the memory to somebody else while a get still reads it. */
    if (flags & ~KN_SYNC_FLUSH) {
        await_answer(queue, queue->last_zcopy_get);
        if (kn_unlikely(target->win->has_failed))
            return;
    }
    /* From here on the caller waits for the target, or the target in MPI_Win_wait. */
    if (flags)
        kn_queue_deactivate(queue);
    if (queue->last_operation <= queue->asked)
        flags &= ~KN_SYNC_FLUSH;
    if (flags & KN_SYNC_UNLOCK_SHARED && queue->cached_lock == KN_CACHED_LOCK_IN_USE) {
        queue->cached_lock = KN_CACHED_LOCK_IDLE;
        flags &= ~KN_SYNC_UNLOCK_SHARED;
    }
    if (flags || queue->batch.length)
        kn_queue_send_batch(queue, flags);
    if (queue->peer->backlog.first)
        kn_expect_progress(queue->peer->endpoint);
}

static void wait_sync(struct kn_target *target, bool remotely)
{
    struct kn_target_queue *queue = target->state;
    uint64_t number = remotely ? queue->asked : queue->last_fetch, queued = queue->zcopy_queued;
    KN_AWAIT_TARGET(queue, queue->answered >= number && queue->zcopy_completed >= queued);
}

/* A failed peer's backlog must be awaited too, since its completions use the queue. */
static bool is_drained(struct kn_target_queue *queue)
{
    kn_queue_notice_failure(queue);
    return !queue->pending_bytes;
}

static void close_queue(struct kn_target *target)
{
    struct kn_target_queue *queue = target->state;
    if (!queue)
        return;
    KN_WAIT_UNTIL(is_drained(queue));
    kn_queue_deactivate(queue);
    for (int slot = 0; slot < KN_WIRE_SLOTS; slot++)
        kn_release(queue->slots[slot]);
    free(queue);
}

static void end_fetch(struct kn_target_queue *queue, struct fetch *fetch)
{
    kn_list_remove(&queue->fetches, &fetch->link);
    kn_queue_remove_pending(queue, fetch->pending_bytes);
    kn_release(fetch->to.type);
    if (fetch->request)
        kn_request_complete(fetch->request);
    free(fetch);
}

static void fail_fetches(struct kn_target_queue *queue)
{
    KN_LIST_FOR_EACH (link, &queue->fetches) {
        struct fetch *fetch = (struct fetch *)link;
        if (fetch->request)
            fetch->request->status.error = kn_error_capture(kn_fail_for_target(queue->target));
        end_fetch(queue, fetch);
    }
    kn_target_set_busy(queue->target, KN_BUSY_WITH_MESSAGES, false);
}

void kn_queue_fail(struct kn_target_queue *queue)
{
    kn_target_fail(queue->target, queue->peer->failure);
    fail_fetches(queue);
}

static bool drain(struct kn_target *target)
{
    struct kn_target_queue *queue = target->state;
    if (!queue)
        return true;
    kn_queue_deactivate(queue);
    kn_queue_remove_pending(queue, queue->batch.length);
    kn_packet_buffer_discard(&queue->batch);
    fail_fetches(queue);
    return true;
}

const struct kn_route kn_route_messages = {issue, lock, start_sync, wait_sync, close_queue, drain};

bool kn_answer_has_place(struct kn_target *target, size_t bytes, struct kn_data *place)
{
    const struct fetch *fetch =
        (struct fetch *)((struct kn_target_queue *)target->state)->fetches.first;
    if (fetch->bytes != bytes || (fetch->position && fetch->to.type))
        return false;
    *place = (struct kn_data){(char *)((uintptr_t)fetch->to.base + fetch->position), fetch->to.type,
                              bytes};
    return true;
}

void kn_answer_arrived(struct kn_target *target, const struct kn_header *header,
                       const char *results)
{
    struct kn_target_queue *queue = target->state;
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

void kn_refusal_arrived(struct kn_target *target, const struct kn_header *header, const char *text)
{
    struct kn_target_queue *queue = target->state;
    struct fetch *fetch = kn_wire_kind_of(header) == KN_WIRE_REFUSED_FETCH
                              ? (struct fetch *)queue->fetches.first
                              : NULL;
    const int length = (int)kn_header_length(header);
    const int error = length ? kn_fail(MPI_ERR_OTHER, "rank %d could not reach its window: %.*s",
                                       target->rank, length, text)
                             : kn_fail_unattached(target->rank, kn_wire_word(header));
    if (fetch && fetch->request)
        fetch->request->status.error = kn_error_capture(error);
    else
        kn_win_note_refusal(target->win, error);
    if (fetch)
        end_fetch(queue, fetch);
}
