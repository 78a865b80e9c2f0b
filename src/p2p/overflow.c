#include "p2p/overflow.h"

#include "base/memory.h"
#include "p2p/compact_list.h"
#include "p2p/flow_control.h"

struct kn_overflow {
    struct kn_queue *queue;
    struct kn_unexpected *leader;
    /* The sender of the followers that are no struct kn_unexpected. */
    struct kn_peer *peer;
    struct kn_compact_list followers;
};

/* The low bits of a follower's message say what the rest is: the address of a struct kn_unexpected
 * or of a struct short_message, or else an offer's token above its length. */
enum form { ARRIVAL, SHORT_MESSAGE, OFFER, HELD_BACK };
enum { FORM_BITS = 2, FORM_MASK = (1 << FORM_BITS) - 1, LONGEST_OFFER = UINT32_MAX >> FORM_BITS };

struct short_message {
    uint16_t bytes;
    char payload[];
};

size_t kn_overflow_count;
struct kn_map kn_overflows;

static enum form form_of(const struct kn_compact_entry *follower)
{
    return follower->message & FORM_MASK;
}

static void *address_of(const struct kn_compact_entry *follower)
{
    return (void *)(uintptr_t)(follower->message & ~(uint64_t)FORM_MASK);
}

static size_t bytes_of(const struct kn_compact_entry *follower)
{
    switch (form_of(follower)) {
    case ARRIVAL:
        return ((struct kn_unexpected *)address_of(follower))->bytes;
    case SHORT_MESSAGE:
        return ((struct short_message *)address_of(follower))->bytes;
    default:
        return (uint32_t)follower->message >> FORM_BITS;
    }
}

/* With what malloc() adds, on average. */
static size_t memory_of_short(size_t bytes)
{
    return sizeof(struct short_message) + bytes + 3 * sizeof(void *);
}

/* Gives a follower the form of a struct kn_unexpected. */
static struct kn_unexpected *expand(const struct kn_overflow *overflow,
                                    struct kn_compact_entry *follower)
{
    const enum form form = form_of(follower);
    if (form == ARRIVAL)
        return address_of(follower);
    const size_t bytes = bytes_of(follower);
    struct kn_unexpected *message = kn_unexpected_allocate(
        overflow->peer, bytes, form == SHORT_MESSAGE ? 0 : follower->message >> 32);
    message->is_held_back = form == HELD_BACK;
    if (form == SHORT_MESSAGE) {
        struct short_message *compact = address_of(follower);
        memcpy(message->payload, compact->payload, bytes);
        free(compact);
        kn_flow.held_bytes -= memory_of_short(bytes);
    }
    follower->message = (uintptr_t)message;
    return message;
}

static struct kn_unexpected *take(const struct kn_overflow *overflow,
                                  struct kn_compact_entry *follower)
{
    struct kn_unexpected *message = expand(overflow, follower);
    message->match.source = overflow->leader->match.source;
    message->match.tag = follower->tag;
    follower->message = 0;
    kn_overflow_count--;
    kn_flow.held_bytes -= sizeof *follower;
    return message;
}

static void add(struct kn_overflow *overflow, uint64_t message, int tag)
{
    kn_compact_list_add(&overflow->followers,
                        (struct kn_compact_entry){.message = message, .tag = tag});
    kn_overflow_count++;
    kn_flow.held_bytes += sizeof(struct kn_compact_entry);
}

void kn_overflow_add(struct kn_overflow *overflow, struct kn_unexpected *message, int tag)
{
    add(overflow, (uintptr_t)message, tag);
}

bool kn_overflow_add_compactly(struct kn_overflow *overflow, const struct kn_peer *peer,
                               const struct kn_header *header, size_t bytes, const void *payload)
{
    const enum kn_packet_kind kind = kn_header_kind(header);
    if (peer != overflow->peer)
        return false;
    if (kind != KN_PACKET_EAGER && bytes <= LONGEST_OFFER) {
        const enum form form = kind == KN_PACKET_RTS ? OFFER : HELD_BACK;
        add(overflow, (uint64_t)header->token << 32 | bytes << FORM_BITS | form,
            kn_header_tag(header));
        return true;
    }
    if (!payload || bytes > KN_COMPACT_PAYLOAD)
        return false;
    struct short_message *message = kn_reallocate(NULL, 1, sizeof *message + bytes);
    message->bytes = (uint16_t)bytes;
    memcpy(message->payload, payload, bytes);
    kn_flow.held_bytes += memory_of_short(bytes);
    add(overflow, (uintptr_t)message | SHORT_MESSAGE, kn_header_tag(header));
    return true;
}

