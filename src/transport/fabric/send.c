/* Sending. A pending send's `sent` is one more than the bytes that have been posted, and its
 * header's `framing` counts the work requests that have yet to complete. */
#include "transport/fabric/connection.h"
#include "wireup/wireup.h"

/* With several zcopy chunks announced, the receiver starts each read as the last one ends. */
enum { MOST_ZCOPIES = 4 };

struct kn_work_request *kn_fabric_start_frame(struct kn_fabric_connection *conn,
                                              const struct kn_header *header,
                                              enum kn_frame_kind kind, uint32_t number)
{
    struct kn_work_request *wr = kn_work_request_get(conn, kind >= KN_FRAME_FIN);
    if (!wr)
        return NULL;
    struct kn_frame *frame = (struct kn_frame *)wr->buffer;
    *frame = (struct kn_frame){*header, kn_fabric_job_tag(conn->state), kn_job.rank, kind,
                               kn_endpoint_index(conn->state->endpoint)};
    frame->header.framing = number;
    return wr;
}

static bool send_piece(struct kn_work_request *wr, const struct kn_data *data, size_t offset,
                       size_t bytes)
{
    struct kn_fabric_connection *conn = wr->conn;
    kn_data_read(data, offset, wr->buffer + sizeof(struct kn_frame), bytes);
    enum kn_post_status status = conn->driver->send(wr, sizeof(struct kn_frame) + bytes);
    conn->frames_sent += status == KN_POSTED;
    return kn_work_request_posted(conn, wr, status) == KN_POSTED;
}

/* The first packet goes as a pending send, so that its sender polls until the library has
 * connected. */
bool kn_fabric_try_send(struct kn_peer *peer, const struct kn_header *header,
                        const struct kn_data *data)
{
    struct kn_fabric_connection *conn = peer->link;
    KN_LOCK_WORKER(conn->state);
    size_t length = kn_header_length(header);
    if (length > KN_PIECE_BYTES || !conn->has_answered)
        return false;
    struct kn_work_request *wr =
        kn_fabric_start_frame(conn, header, KN_FRAME_PIECE, conn->frames_sent);
    return wr && send_piece(wr, data, 0, length);
}

bool kn_fabric_send_control(struct kn_fabric_connection *conn, enum kn_frame_kind kind,
                            uint32_t number, struct kn_data payload)
{
    struct kn_work_request *wr = kn_fabric_start_frame(conn, &(struct kn_header){0}, kind, number);
    if (!wr)
        return false;
    if (payload.bytes)
        memcpy(wr->buffer + sizeof(struct kn_frame), payload.base, payload.bytes);
    enum kn_post_status status = conn->driver->send(wr, sizeof(struct kn_frame) + payload.bytes);
    return kn_work_request_posted(conn, wr, status) == KN_POSTED;
}

static void piece_completed(struct kn_work_request *wr)
{
    ((struct kn_pending_send *)wr->owner)->header.framing--;
}

static void zcopy_completed(struct kn_work_request *wr)
{
    piece_completed(wr);
    wr->conn->zcopies_out--;
}

static enum kn_post_status send_zcopy(struct kn_work_request *wr, void *from, size_t bytes)
{
    struct kn_fabric_connection *conn = wr->conn;
    const struct kn_driver *driver = conn->driver;
    wr->completions_left += driver->needs_fin;
    conn->zcopies_out++;
    enum kn_post_status status =
        kn_work_request_posted(conn, wr, driver->send_zcopy(wr, from, bytes));
    if (status != KN_POSTED) {
        conn->zcopies_out--;
        return status;
    }
    conn->frames_sent++;
    if (driver->needs_fin)
        kn_list_append(&conn->awaiting_fin, &wr->queued);
    return status;
}

void kn_fabric_fin_arrived(struct kn_fabric_connection *conn, uint32_t count)
{
    /* FINs may overtake one another. */
    for (; (int32_t)(count - conn->zcopies_finished) > 0; conn->zcopies_finished++) {
        struct kn_work_request *wr =
            KN_CONTAINER(conn->awaiting_fin.first, struct kn_work_request, queued);
        kn_list_remove(&conn->awaiting_fin, &wr->queued);
        kn_work_request_complete(wr);
    }
}

void kn_fabric_drop_unsent(struct kn_fabric_connection *conn)
{
    while (conn->awaiting_fin.first)
        kn_fabric_fin_arrived(conn, conn->zcopies_finished + 1);
    conn->last_sent = NULL;
}

static enum kn_post_status send_next(struct kn_fabric_connection *conn,
                                     struct kn_pending_send *pending, bool may_zcopy)
{
    size_t offset = pending->sent - (pending->sent > 0);
    size_t left = kn_header_length(&pending->header) - offset;
    bool is_zcopy = may_zcopy && left > KN_FABRIC_EAGER_LIMIT;
    size_t bytes = KN_MIN(left, (size_t)(is_zcopy ? KN_ZCOPY_BYTES : KN_PIECE_BYTES));
    if (is_zcopy && conn->zcopies_out == MOST_ZCOPIES)
        return KN_NO_ROOM;
    struct kn_work_request *wr = kn_fabric_start_frame(
        conn, &pending->header, is_zcopy ? KN_FRAME_ZCOPY : KN_FRAME_PIECE, conn->frames_sent);
    if (!wr)
        return KN_NO_ROOM;
    wr->owner = pending;
    wr->on_complete = is_zcopy ? zcopy_completed : piece_completed;
    pending->header.framing = pending->sent ? pending->header.framing + 1 : 1;
    enum kn_post_status status = is_zcopy ? send_zcopy(wr, pending->data.base + offset, bytes)
                                 : send_piece(wr, &pending->data, offset, bytes) ? KN_POSTED
                                                                                 : KN_NO_ROOM;
    if (status == KN_POSTED)
        pending->sent = offset + bytes + 1;
    else
        pending->header.framing--;
    return status;
}

static bool is_all_posted(const struct kn_pending_send *pending)
{
    return pending->sent > kn_header_length(&pending->header);
}

static bool send_rest(struct kn_fabric_connection *conn, struct kn_pending_send *pending)
{
    bool may_zcopy = !pending->data.type;
    while (!is_all_posted(pending)) {
        enum kn_post_status status = send_next(conn, pending, may_zcopy);
        if (status == KN_NO_ROOM)
            return false;
        may_zcopy &= status == KN_POSTED;
    }
    return true;
}

bool kn_fabric_push(struct kn_peer *peer, struct kn_pending_send *pending)
{
    struct kn_fabric_connection *conn = peer->link;
    KN_LOCK_WORKER(conn->state);
    if (kn_unlikely(conn->is_abandoned))
        return peer->failure;
    if (!send_rest(conn, pending))
        return false;
    conn->last_sent = conn->last_sent ?: pending;
    for (struct kn_link *next = conn->last_sent->link.next;
         next && send_rest(conn, KN_CONTAINER(next, struct kn_pending_send, link));
         next = next->next)
        conn->last_sent = KN_CONTAINER(next, struct kn_pending_send, link);
    if (pending->header.framing)
        return false;
    if (conn->last_sent == pending)
        conn->last_sent = NULL;
    return true;
}
