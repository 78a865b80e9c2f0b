#include "rma/wire.h"

#include "base/block_cache.h"
#include "base/memory.h"

static struct kn_block_cache spares;

enum { FIRST_CAPACITY = 256 };

void kn_draft_grow(struct kn_draft *draft, size_t bytes)
{
    if (!draft->bytes)
        draft->bytes = kn_block_cache_take(&spares, 0, SIZE_MAX, &draft->capacity);
    if (draft->capacity - draft->length >= bytes)
        return;
    draft->capacity = KN_MAX(draft->length + bytes, KN_MAX(2 * draft->capacity, FIRST_CAPACITY));
    draft->bytes = kn_reallocate(draft->bytes, draft->capacity, 1);
}

static void discard(struct kn_draft *draft)
{
    if (!draft->bytes)
        return;
    bool keeps = draft->capacity <= KN_LARGEST_SPARE_DRAFT;
    free(keeps ? kn_block_cache_put(&spares, draft->bytes, draft->capacity) : draft->bytes);
    *draft = (struct kn_draft){0};
}

struct outbound {
    struct kn_pending_send pending;
    struct kn_draft draft;
    struct kn_departure departure;
    /* While the pending send is being handed over: where to note that it has left already. */
    size_t *memory_to_clear;
};

static size_t memory_of(const struct outbound *outbound)
{
    return sizeof *outbound + outbound->draft.capacity;
}

static void depart(struct kn_pending_send *pending)
{
    struct outbound *outbound = (struct outbound *)pending;
    if (outbound->memory_to_clear)
        *outbound->memory_to_clear = 0;
    else if (outbound->departure.report)
        outbound->departure.report(outbound->departure.argument, memory_of(outbound));
    kn_release(pending->data.type);
    discard(&outbound->draft);
    free(outbound);
}

static size_t send(struct kn_peer *peer, struct kn_header header, const struct kn_data *data,
                   struct kn_draft *draft, struct kn_departure departure)
{
    header.length_and_kind |= (uint64_t)data->bytes << 8;
    if (kn_peer_try_send(peer, &header, data)) {
        discard(draft);
        return 0;
    }
    struct outbound *outbound = KN_NEW(struct outbound);
    *outbound = (struct outbound){
        {.header = header, .data = *data, .done = depart}, *draft, departure, NULL};
    *draft = (struct kn_draft){0};
    kn_retain(data->type);
    size_t memory = memory_of(outbound);
    outbound->memory_to_clear = &memory;
    kn_peer_send(peer, &outbound->pending);
    if (memory)
        outbound->memory_to_clear = NULL;
    return memory;
}

size_t kn_wire_send_draft(struct kn_peer *peer, struct kn_header header, struct kn_draft *draft,
                          struct kn_departure departure)
{
    struct kn_data data = kn_data_bytes(draft->bytes, draft->length);
    return send(peer, header, &data, draft, departure);
}

size_t kn_wire_send_data(struct kn_peer *peer, struct kn_header header, const struct kn_data *data,
                         struct kn_departure departure)
{
    return send(peer, header, data, &(struct kn_draft){0}, departure);
}

static enum kn_wire_kind kind_of(const struct kn_header *header)
{
    return (enum kn_wire_kind)kn_header_kind(header);
}

static void arrived(struct kn_peer *peer, const struct kn_header *header, const void *payload)
{
    struct kn_win *win = kn_win_find(header->context);
    /* Nobody waits for a bare unlock, so it may come after the window is freed. */
    if (!win)
        return;
    struct kn_data place;
    switch (kind_of(header)) {
    case KN_WIRE_BATCH:
        kn_serve_batch(win, peer, header, payload);
        break;
    case KN_WIRE_PUT:
        place = kn_serve_put(win, peer, header);
        kn_data_write(&place, 0, payload, place.bytes);
        break;
    case KN_WIRE_UPDATE:
        kn_serve_update(win, peer, header, payload);
        break;
    case KN_WIRE_LOCK:
        kn_serve_lock(win, peer, header);
        break;
    case KN_WIRE_ANSWER:
        kn_answer_arrived(win->targets[header->token], header, payload);
        break;
    default:
        kn_refusal_arrived(win->targets[header->token], kn_wire_word(header),
                           kind_of(header) == KN_WIRE_REFUSED_FETCH);
    }
}

/* A payload that comes in pieces: straight to its place if it has one, else into `draft`. */
struct inbound {
    struct kn_destination destination;
    struct kn_peer *peer;
    struct kn_header header;
    struct kn_draft draft;
};

static void filled(struct kn_destination *destination)
{
    struct inbound *inbound = (struct inbound *)destination;
    if (kind_of(&inbound->header) != KN_WIRE_PUT)
        arrived(inbound->peer, &inbound->header, inbound->draft.bytes);
    discard(&inbound->draft);
    free(inbound);
}

static struct kn_destination *arriving(struct kn_peer *peer, const struct kn_header *header)
{
    struct kn_win *win = kn_win_find(header->context);
    size_t bytes = kn_header_length(header);
    struct inbound *inbound = kn_reallocate(NULL, 1, sizeof *inbound);
    *inbound = (struct inbound){.destination.done = filled, .peer = peer, .header = *header};
    struct kn_data *place = &inbound->destination.data;
    if (kind_of(header) == KN_WIRE_PUT)
        *place = kn_serve_put(win, peer, header);
    else if (kind_of(header) != KN_WIRE_ANSWER ||
             !kn_answer_has_place(win->targets[header->token], bytes, place))
        *place = kn_data_bytes(kn_draft_extend(&inbound->draft, bytes), bytes);
    return &inbound->destination;
}

void kn_wire_listen(void)
{
    kn_one_sided_handlers = (struct kn_packet_handlers){arrived, arriving};
}
