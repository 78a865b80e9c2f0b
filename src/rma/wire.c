#include "rma/wire.h"

#include "base/memory.h"

static struct kn_block_cache *spare_packets(void)
{
    return &kn_rma_state_of(kn_held_endpoint())->spare_packets;
}

static struct kn_win *window_of(const struct kn_peer *peer, const struct kn_header *header)
{
    return kn_map_get(&kn_rma_state_of(peer->endpoint)->windows, header->context);
}

enum { FIRST_CAPACITY = 256 };

void kn_packet_buffer_grow(struct kn_packet_buffer *buffer, size_t bytes)
{
    if (!buffer->bytes)
        buffer->bytes = kn_block_cache_take(spare_packets(), 0, SIZE_MAX, &buffer->capacity);
    if (buffer->capacity - buffer->length >= bytes)
        return;
    buffer->capacity = KN_MAX(buffer->length + bytes, KN_MAX(2 * buffer->capacity, FIRST_CAPACITY));
    buffer->bytes = kn_reallocate(buffer->bytes, buffer->capacity, 1);
}

static void discard(struct kn_packet_buffer *buffer)
{
    if (!buffer->bytes)
        return;
    bool keeps = buffer->capacity <= KN_LARGEST_SPARE_PACKET;
    free(keeps ? kn_block_cache_put(spare_packets(), buffer->bytes, buffer->capacity)
               : buffer->bytes);
    *buffer = (struct kn_packet_buffer){0};
}

struct outbound {
    struct kn_pending_send pending;
    struct kn_packet_buffer buffer;
    struct kn_send_completion completion;
    /* Set only during kn_peer_send(). If the send completes within that call, send() returns 0. */
    size_t *memory_to_clear;
};

static size_t memory_of(const struct outbound *outbound)
{
    return sizeof *outbound + outbound->buffer.capacity;
}

static void send_done(struct kn_pending_send *pending)
{
    struct outbound *outbound = (struct outbound *)pending;
    if (outbound->memory_to_clear)
        *outbound->memory_to_clear = 0;
    else if (outbound->completion.report)
        outbound->completion.report(outbound->completion.argument, memory_of(outbound));
    kn_release(pending->data.type);
    discard(&outbound->buffer);
    free(outbound);
}

static size_t send(struct kn_peer *peer, struct kn_header header, const struct kn_data *data,
                   struct kn_packet_buffer *buffer, struct kn_send_completion completion)
{
    header.length_and_kind |= (uint64_t)data->bytes << 8;
    if (kn_peer_try_send(peer, &header, data)) {
        discard(buffer);
        return 0;
    }
    struct outbound *outbound = KN_NEW(struct outbound);
    *outbound = (struct outbound){
        {.header = header, .data = *data, .done = send_done}, *buffer, completion, NULL};
    *buffer = (struct kn_packet_buffer){0};
    kn_retain(data->type);
    size_t memory = memory_of(outbound);
    outbound->memory_to_clear = &memory;
    kn_peer_send(peer, &outbound->pending);
    if (memory)
        outbound->memory_to_clear = NULL;
    return memory;
}

size_t kn_wire_send_buffer(struct kn_peer *peer, struct kn_header header,
                           struct kn_packet_buffer *buffer, struct kn_send_completion completion)
{
    struct kn_data data = kn_data_bytes(buffer->bytes, buffer->length);
    return send(peer, header, &data, buffer, completion);
}

size_t kn_wire_send_data(struct kn_peer *peer, struct kn_header header, const struct kn_data *data,
                         struct kn_send_completion completion)
{
    return send(peer, header, data, &(struct kn_packet_buffer){0}, completion);
}

static enum kn_wire_kind kind_of(const struct kn_header *header)
{
    return (enum kn_wire_kind)kn_header_kind(header);
}

static void arrived(struct kn_peer *peer, const struct kn_header *header, const void *payload)
{
    struct kn_win *win = window_of(peer, header);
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
    case KN_WIRE_ACCUMULATE:
        kn_serve_accumulate(win, peer, header, payload);
        break;
    case KN_WIRE_LOCK:
        kn_serve_lock(win, peer, header);
        break;
    case KN_WIRE_LOCK_OVERDUE:
        kn_serve_overdue_lock(win, peer);
        break;
    case KN_WIRE_ANSWER:
        kn_answer_arrived(win->targets[header->token], header, payload);
        break;
    default:
        kn_refusal_arrived(win->targets[header->token], kn_wire_word(header),
                           kind_of(header) == KN_WIRE_REFUSED_FETCH);
    }
}

/* A payload that comes in pieces: straight to its place if it has one, else into `buffer`. */
struct inbound {
    struct kn_destination destination;
    struct kn_peer *peer;
    struct kn_header header;
    struct kn_packet_buffer buffer;
};

static void filled(struct kn_destination *destination)
{
    struct inbound *inbound = (struct inbound *)destination;
    if (kind_of(&inbound->header) != KN_WIRE_PUT)
        arrived(inbound->peer, &inbound->header, inbound->buffer.bytes);
    discard(&inbound->buffer);
    free(inbound);
}

static struct kn_destination *arriving(struct kn_peer *peer, const struct kn_header *header)
{
    struct kn_win *win = window_of(peer, header);
    size_t bytes = kn_header_length(header);
    struct inbound *inbound = kn_reallocate(NULL, 1, sizeof *inbound);
    *inbound = (struct inbound){.destination.done = filled, .peer = peer, .header = *header};
    struct kn_data *place = &inbound->destination.data;
    if (kind_of(header) == KN_WIRE_PUT)
        *place = kn_serve_put(win, peer, header);
    else if (kind_of(header) != KN_WIRE_ANSWER ||
             !kn_answer_has_place(win->targets[header->token], bytes, place))
        *place = kn_data_bytes(kn_packet_buffer_extend(&inbound->buffer, bytes), bytes);
    return &inbound->destination;
}

void kn_wire_listen(void)
{
    kn_packets_register(KN_PACKET_ONE_SIDED, KN_PACKET_KINDS - 1,
                        (struct kn_packet_handlers){arrived, arriving});
}
