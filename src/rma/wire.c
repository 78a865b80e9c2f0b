#include "rma/wire.h"

#include "base/memory.h"
#include "wireup/wireup.h"

static struct kn_block_cache *spare_packets(void)
{
    return &kn_rma_state_of(kn_held_endpoint())->spare_packets;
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

void kn_packet_buffer_discard(struct kn_packet_buffer *buffer)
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
    kn_packet_buffer_discard(&outbound->buffer);
    free(outbound);
}

static size_t send(struct kn_peer *peer, struct kn_header header, const struct kn_data *data,
                   struct kn_packet_buffer *buffer, struct kn_send_completion completion)
{
    header.length_and_kind |= (uint64_t)data->bytes << 8;
    if (kn_peer_try_send(peer, &header, data)) {
        kn_packet_buffer_discard(buffer);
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

static bool has_packet_of(const struct kn_peer *peer, const struct kn_win *win)
{
    KN_LIST_FOR_EACH (link, &peer->backlog) {
        const struct kn_header *header = &KN_CONTAINER(link, struct kn_pending_send, link)->header;
        if (kn_header_kind(header) >= KN_PACKET_ONE_SIDED && header->context == kn_win_id(win))
            return true;
    }
    return false;
}

bool kn_wire_is_sending(const struct kn_win *win)
{
    const int endpoint = kn_endpoint_index(win->endpoint);
    bool is_sending = false;
    KN_LIST_FOR_EACH (link, &win->endpoint->backlogged) {
        const struct kn_peer *peer = KN_CONTAINER(link, struct kn_peer, among_backlogged);
        if (!has_packet_of(peer, win))
            continue;
        is_sending = true;
        if (peer->transport != &kn_transport_shm)
            continue;
        const int local_rank = kn_job_local_rank_of(peer->proc);
        if (!kn_control_block_of(local_rank, endpoint)->has_waiter)
            kn_wake_progress_thread(local_rank, endpoint);
    }
    return is_sending;
}
