/* The origin's side of the message route. See wire.h. */
#include "base/caches.h"
#include "base/clock.h"
#include "base/memory.h"
#include "object/error_class.h"
#include "rma/wire.h"
#include "wireup/wireup.h"

enum {
    /* The longest batch that shared memory delivers without another copy, and about the longest
     * that a network takes with one call. Data over a quarter of that is not worth copying. */
    SHM_BATCH = 4 << 10,
    NETWORK_BATCH = 60 << 10,
    /* The memory that unfinished operations may take, here and in targets' answers: for one target,
     * and for all. An operation that would pass it waits. */
    MOST_LOAD = 1 << 20,
    MOST_TOTAL_LOAD = 32 << 20,
};

/* A result that is yet to come. */
struct fetch {
    struct kn_link link;
    /* `bytes` of the stream, from `position`. */
    struct kn_data to;
    size_t position, bytes;
    size_t load;
    struct kn_request *request;
};

struct link {
    struct kn_target *target;
    struct kn_peer *peer;
    size_t batch_limit, load;

    /* The next packet, and the length of its answer. */
    struct kn_draft batch;
    size_t batch_results;
    struct kn_link unsent;

    /* Packets' numbers: the last that was sent; that will be answered; that has been. */
    uint64_t sent, asked, answered;
    /* The last that holds any operation; a fetch; a get that is lent. It may be the next one. */
    uint64_t last_operation, last_fetch, last_loan;
    struct kn_list fetches;
    /* Operations that had to wait in the backlog with the user's buffer. They leave in order. */
    uint64_t uncopied_queued, uncopied_departed;

    /* The datatypes that the target knows. */
    struct kn_type *slots[KN_WIRE_SLOTS];
    unsigned next_slot;
};

static size_t total_load;
static struct kn_list unsent;

static struct link *link_of(struct kn_target *target)
{
    if (kn_likely(target->state))
        return target->state;
    struct link *link = target->state = KN_NEW(struct link);
    link->target = target;
    link->peer = kn_peer_of(kn_win_proc(target->win, target->rank));
    link->batch_limit = link->peer->transport == &kn_transport_shm ? SHM_BATCH : NETWORK_BATCH;
    return link;
}

static void add_load(struct link *link, size_t bytes)
{
    link->load += bytes;
    total_load += bytes;
}

static void shed_load(void *link, size_t bytes)
{
    ((struct link *)link)->load -= bytes;
    total_load -= bytes;
}

/* A target that has no load goes ahead, so that ranks which compute do not hold up all others. */
static bool has_room(const struct link *link)
{
    return link->load < MOST_LOAD && (total_load < MOST_TOTAL_LOAD || !link->load);
}

struct patience {
    unsigned looks;
    int64_t since;
};

/* A target on this node that keeps this rank waiting may be computing. Its progress thread then
 * answers. */
static bool nudge_if_slow(const struct link *link, struct patience *patience)
{
    if (link->peer->transport != &kn_transport_shm || ++patience->looks % 32)
        return false;
    int64_t now = kn_now();
    if (patience->since && now - patience->since < KN_MILLISECOND / 2)
        return false;
    if (patience->since)
        kn_control_block_nudge(&kn_node->mailboxes[kn_job_local_rank_of(link->peer->proc)]);
    patience->since = now;
    return false;
}

#define AWAIT_TARGET(link, condition)                                                              \
    do {                                                                                           \
        struct patience patience = {0};                                                            \
        KN_WAIT_UNTIL((condition) || nudge_if_slow(link, &patience));                              \
    } while (0)

static void send_batch(struct link *link, unsigned sequel)
{
    if (link->batch.length) {
        kn_list_remove(&unsent, &link->unsent);
        shed_load(link, link->batch.length);
    }
    if (++link->sent == link->last_fetch)
        sequel |= KN_CONFIRM;
    if (sequel & KN_CONFIRM)
        link->asked = link->sent;
    link->batch_results = 0;
    struct kn_header header = kn_wire_header(KN_WIRE_BATCH, link->target->win, sequel, link->sent);
    add_load(link, kn_wire_send_draft(link->peer, header, &link->batch,
                                      (struct kn_departure){shed_load, link}));
}

