#include "p2p/overflow.h"

#include "base/memory.h"
#include "p2p/compact_list.h"
#include "p2p/flow_control.h"

struct kn_overflow {
    struct kn_queue *queue;
    struct kn_unexpected *head;
    /* The sender of the entries that are no struct kn_unexpected. */
    struct kn_peer *peer;
    struct kn_compact_list list;
};

/* The low bits of an entry's message say what the rest is: the address of a struct kn_unexpected
 * or of a struct short_message, or else an RTS's token above its length. */
enum form { FULL_MESSAGE, SHORT_MESSAGE, RTS, THROTTLED_RTS };
enum { FORM_BITS = 2, FORM_MASK = (1 << FORM_BITS) - 1, LONGEST_RTS = UINT32_MAX >> FORM_BITS };

struct short_message {
    uint16_t bytes;
    char payload[];
};

static enum form form_of(const struct kn_compact_entry *entry)
{
    return entry->message & FORM_MASK;
}

static void *address_of(const struct kn_compact_entry *entry)
{
    return (void *)(uintptr_t)(entry->message & ~(uint64_t)FORM_MASK);
}

static size_t bytes_of(const struct kn_compact_entry *entry)
{
    switch (form_of(entry)) {
    case FULL_MESSAGE:
        return ((struct kn_unexpected *)address_of(entry))->bytes;
    case SHORT_MESSAGE:
        return ((struct short_message *)address_of(entry))->bytes;
    default:
        return (uint32_t)entry->message >> FORM_BITS;
    }
}

/* With what malloc() adds, on average. */
static size_t memory_of_short(size_t bytes)
{
    return sizeof(struct short_message) + bytes + 3 * sizeof(void *);
}

static uint64_t make_short(const void *payload, size_t bytes)
{
    struct short_message *message = kn_reallocate(NULL, 1, sizeof *message + bytes);
    message->bytes = (uint16_t)bytes;
    memcpy(message->payload, payload, bytes);
    kn_held_flow()->held_bytes += memory_of_short(bytes);
    return (uintptr_t)message | SHORT_MESSAGE;
}

/* Gives an entry the form of a struct kn_unexpected. */
static struct kn_unexpected *expand(const struct kn_overflow *overflow,
                                    struct kn_compact_entry *entry)
{
    const enum form form = form_of(entry);
    if (form == FULL_MESSAGE)
        return address_of(entry);
    const size_t bytes = bytes_of(entry);
    struct kn_unexpected *message = kn_unexpected_allocate(
        overflow->peer, bytes, form == SHORT_MESSAGE ? 0 : entry->message >> 32);
    message->is_throttled = form == THROTTLED_RTS;
    if (form == SHORT_MESSAGE) {
        struct short_message *compact = address_of(entry);
        memcpy(message->payload, compact->payload, bytes);
        free(compact);
        kn_held_flow()->held_bytes -= memory_of_short(bytes);
    }
    entry->message = (uintptr_t)message;
    return message;
}

static struct kn_unexpected *take(const struct kn_overflow *overflow,
                                  struct kn_compact_entry *entry)
{
    struct kn_unexpected *message = expand(overflow, entry);
    message->match.source = overflow->head->match.source;
    message->match.tag = entry->tag;
    entry->message = 0;
    kn_held_flow()->overflow_entries--;
    kn_held_flow()->held_bytes -= sizeof *entry;
    return message;
}

static void add(struct kn_overflow *overflow, uint64_t message, int tag)
{
    kn_compact_list_add(&overflow->list, (struct kn_compact_entry){.message = message, .tag = tag});
    kn_held_flow()->overflow_entries++;
    kn_held_flow()->held_bytes += sizeof(struct kn_compact_entry);
}

void kn_overflow_add(struct kn_overflow *overflow, struct kn_unexpected *message, int tag)
{
    add(overflow, (uintptr_t)message, tag);
}

bool kn_overflow_add_compactly(struct kn_overflow *overflow, const struct kn_peer *peer,
                               const struct kn_header *header, size_t bytes, const void *payload)
{
    const enum kn_packet_kind kind = kn_header_kind(header);
    if (peer != overflow->peer || kind == KN_PACKET_INVITED_RTS ||
        (kind == KN_PACKET_SYNCHRONOUS && !payload))
        return false;
    if (kind != KN_PACKET_EAGER && bytes <= LONGEST_RTS) {
        const enum form form = kind == KN_PACKET_THROTTLED_RTS ? THROTTLED_RTS : RTS;
        add(overflow, (uint64_t)header->token << 32 | bytes << FORM_BITS | form,
            kn_header_tag(header));
        return true;
    }
    if (!payload || bytes > KN_COMPACT_PAYLOAD)
        return false;
    add(overflow, make_short(payload, bytes), kn_header_tag(header));
    return true;
}

