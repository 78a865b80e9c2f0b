/* The target's side of the message route. It runs inside any call that makes progress. */
#include "base/log.h"
#include "base/memory.h"
#include "rma/fabric/lock_server.h"
#include "rma/gpu.h"
#include "rma/lock_cache.h"

/* What is kept for an origin that has used a derived datatype, in win->origins by its process. */
struct origin {
    struct kn_type *slots[KN_WIRE_SLOTS];
};

struct lock_request {
    struct kn_link link;
    struct kn_peer *origin;
    uint64_t number;
    struct kn_lock_attempt attempt;
    bool would_cache;
};

/* One packet, while it is carried out. */
struct service {
    struct kn_win *win;
    struct kn_peer *origin;
    uint64_t number;
    struct kn_packet_buffer results;
    bool has_refused, has_answered;
    /* Of a batch: the length of its records, and what follows them. */
    size_t length;
    unsigned flags;
};

static const struct kn_send_completion no_completion;

static struct kn_header answer_header(const struct kn_win *win, uint64_t number)
{
    return kn_wire_header(KN_WIRE_ANSWER, win, (uint32_t)win->rank, number);
}

/* Answers must stay in order, so this precedes any answer that is sent as a packet of its own. */
static void send_earlier_results(struct service *service)
{
    if (service->results.length)
        kn_wire_send_buffer(service->origin, answer_header(service->win, service->number - 1),
                            &service->results, no_completion);
}

static struct kn_type **slot_of(const struct service *service, unsigned reference)
{
    struct origin *origin = kn_map_get(&service->win->origins, service->origin->proc);
    if (!origin) {
        origin = KN_NEW(struct origin);
        kn_map_put(&service->win->origins, service->origin->proc, origin);
    }
    return &origin->slots[reference - KN_WIRE_FIRST_SLOT];
}

static struct kn_type *type_of(const struct service *service, unsigned reference)
{
    reference &= ~KN_WIRE_LAYOUT;
    if (reference >= KN_WIRE_FIRST_SLOT)
        return *slot_of(service, reference);
    return reference ? kn_type_named((MPI_Datatype)(uintptr_t)reference) : NULL;
}

static void define(const struct service *service, const struct kn_record *record, const char *from)
{
    struct kn_type **slot = slot_of(service, record->type);
    kn_release(*slot);
    if (kn_type_deserialize(from, record->bytes, slot) != MPI_SUCCESS)
        kn_fatal("the datatype of a one-sided operation cannot be rebuilt: %s", kn_fault());
}

/* `text` is "" for an address that is not attached. */
static KN_COLD void refuse(struct service *service, const struct kn_record *record,
                           uintptr_t address, const char *text)
{
    const bool fetches = record->opcode != KN_OPCODE_PUT && record->opcode != KN_OPCODE_ACCUMULATE;
    if (service->has_refused && !fetches)
        return;
    service->has_refused = true;
    if (fetches)
        send_earlier_results(service);
    struct kn_header header = kn_wire_header(fetches ? KN_WIRE_REFUSED_FETCH : KN_WIRE_REFUSAL,
                                             service->win, (uint32_t)service->win->rank, address);
    header.length_and_kind |= (uint64_t)strlen(text) << 8;
    kn_peer_send_copy(service->origin, &header, text);
}

/* Finds the target buffer, or refuses. The origin has checked it unless the window is dynamic. */
static bool locate(struct service *service, const struct kn_record *record, struct kn_data *there)
{
    const struct kn_win *win = service->win;
    *there = (struct kn_data){(char *)((uintptr_t)win->base + record->address),
                              record->type & KN_WIRE_LAYOUT ? type_of(service, record->type) : NULL,
                              (size_t)record->position + (size_t)record->bytes};
    uintptr_t bad_address;
    if (win->flavor != MPI_WIN_FLAVOR_DYNAMIC ||
        kn_win_is_attached(win, there, record->position, record->bytes, &bad_address))
        return true;
    refuse(service, record, bad_address, "");
    return false;
}

static const struct kn_op *op_of(const struct kn_record *record)
{
    return kn_op_named((MPI_Op)(uintptr_t)record->op);
}

/* The window has failed, so the rest of the packet is neither carried out nor answered. */
static KN_COLD void abandon(struct service *service)
{
    service->length = service->flags = 0;
    kn_packet_buffer_discard(&service->results);
}

KN_INLINE int update(struct service *service, const struct kn_record *record,
                     const struct kn_data *there, const char *operand)
{
    struct kn_update update = {op_of(record), type_of(service, record->type)->basic, record->bytes,
                               .operand = operand};
    if (record->opcode == KN_OPCODE_COMPARE_AND_SWAP)
        update.expected = operand + update.bytes;
    if (record->opcode != KN_OPCODE_ACCUMULATE)
        update.result = kn_packet_buffer_extend(&service->results, update.bytes);
    if (kn_data_gpu(there))
        return kn_update_on_gpu(there, record->position, &update);
    if (!kn_update(&service->win->locks->acc_lock, there, record->position, &update, service->win))
        abandon(service);
    return MPI_SUCCESS;
}