/* A batch waits no longer than until the next call that makes progress. */
static bool sender_is_polled;

static bool send_all_batches(struct kn_poller *sender)
{
    bool any = unsent.first;
    while (unsent.first)
        send_batch(KN_CONTAINER(unsent.first, struct link, unsent), 0);
    kn_poller_remove(sender);
    sender_is_polled = false;
    return any;
}

static struct kn_poller sender = {.poll = send_all_batches, .follows_peers = true};

/* Adds a record to the batch, and returns the room for the bytes that follow it. */
static char *add_record(struct link *link, struct kn_record record, size_t bytes, size_t results)
{
    bytes += sizeof record;
    if (link->batch.length &&
        KN_MAX(link->batch.length + bytes, link->batch_results + results) > link->batch_limit)
        send_batch(link, 0);
    if (!link->batch.length) {
        kn_list_append(&unsent, &link->unsent);
        kn_target_set_busy(link->target, KN_BUSY_WITH_MESSAGES, true);
        link->last_operation = link->sent + 1;
        if (!sender_is_polled)
            kn_poller_add(&sender);
        sender_is_polled = true;
    }
    link->batch_results += results;
    add_load(link, bytes);
    char *room = kn_draft_extend(&link->batch, bytes);
    memcpy(room, &record, sizeof record);
    return room + sizeof record;
}

static unsigned slot_for(struct link *link, struct kn_type *type)
{
    for (unsigned slot = 0; slot < KN_WIRE_SLOTS; slot++)
        if (link->slots[slot] == type)
            return KN_WIRE_FIRST_SLOT + slot;
    unsigned slot = link->next_slot++ % KN_WIRE_SLOTS;
    kn_release(link->slots[slot]);
    link->slots[slot] = kn_retain(type);
    size_t bytes;
    const void *serialized = kn_type_serialize(type, &bytes);
    struct kn_record record = {
        .bytes = bytes, .type = KN_WIRE_FIRST_SLOT + slot, .verb = KN_VERB_DEFINE};
    memcpy(add_record(link, record, bytes, 0), serialized, bytes);
    return record.type;
}

/* Waits for room first, since other threads may reuse the datatype's slot meanwhile. */
static struct kn_record begin_record(struct link *link, const struct kn_access *access,
                                     enum kn_verb verb)
{
    AWAIT_TARGET(link, has_room(link));
    struct kn_record record = {(uintptr_t)access->there.base, access->there.bytes, .verb = verb};
    struct kn_type *type = access->there.type ? access->there.type : access->basic;
    if (type)
        record.type = (kn_object_is_predefined(&type->object) ? (unsigned)type->object.handle
                                                              : slot_for(link, type)) |
                      (access->there.type ? KN_WIRE_LAYOUT : 0);
    return record;
}

static struct kn_request *create_request(const struct link *link)
{
    static const struct kn_request_class class;
    return kn_request_create(&class, link->target->win, NULL);
}

/* Call it after add_record(). */
static struct fetch *expect(struct link *link, const struct kn_data *to, size_t position,
                            size_t bytes, bool is_copied)
{
    struct fetch *fetch = kn_reallocate(NULL, 1, sizeof *fetch);
    *fetch = (struct fetch){.to = *to, .position = position, .bytes = bytes};
    fetch->load = sizeof *fetch + (is_copied ? bytes : sizeof(struct kn_pending_send));
    kn_retain(to->type);
    kn_list_append(&link->fetches, &fetch->link);
    add_load(link, fetch->load);
    link->last_fetch = link->sent + 1;
    return fetch;
}

static bool is_worth_copying(const struct link *link, size_t bytes)
{
    return bytes <= link->batch_limit / 4;
}

static void departed(void *link, size_t memory)
{
    ((struct link *)link)->uncopied_departed++;
    shed_load(link, memory);
}

static void requested_departed(void *argument, size_t memory)
{
    struct kn_request *request = argument;
    departed(request->state, memory);
    kn_request_complete(request);
}