/* A short message is expanded to be fetched, and would then take six times the memory. */
static void compact_if_fetched(const struct kn_overflow *overflow, struct kn_compact_entry *entry)
{
    struct kn_unexpected *message = address_of(entry);
    if (message->token || message->incomplete || message->is_lost ||
        message->peer != overflow->peer || message->bytes > KN_COMPACT_PAYLOAD)
        return;
    entry->message = make_short(message->destination.data.base, message->bytes);
    kn_unexpected_destroy(message);
}

void kn_overflow_fetch(struct kn_overflow *overflow)
{
    const struct kn_compact_list *list = &overflow->list;
    for (uint32_t i = list->begin; i < list->end && kn_flow_has_room(kn_held_flow()); i++) {
        struct kn_compact_entry *entry = &list->items[i];
        const struct kn_unexpected *message =
            form_of(entry) == FULL_MESSAGE ? address_of(entry) : NULL;
        if (form_of(entry) == THROTTLED_RTS || (message && message->is_throttled))
            kn_unexpected_fetch(expand(overflow, entry));
        else if (message)
            compact_if_fetched(overflow, entry);
    }
}

static struct kn_map *overflows_of(const struct kn_queue *queue)
{
    return kn_map_get(&kn_held_flow()->overflows, (uintptr_t)queue);
}

struct kn_overflow *kn_overflow_of(const struct kn_queue *queue, int source)
{
    const struct kn_map *overflows = overflows_of(queue);
    return overflows ? kn_map_get(overflows, source) : NULL;
}

void kn_overflow_begin(struct kn_queue *queue, struct kn_unexpected *head)
{
    if (!overflows_of(queue))
        kn_map_put(&kn_held_flow()->overflows, (uintptr_t)queue, KN_NEW(struct kn_map));
    head->overflow = KN_NEW(struct kn_overflow);
    *head->overflow = (struct kn_overflow){.queue = queue, .head = head, .peer = head->peer};
    kn_map_put(overflows_of(queue), head->match.source, head->overflow);
}

static void end(struct kn_overflow *overflow)
{
    struct kn_map *overflows = overflows_of(overflow->queue);
    kn_map_remove(overflows, overflow->head->match.source);
    if (!overflows->count) {
        kn_map_remove(&kn_held_flow()->overflows, (uintptr_t)overflow->queue);
        kn_map_clear(overflows);
        free(overflows);
    }
    kn_compact_list_destroy(&overflow->list);
    free(overflow);
}

void kn_overflow_replace_head(struct kn_unexpected *head)
{
    struct kn_overflow *overflow = head->overflow;
    struct kn_compact_entry *first = kn_compact_list_first(&overflow->list);
    head->overflow = NULL;
    if (!first) {
        end(overflow);
        return;
    }
    struct kn_unexpected *next = take(overflow, first);
    kn_queue_append(overflow->queue, &next->match, next->match.source, next->match.tag);
    overflow->head = next;
    next->overflow = overflow;
}

static struct kn_compact_entry *find(const struct kn_queue *queue, int source, int tag,
                                     struct kn_overflow **overflow)
{
    if (source != MPI_ANY_SOURCE) {
        *overflow = kn_overflow_of(queue, source);
        return *overflow ? kn_compact_list_find(&(*overflow)->list, tag, NULL) : NULL;
    }
    const struct kn_map *overflows = overflows_of(queue);
    struct kn_compact_entry *entry = NULL;
    for (size_t i = 0; overflows && !entry && i < overflows->capacity; i++) {
        *overflow = overflows->entries[i].value;
        if (*overflow)
            entry = kn_compact_list_find(&(*overflow)->list, tag, NULL);
    }
    return entry;
}

bool kn_overflow_peek(struct kn_queue *queue, int source, int tag, struct kn_status *status)
{
    struct kn_overflow *overflow;
    const struct kn_compact_entry *entry = find(queue, source, tag, &overflow);
    if (entry && status)
        *status = (struct kn_status){overflow->head->match.source, tag,
                                     .bytes = (MPI_Count)bytes_of(entry)};
    return entry;
}

struct kn_unexpected *kn_overflow_take(struct kn_queue *queue, int source, int tag)
{
    struct kn_overflow *overflow;
    struct kn_compact_entry *entry = find(queue, source, tag, &overflow);
    return entry ? take(overflow, entry) : NULL;
}

static bool is_rts(const struct kn_overflow *overflow, const struct kn_compact_entry *entry,
                   const struct kn_peer *peer, uint32_t token)
{
    if (form_of(entry) != FULL_MESSAGE)
        return form_of(entry) != SHORT_MESSAGE && overflow->peer == peer &&
               entry->message >> 32 == token;
    const struct kn_unexpected *message = address_of(entry);
    return message->peer == peer && message->token == token;
}

struct kn_unexpected *kn_overflow_take_rts(struct kn_queue *queue, const struct kn_peer *peer,
                                           const struct kn_header *header)
{
    struct kn_overflow *overflow;
    struct kn_compact_entry *entry = find(queue, header->source, header->tag, &overflow);
    while (entry && !is_rts(overflow, entry, peer, header->token))
        entry = kn_compact_list_find(&overflow->list, header->tag, entry);
    return entry ? take(overflow, entry) : NULL;
}