void kn_overflow_fetch(struct kn_overflow *overflow)
{
    const struct kn_compact_list *followers = &overflow->followers;
    for (uint32_t i = followers->begin; i < followers->end && kn_flow_has_room(); i++) {
        struct kn_compact_entry *follower = &followers->items[i];
        const struct kn_unexpected *message =
            form_of(follower) == ARRIVAL ? address_of(follower) : NULL;
        if (form_of(follower) == HELD_BACK || (message && message->is_held_back))
            kn_unexpected_fetch(expand(overflow, follower));
    }
}

static struct kn_map *overflows_of(const struct kn_queue *queue)
{
    return kn_map_get(&kn_overflows, (uintptr_t)queue);
}

struct kn_overflow *kn_overflow_of(const struct kn_queue *queue, int source)
{
    const struct kn_map *overflows = overflows_of(queue);
    return overflows ? kn_map_get(overflows, source) : NULL;
}

void kn_overflow_begin(struct kn_queue *queue, struct kn_unexpected *leader)
{
    if (!overflows_of(queue))
        kn_map_put(&kn_overflows, (uintptr_t)queue, KN_NEW(struct kn_map));
    leader->overflow = KN_NEW(struct kn_overflow);
    *leader->overflow =
        (struct kn_overflow){.queue = queue, .leader = leader, .peer = leader->peer};
    kn_map_put(overflows_of(queue), leader->match.source, leader->overflow);
}

static void end(struct kn_overflow *overflow)
{
    struct kn_map *overflows = overflows_of(overflow->queue);
    kn_map_remove(overflows, overflow->leader->match.source);
    if (!overflows->count) {
        kn_map_remove(&kn_overflows, (uintptr_t)overflow->queue);
        kn_map_clear(overflows);
        free(overflows);
    }
    kn_compact_list_destroy(&overflow->followers);
    free(overflow);
}

void kn_overflow_succeed(struct kn_unexpected *leader)
{
    struct kn_overflow *overflow = leader->overflow;
    struct kn_compact_entry *first = kn_compact_list_first(&overflow->followers);
    leader->overflow = NULL;
    if (!first) {
        end(overflow);
        return;
    }
    struct kn_unexpected *next = take(overflow, first);
    kn_queue_append(overflow->queue, &next->match, next->match.source, next->match.tag);
    overflow->leader = next;
    next->overflow = overflow;
}

static struct kn_compact_entry *find(const struct kn_queue *queue, int source, int tag,
                                     struct kn_overflow **overflow)
{
    if (source != MPI_ANY_SOURCE) {
        *overflow = kn_overflow_of(queue, source);
        return *overflow ? kn_compact_list_find(&(*overflow)->followers, tag, NULL) : NULL;
    }
    const struct kn_map *overflows = overflows_of(queue);
    struct kn_compact_entry *follower = NULL;
    for (size_t i = 0; overflows && !follower && i < overflows->capacity; i++) {
        *overflow = overflows->entries[i].value;
        if (*overflow)
            follower = kn_compact_list_find(&(*overflow)->followers, tag, NULL);
    }
    return follower;
}

bool kn_overflow_peek(struct kn_queue *queue, int source, int tag, struct kn_status *status)
{
    struct kn_overflow *overflow;
    const struct kn_compact_entry *follower = find(queue, source, tag, &overflow);
    if (follower && status)
        *status = (struct kn_status){overflow->leader->match.source, tag,
                                     .bytes = (MPI_Count)bytes_of(follower)};
    return follower;
}

struct kn_unexpected *kn_overflow_take(struct kn_queue *queue, int source, int tag)
{
    struct kn_overflow *overflow;
    struct kn_compact_entry *follower = find(queue, source, tag, &overflow);
    return follower ? take(overflow, follower) : NULL;
}

static bool is_offer(const struct kn_overflow *overflow, const struct kn_compact_entry *follower,
                     const struct kn_peer *peer, uint32_t token)
{
    if (form_of(follower) != ARRIVAL)
        return form_of(follower) != SHORT_MESSAGE && overflow->peer == peer &&
               follower->message >> 32 == token;
    const struct kn_unexpected *message = address_of(follower);
    return message->peer == peer && message->token == token;
}

struct kn_unexpected *kn_overflow_take_offer(struct kn_queue *queue, const struct kn_peer *peer,
                                             const struct kn_header *header)
{
    struct kn_overflow *overflow;
    struct kn_compact_entry *follower = find(queue, header->source, header->tag, &overflow);
    while (follower && !is_offer(overflow, follower, peer, header->token))
        follower = kn_compact_list_find(&overflow->followers, header->tag, follower);
    return follower ? take(overflow, follower) : NULL;
}
