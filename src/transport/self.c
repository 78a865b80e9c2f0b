/* The transport from a process to itself: a packet arrives as it is sent. */
#include "transport/transport.h"

static bool self_try_send(struct kn_peer *peer, const struct kn_header *header,
                          const struct kn_data *data)
{
    if (data->bytes <= KN_SMALL_PAYLOAD) {
        char payload[KN_SMALL_PAYLOAD];
        kn_data_read(data, 0, payload, data->bytes);
        kn_packet_arrived(peer, header, payload);
    } else {
        struct kn_destination *destination = kn_packet_arriving(peer, header);
        kn_data_copy(&destination->data, data);
        kn_destination_done(destination);
    }
    return true;
}

static uint64_t locate(struct kn_peer *peer, const struct kn_data *data, bool sender_waits)
{
    return (uintptr_t)data;
}

static bool is_always_better(struct kn_peer *peer, uint64_t location, size_t bytes, bool may_spin)
{
    return true;
}

static bool copy_piece(struct kn_peer *peer, uint64_t address, const struct kn_data *to,
                       size_t offset, size_t bytes)
{
    kn_data_copy_piece(to, (const struct kn_data *)(uintptr_t)address, offset, bytes);
    return true;
}

const struct kn_transport kn_transport_self = {
    .name = "self",
    .eager_limit = 128 << 10,
    .single_copy = &(struct kn_single_copy){locate, is_always_better, copy_piece, NULL, NULL},
    .try_send = self_try_send,
};