/* Sends an operation as a packet of its own, straight from the user's buffer. */
static void send_uncopied(struct link *link, enum kn_wire_kind kind, struct kn_record record,
                          const struct kn_data *data, struct kn_request **request)
{
    if (link->batch.length)
        send_batch(link, 0);
    link->last_operation = ++link->sent;
    kn_target_set_busy(link->target, KN_BUSY_WITH_MESSAGES, true);
    struct kn_departure departure = {departed, link};
    if (request) {
        *request = create_request(link);
        (*request)->state = link;
        departure = (struct kn_departure){requested_departed, *request};
    }
    uint32_t token = (uint32_t)record.op << KN_WIRE_TYPE_BITS | record.type;
    struct kn_header header = kn_wire_header(kind, link->target->win, token, record.address);
    size_t memory = kn_wire_send_data(link->peer, header, data, departure);
    add_load(link, memory);
    if (memory)
        link->uncopied_queued++;
    else if (request)
        kn_request_complete(*request);
}

static void put(struct link *link, const struct kn_access *access, struct kn_request **request)
{
    size_t bytes = access->there.bytes;
    struct kn_record record = begin_record(link, access, KN_VERB_PUT);
    if (is_worth_copying(link, bytes))
        kn_data_read(&access->operand, 0, add_record(link, record, bytes, 0), bytes);
    else
        send_uncopied(link, KN_WIRE_PUT, record, &access->operand, request);
}

static bool can_accumulate_uncopied(const struct link *link, const struct kn_access *access)
{
    return !is_worth_copying(link, access->there.bytes) && !access->result.bytes &&
           !access->there.type && !access->operand.type;
}

/* The target holds a piece until it is whole, so that should stay in a core's cache. */
static void accumulate_uncopied(struct link *link, const struct kn_access *access,
                                struct kn_request **request)
{
    size_t most = KN_MIN(kn_caches()->per_core / 4, KN_LARGEST_SPARE_DRAFT);
    for (size_t done = 0, bytes; done < access->there.bytes; done += bytes) {
        struct kn_record record = begin_record(link, access, KN_VERB_UPDATE);
        const struct kn_op *op;
        bytes = kn_access_piece(access, done, most, &op);
        record.address += done;
        record.op = op->object.handle;
        struct kn_data piece = kn_data_bytes(access->operand.base + done, bytes);
        send_uncopied(link, KN_WIRE_UPDATE, record, &piece,
                      done + bytes == access->there.bytes ? request : NULL);
    }
}

static struct fetch *get(struct link *link, const struct kn_access *access)
{
    size_t bytes = access->there.bytes;
    bool is_copied = is_worth_copying(link, bytes);
    struct kn_record record = begin_record(link, access, is_copied ? KN_VERB_GET : KN_VERB_LEND);
    add_record(link, record, 0, is_copied ? bytes : 0);
    struct fetch *fetch = expect(link, &access->result, 0, bytes, is_copied);
    if (!is_copied) {
        send_batch(link, 0);
        link->last_loan = link->sent;
    }
    return fetch;
}

/* Returns the last piece's fetch, if it has one. */
static struct fetch *accumulate(struct link *link, const struct kn_access *access)
{
    bool fetches = access->result.bytes;
    enum kn_verb verb = access->expected ? KN_VERB_SWAP
                        : fetches        ? KN_VERB_FETCH_AND_UPDATE
                                         : KN_VERB_UPDATE;
    struct fetch *fetch = NULL;
    for (size_t done = 0, bytes; done < access->there.bytes; done += bytes) {
        struct kn_record record = begin_record(link, access, verb);
        const struct kn_op *op;
        bytes = kn_access_piece(access, done, link->batch_limit - sizeof record, &op);
        record.bytes = bytes;
        record.position = done;
        record.op = op->object.handle;
        size_t operand = op->operation == KN_OP_NO_OP ? 0 : bytes;
        char *room =
            add_record(link, record, access->expected ? 2 * bytes : operand, fetches ? bytes : 0);
        kn_data_read(&access->operand, done, room, operand);
        if (access->expected)
            memcpy(room + bytes, access->expected, bytes);
        if (fetches)
            fetch = expect(link, &access->result, done, bytes, true);
    }
    return fetch;
}