static int answer_alone(struct service *service, const struct kn_data *there)
{
    const struct kn_header header = answer_header(service->win, service->number);
    send_earlier_results(service);
    if (kn_data_gpu(there)) {
        struct kn_packet_buffer copy = {0};
        const int rc =
            kn_any_read(there, 0, kn_packet_buffer_extend(&copy, there->bytes), there->bytes);
        if (rc != MPI_SUCCESS) {
            kn_packet_buffer_discard(&copy);
            return rc;
        }
        kn_wire_send_buffer(service->origin, header, &copy, no_completion);
    } else {
        kn_wire_send_data(service->origin, header, there, no_completion);
    }
    service->has_answered = true;
    return MPI_SUCCESS;
}

/* Only device memory can fail. */
KN_INLINE int operate(struct service *service, const struct kn_record *record,
                      const struct kn_data *there, const char *data)
{
    if (record->opcode == KN_OPCODE_PUT)
        return kn_any_write(there, 0, data, there->bytes);
    if (record->opcode == KN_OPCODE_GET)
        return kn_any_read(there, 0, kn_packet_buffer_extend(&service->results, there->bytes),
                           there->bytes);
    return record->opcode == KN_OPCODE_GET_ZCOPY ? answer_alone(service, there)
                                                 : update(service, record, there, data);
}

/* Both sides hear of a failure, since the origin's epoch may have ended already. */
static KN_NOINLINE void operate_on_any(struct service *service, const struct kn_record *record,
                                       struct kn_data there, const char *data)
{
    const size_t earlier_results = service->results.length;
    const int rc = kn_data_classify(&there) ?: operate(service, record, &there, data);
    kn_data_release_gpu_type(&there);
    if (rc == MPI_SUCCESS)
        return;
    struct kn_reason why;
    kn_decline(&why, "%s", kn_fault());
    service->results.length = KN_MIN(service->results.length, earlier_results);
    kn_win_note_refusal(service->win,
                        kn_fail(rc, "an operation on this rank's window failed: %s", why.text));
    refuse(service, record, 0, why.text);
}

static void carry_out(struct service *service, const struct kn_record *record, const char *data)
{
    struct kn_data there;
    if (record->opcode == KN_OPCODE_DEFINE_TYPE)
        define(service, record, data);
    else if (!locate(service, record, &there))
        return;
    else if (kn_unlikely(service->win->has_gpu_memory))
        operate_on_any(service, record, there, data);
    else
        operate(service, record, &there, data);
}

static size_t bytes_after(const struct kn_record *record)
{
    switch (record->opcode) {
    case KN_OPCODE_GET:
    case KN_OPCODE_GET_ZCOPY:
        return 0;
    case KN_OPCODE_COMPARE_AND_SWAP:
        return 2 * (size_t)record->bytes;
    case KN_OPCODE_GET_ACCUMULATE:
        return op_of(record)->operation == KN_OP_NO_OP ? 0 : (size_t)record->bytes;
    default:
        return record->bytes;
    }
}

static bool try_to_grant(struct kn_win *win, struct lock_request *request)
{
    if (!kn_rwlock_try(&win->locks->lock, &request->attempt))
        return false;
    const bool may_cache = request->would_cache && kn_lock_cache_admit(win, request->origin);
    struct kn_header header = kn_wire_header(may_cache ? KN_WIRE_CACHEABLE_GRANT : KN_WIRE_ANSWER,
                                             win, (uint32_t)win->rank, request->number);
    kn_peer_send_copy(request->origin, &header, NULL);
    return true;
}

/* A task only while requests wait, since a rank of the node unlocks without a packet. */
static bool grant_locks(struct kn_task *granter)
{
    struct kn_win *win = KN_CONTAINER(granter, struct kn_win, granter);
    bool granted = false;
    KN_LIST_FOR_EACH (link, &win->lock_requests) {
        if (try_to_grant(win, (struct lock_request *)link)) {
            kn_list_remove(&win->lock_requests, link);
            free(link);
            granted = true;
        } else if (kn_rwlock_has_writer(&win->locks->lock)) {
            break;
        }
    }
    (win->lock_requests.first ? kn_task_add : kn_task_remove)(win->endpoint, granter);
    return granted;
}

