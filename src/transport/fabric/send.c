/* Sending. A pending send's `sent` is one more than the bytes that have taken off, and its header's
 * `framing` counts the flights that have yet to land. */
#include "transport/fabric/link.h"
#include "wireup/wireup.h"

/* With several loans announced, the receiver starts each read as the last one ends. */
enum { MOST_LOANS = 4 };

struct kn_flight *kn_fabric_board(struct kn_fabric_link *link, const struct kn_header *header,
                                  enum kn_frame_kind kind, uint32_t number)
{
    if (kn_unlikely(!link->is_connected))
        kn_fabric_link_connect(link);
    struct kn_flight *flight = kn_flight_take(link, kind >= KN_FRAME_RETURN);
    if (!flight)
        return NULL;
    struct kn_frame *frame = (struct kn_frame *)flight->buffer;
    *frame = (struct kn_frame){*header, kn_fabric_stamp(), kn_job.rank, kind};
    frame->header.framing = number;
    return flight;
}

static bool send_piece(struct kn_flight *flight, const struct kn_data *data, size_t offset,
                       size_t bytes)
{
    struct kn_fabric_link *link = flight->link;
    kn_data_read(data, offset, flight->buffer + sizeof(struct kn_frame), bytes);
    enum kn_takeoff takeoff = link->fabric->driver->send(flight, sizeof(struct kn_frame) + bytes);
    link->frames_sent += takeoff == KN_TAKEN;
    return kn_flight_settle(flight, takeoff) == KN_TAKEN;
}

/* The first packet goes as a pending send, so that its sender polls until the connection stands. */
bool kn_fabric_try_send(struct kn_peer *peer, const struct kn_header *header,
                        const struct kn_data *data)
{
    struct kn_fabric_link *link = peer->link;
    size_t length = kn_header_length(header);
    if (length > KN_PIECE_BYTES || !link->has_answered)
        return false;
    struct kn_flight *flight = kn_fabric_board(link, header, KN_FRAME_PIECE, link->frames_sent);
    return flight && send_piece(flight, data, 0, length);
}

bool kn_fabric_signal(struct kn_fabric_link *link, enum kn_frame_kind kind, uint32_t number)
{
    struct kn_flight *flight = kn_fabric_board(link, &(struct kn_header){0}, kind, number);
    return flight &&
           kn_flight_settle(flight, link->fabric->driver->send(flight, sizeof(struct kn_frame))) ==
               KN_TAKEN;
}

static void piece_landed(struct kn_flight *flight)
{
    ((struct kn_pending_send *)flight->owner)->header.framing--;
}

static void loan_landed(struct kn_flight *flight)
{
    piece_landed(flight);
    flight->link->loans_out--;
}

static enum kn_takeoff lend(struct kn_flight *flight, void *from, size_t bytes)
{
    struct kn_fabric_link *link = flight->link;
    const struct kn_driver *driver = link->fabric->driver;
    flight->legs += driver->needs_returns;
    link->loans_out++;
    enum kn_takeoff takeoff = kn_flight_settle(flight, driver->lend(flight, from, bytes));
    if (takeoff != KN_TAKEN) {
        link->loans_out--;
        return takeoff;
    }
    link->frames_sent++;
    if (driver->needs_returns)
        kn_list_append(&link->unreturned, &flight->queued);
    return takeoff;
}

void kn_fabric_loans_returned(struct kn_fabric_link *link, uint32_t count)
{
    /* Returns may overtake one another. */
    for (; (int32_t)(count - link->loans_returned) > 0; link->loans_returned++) {
        struct kn_flight *flight = KN_CONTAINER(link->unreturned.first, struct kn_flight, queued);
        kn_list_remove(&link->unreturned, &flight->queued);
        kn_flight_land(flight);
    }
}

static enum kn_takeoff send_next(struct kn_fabric_link *link, struct kn_pending_send *pending,
                                 bool may_lend)
{
    size_t offset = pending->sent - (pending->sent > 0);
    size_t left = kn_header_length(&pending->header) - offset;
    bool lends = may_lend && left > KN_FABRIC_EAGER_LIMIT;
    size_t bytes = KN_MIN(left, (size_t)(lends ? KN_LOAN_BYTES : KN_PIECE_BYTES));
    if (lends && link->loans_out == MOST_LOANS)
        return KN_NO_ROOM;
    struct kn_flight *flight = kn_fabric_board(
        link, &pending->header, lends ? KN_FRAME_LOAN : KN_FRAME_PIECE, link->frames_sent);
    if (!flight)
        return KN_NO_ROOM;
    flight->owner = pending;
    flight->landed = lends ? loan_landed : piece_landed;
    pending->header.framing = pending->sent ? pending->header.framing + 1 : 1;
    enum kn_takeoff takeoff = lends ? lend(flight, pending->data.base + offset, bytes)
                              : send_piece(flight, &pending->data, offset, bytes) ? KN_TAKEN
                                                                                  : KN_NO_ROOM;
    if (takeoff == KN_TAKEN)
        pending->sent = offset + bytes + 1;
    else
        pending->header.framing--;
    return takeoff;
}

static bool has_taken_off(const struct kn_pending_send *pending)
{
    return pending->sent > kn_header_length(&pending->header);
}

static bool send_rest(struct kn_fabric_link *link, struct kn_pending_send *pending)
{
    bool may_lend = !pending->data.type;
    while (!has_taken_off(pending)) {
        enum kn_takeoff takeoff = send_next(link, pending, may_lend);
        if (takeoff == KN_NO_ROOM)
            return false;
        may_lend &= takeoff == KN_TAKEN;
    }
    return true;
}

bool kn_fabric_push(struct kn_peer *peer, struct kn_pending_send *pending)
{
    struct kn_fabric_link *link = peer->link;
    if (!send_rest(link, pending))
        return false;
    link->last_sent = link->last_sent ?: pending;
    for (struct kn_link *next = link->last_sent->link.next;
         next && send_rest(link, KN_CONTAINER(next, struct kn_pending_send, link));
         next = next->next)
        link->last_sent = KN_CONTAINER(next, struct kn_pending_send, link);
    if (pending->header.framing)
        return false;
    if (link->last_sent == pending)
        link->last_sent = NULL;
    return true;
}