static int issue(struct kn_target *target, const struct kn_access *access,
                 struct kn_request **request)
{
    struct link *link = link_of(target);
    struct fetch *fetch = NULL;
    if (access->op && can_accumulate_uncopied(link, access))
        accumulate_uncopied(link, access, request);
    else if (access->op)
        fetch = accumulate(link, access);
    else if (access->result.bytes)
        fetch = get(link, access);
    else
        put(link, access, request);
    if (!request)
        return MPI_SUCCESS;
    if (fetch)
        *request = fetch->request = create_request(link);
    /* The program means to compute meanwhile. While an answer is due, gathering more is quicker. */
    if (fetch && link->batch.length && link->answered == link->asked)
        send_batch(link, 0);
    return MPI_SUCCESS;
}

static void await_answer(const struct link *link, uint64_t number)
{
    AWAIT_TARGET(link, link->answered >= number);
}

static void lock(struct kn_target *target, bool exclusive)
{
    struct link *link = link_of(target);
    link->asked = ++link->sent;
    struct kn_header header = kn_wire_header(KN_WIRE_LOCK, target->win, exclusive, link->sent);
    kn_peer_send_copy(link->peer, &header, NULL);
    await_answer(link, link->sent);
}

static void push(struct kn_target *target, unsigned sequel)
{
    struct link *link = link_of(target);
    /* The target must not give the memory to somebody else while a get still reads it. */
    if (sequel & ~KN_CONFIRM)
        await_answer(link, link->last_loan);
    if (link->last_operation <= link->asked)
        sequel &= ~KN_CONFIRM;
    if (sequel || link->batch.length)
        send_batch(link, sequel);
}

static void await(struct kn_target *target, bool confirmed)
{
    const struct link *link = target->state;
    uint64_t number = confirmed ? link->asked : link->last_fetch, queued = link->uncopied_queued;
    AWAIT_TARGET(link, link->answered >= number && link->uncopied_departed >= queued);
}

static void close_link(struct kn_target *target)
{
    struct link *link = target->state;
    if (!link)
        return;
    KN_WAIT_UNTIL(!link->load);
    for (int slot = 0; slot < KN_WIRE_SLOTS; slot++)
        kn_release(link->slots[slot]);
    free(link);
}

const struct kn_route kn_route_messages = {issue, lock, push, await, close_link};

static void end_fetch(struct link *link, struct fetch *fetch)
{
    kn_list_remove(&link->fetches, &fetch->link);
    shed_load(link, fetch->load);
    kn_release(fetch->to.type);
    if (fetch->request)
        kn_request_complete(fetch->request);
    free(fetch);
}

bool kn_answer_has_place(struct kn_target *target, size_t bytes, struct kn_data *place)
{
    const struct fetch *fetch = (struct fetch *)((struct link *)target->state)->fetches.first;
    if (fetch->bytes != bytes || (fetch->position && fetch->to.type))
        return false;
    *place = (struct kn_data){(char *)((uintptr_t)fetch->to.base + fetch->position), fetch->to.type,
                              bytes};
    return true;
}

void kn_answer_arrived(struct kn_target *target, const struct kn_header *header,
                       const char *results)
{
    struct link *link = target->state;
    struct kn_link *next = link->fetches.first;
    for (size_t at = 0, length = kn_header_length(header); at < length;) {
        struct fetch *fetch = (struct fetch *)next;
        next = next->next;
        if (results)
            kn_data_write(&fetch->to, fetch->position, results + at, fetch->bytes);
        at += fetch->bytes;
        end_fetch(link, fetch);
    }
    link->answered = kn_wire_word(header);
    if (link->answered >= link->last_operation)
        kn_target_set_busy(target, KN_BUSY_WITH_MESSAGES, false);
}

void kn_refusal_arrived(struct kn_target *target, uintptr_t address, bool of_fetch)
{
    struct link *link = target->state;
    struct kn_win *win = target->win;
    struct fetch *fetch = of_fetch ? (struct fetch *)link->fetches.first : NULL;
    if (fetch && fetch->request) {
        fetch->request->status.error = kn_error_capture(kn_fail_unattached(target->rank, address));
    } else if (!win->refusal.is_pending) {
        win->refusal.is_pending = true;
        win->refusal.rank = target->rank;
        win->refusal.address = address;
    }
    if (fetch)
        end_fetch(link, fetch);
}