static void serve_lock(struct kn_win *win, struct kn_peer *origin, const struct kn_header *header)
{
    const bool exclusive = header->token == KN_WIRE_EXCLUSIVE;
    if (win->lock_server) {
        kn_lock_server_request(win->lock_server, origin, kn_wire_word(header), exclusive);
        return;
    }
    struct lock_request request = {.origin = origin,
                                   .number = kn_wire_word(header),
                                   .attempt.exclusive = exclusive,
                                   .would_cache = header->token == KN_WIRE_SHARED_TO_CACHE};
    if (try_to_grant(win, &request))
        return;
    if (exclusive)
        kn_lock_cache_recall(win);
    if (!win->lock_requests.first) {
        win->granter.run = grant_locks;
        win->granter.follows_peers = true;
        kn_task_add(origin->endpoint, &win->granter);
    }
    struct lock_request *kept = KN_NEW(struct lock_request);
    *kept = request;
    kn_list_append(&win->lock_requests, &kept->link);
}

static void serve_overdue_lock(struct kn_win *win, const struct kn_peer *origin)
{
    if (win->lock_server)
        kn_lock_server_overdue(win->lock_server, origin);
    KN_LIST_FOR_EACH (link, &win->lock_requests) {
        struct lock_request *request = (struct lock_request *)link;
        request->attempt.ignores_writers |= request->origin == origin;
    }
}

static void release_lock(struct kn_win *win, bool exclusive)
{
    if (win->lock_server) {
        kn_lock_server_release(win->lock_server, exclusive);
        return;
    }
    kn_rwlock_release(&win->locks->lock, exclusive);
    /* At once, or this origin's next request would go ahead of those that wait. */
    if (win->lock_requests.first)
        grant_locks(&win->granter);
}

static void serve_batch(struct kn_win *win, struct kn_peer *origin, const struct kn_header *header,
                        const char *records)
{
    struct service service = {win, origin, .number = kn_wire_word(header),
                              .length = kn_header_length(header), .flags = header->token};
    for (size_t at = 0; at < service.length;) {
        struct kn_record record;
        memcpy(&record, records + at, sizeof record);
        at += sizeof record;
        carry_out(&service, &record, records + at);
        at += bytes_after(&record);
    }
    const unsigned flags = service.flags;
    if (flags & KN_SYNC_UNLOCKS)
        release_lock(win, flags & KN_SYNC_UNLOCK_EXCLUSIVE);
    if (flags & KN_SYNC_COMPLETE)
        win->completions++;
    if (flags & KN_SYNC_FLUSH && !service.has_answered)
        kn_wire_send_buffer(origin, answer_header(win, service.number), &service.results,
                            no_completion);
}

/* What a packet that is one operation asks for. */
static struct kn_record record_of(const struct kn_header *header, enum kn_opcode opcode)
{
    return (struct kn_record){kn_wire_word(header), kn_header_length(header),
                              (uint16_t)header->token, .opcode = opcode,
                              .op = header->token >> KN_WIRE_TYPE_BITS};
}

static void serve_operation(struct kn_win *win, struct kn_peer *origin,
                            const struct kn_header *header, enum kn_opcode opcode,
                            const char *operand)
{
    struct kn_record record = record_of(header, opcode);
    carry_out(&(struct service){.win = win, .origin = origin}, &record, operand);
}

struct kn_data kn_serve_put(struct kn_win *win, struct kn_peer *origin,
                            const struct kn_header *header)
{
    struct service service = {.win = win, .origin = origin};
    struct kn_record record = record_of(header, KN_OPCODE_PUT);
    struct kn_data there;
    return locate(&service, &record, &there) ? there : (struct kn_data){0};
}

void kn_serve_packet(struct kn_win *win, struct kn_peer *origin, const struct kn_header *header,
                     const void *payload)
{
    switch (kn_wire_kind_of(header)) {
    case KN_WIRE_BATCH:
        serve_batch(win, origin, header, payload);
        break;
    case KN_WIRE_PUT:
        serve_operation(win, origin, header, KN_OPCODE_PUT, payload);
        break;
    case KN_WIRE_ACCUMULATE:
        serve_operation(win, origin, header, KN_OPCODE_ACCUMULATE, payload);
        break;
    case KN_WIRE_LOCK:
        serve_lock(win, origin, header);
        break;
    case KN_WIRE_WRITER_WAITS:
        kn_lock_cache_recall(win);
        break;
    default:
        serve_overdue_lock(win, origin);
    }
}

void kn_serve_stop(struct kn_win *win)
{
    for (size_t i = 0; i < win->origins.capacity; i++) {
        struct origin *origin = win->origins.entries[i].value;
        for (int slot = 0; origin && slot < KN_WIRE_SLOTS; slot++)
            kn_release(origin->slots[slot]);
        free(origin);
    }
    kn_map_clear(&win->origins);
    kn_map_clear(&win->caching_origins);
    kn_task_remove(win->endpoint, &win->granter);
    KN_LIST_FOR_EACH (link, &win->lock_requests)
        free(link);
    win->lock_requests = (struct kn_list){0};
}
