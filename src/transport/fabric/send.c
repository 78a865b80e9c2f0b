/* Sending. A pending send's `sent` is one more than the bytes that have been posted, and its
 * header's `framing` counts the work requests that have yet to complete. */
#include "transport/fabric/connection.h"
#include "transport/fabric/unmap_monitor.h"
#include "transport/peer.h"

/* An injected frame has no completion, so it would go unnoticed if the library had to queue it.
 * After this much, frames take work requests until one completes. */
enum { MOST_INJECTED_BYTES = 16 << 10 };

KN_INLINE void fill_frame(struct kn_frame *frame, struct kn_fabric_connection *conn,
                          const struct kn_header *header, enum kn_frame_kind kind, uint32_t number)
{
    *frame = (struct kn_frame){*header, conn->job_tag, conn->own_number, kind, conn->endpoint};
    frame->header.framing = number;
}

void kn_fabric_write_frame(struct kn_work_request *wr, const struct kn_header *header,
                           enum kn_frame_kind kind, uint32_t number)
{
    fill_frame((struct kn_frame *)wr->buffer, wr->conn, header, kind, number);
}

static struct kn_work_request *get_for_copy(struct kn_fabric_connection *conn, size_t bytes,
                                            bool urgent)
{
    return bytes <= KN_SHORT_FRAME_BYTES - sizeof(struct kn_frame)
               ? kn_work_request_get_short(conn, urgent)
               : kn_work_request_get(conn, urgent);
}

KN_INLINE bool try_inject(struct kn_fabric_connection *conn, const struct kn_header *header,
                          enum kn_frame_kind kind, const struct kn_data *data, size_t bytes)
{
    if (sizeof(struct kn_frame) + bytes > conn->inject_bytes || data->type ||
        conn->injected_bytes >= MOST_INJECTED_BYTES)
        return false;
    struct kn_frame frame;
    fill_frame(&frame, conn, header, kind, conn->frames_sent);
    conn->injected_bytes += sizeof frame + bytes;
    return conn->driver->inject(conn, &frame, data->base, bytes);
}

static bool send_copy(struct kn_fabric_connection *conn, const struct kn_header *header,
                      enum kn_frame_kind kind, uint32_t number, const struct kn_data *data,
                      size_t bytes)
{
    struct kn_work_request *wr = get_for_copy(conn, bytes, kind > KN_FRAME_RGET);
    if (!wr)
        return false;
    kn_fabric_write_frame(wr, header, kind, number);
    enum kn_post_status status = conn->driver->send(wr, data, 0, bytes);
    return (kind == KN_FRAME_RGET ? kn_rendezvous_step_posted(conn, wr, status)
                                  : kn_work_request_posted(conn, wr, status)) == KN_POSTED;
}

bool kn_fabric_send_frame(struct kn_fabric_connection *conn, const struct kn_header *header,
                          enum kn_frame_kind kind, const struct kn_data *data, size_t bytes)
{
    if (!try_inject(conn, header, kind, data, bytes) &&
        !send_copy(conn, header, kind, conn->frames_sent, data, bytes))
        return false;
    conn->frames_sent++;
    return true;
}

bool kn_fabric_send_control(struct kn_fabric_connection *conn, enum kn_frame_kind kind,
                            uint32_t number, struct kn_data payload)
{
    return send_copy(conn, &(struct kn_header){0}, kind, number, &payload, payload.bytes);
}

bool kn_fabric_inject_control(struct kn_fabric_connection *conn, enum kn_frame_kind kind,
                              uint32_t number)
{
    struct kn_frame frame;
    fill_frame(&frame, conn, &(struct kn_header){0}, kind, number);
    return conn->driver->inject(conn, &frame, NULL, 0);
}

/* The first packet goes as a pending send, so that its sender polls until the library has
 * connected. */
bool kn_fabric_try_send(struct kn_peer *peer, const struct kn_header *header,
                        const struct kn_data *data)
{
    struct kn_fabric_connection *conn = peer->link;
    KN_LOCK_WORKER(conn->state);
    size_t length = kn_header_length(header);
    return length <= conn->piece_bytes && conn->has_answered &&
           kn_fabric_send_frame(conn, header, KN_FRAME_PIECE, data, length);
}

static void piece_completed(struct kn_work_request *wr)
{
    ((struct kn_pending_send *)wr->owner)->header.framing--;
}

static void count_for(struct kn_pending_send *pending, struct kn_work_request *wr)
{
    wr->owner = pending;
    wr->on_complete = piece_completed;
    pending->header.framing++;
}

/* Registering costs as much as copying some hundred KiB, so it is for buffers that are reused. */
static bool was_sent_lately(struct kn_fabric_state *state, const char *base)
{
    uint64_t hash = (uintptr_t)base * UINT64_C(0x9e3779b97f4a7c15);
    const char **slot = &state->sent_lately[(hash >> 32) % KN_LENGTH(state->sent_lately)];
    bool was_sent = *slot == base;
    *slot = base;
    return was_sent;
}

/* Lets the pieces of a packet leave from where they lie. The connection's `source` holds the
 * registration, and is their parent. */
static void begin_in_place(struct kn_fabric_connection *conn, struct kn_pending_send *pending)
{
    const struct kn_fabric *fabric = conn->state->fabric;
    const struct kn_data *data = &pending->data;
    size_t length = kn_header_length(&pending->header);
    if (!conn->sends_in_place || data->type || length <= conn->piece_bytes || !conn->has_answered)
        return;
    if (fabric->registers_locally && length < KN_ZCOPY_BYTES &&
        !(kn_unmap_monitor_is_running() && was_sent_lately(conn->state, data->base)))
        return;
    struct kn_work_request *source = kn_work_request_get_short(conn, true);
    if (!source)
        return;
    if (fabric->registers_locally &&
        !kn_work_request_register(source, data->base, length, KN_ACCESS_READ)) {
        kn_work_request_posted(conn, source, KN_UNREGISTERED);
        return;
    }
    source->lends_memory = true;
    count_for(pending, conn->source = source);
}

static void end_in_place(struct kn_fabric_connection *conn)
{
    struct kn_work_request *source = conn->source;
    conn->source = NULL;
    if (source)
        kn_work_request_complete(source);
}

void kn_fabric_drop_unsent(struct kn_fabric_connection *conn)
{
    end_in_place(conn);
    conn->last_sent = NULL;
}

static enum kn_post_status send_in_place(struct kn_work_request *wr, const char *from, size_t bytes)
{
    struct kn_work_request *source = wr->parent = wr->conn->source;
    source->completions_left++;
    enum kn_post_status status =
        wr->conn->driver->send_in_place(wr, from, bytes, source->registration);
    source->completions_left -= status != KN_POSTED;
    return status;
}

static bool send_next(struct kn_fabric_connection *conn, struct kn_pending_send *pending)
{
    size_t offset = pending->sent - 1;
    size_t bytes = KN_MIN(kn_header_length(&pending->header) - offset, conn->piece_bytes);
    struct kn_work_request *wr = get_for_copy(conn, conn->source ? 0 : bytes, false);
    if (!wr)
        return false;
    kn_fabric_write_frame(wr, &pending->header, KN_FRAME_PIECE, conn->frames_sent);
    /* A copy is awaited only so that its sender polls until the library has connected. */
    const bool is_awaited = !conn->has_answered;
    if (is_awaited)
        count_for(pending, wr);
    enum kn_post_status status = conn->source
                                     ? send_in_place(wr, pending->data.base + offset, bytes)
                                     : conn->driver->send(wr, &pending->data, offset, bytes);
    if (kn_work_request_posted(conn, wr, status) != KN_POSTED) {
        pending->header.framing -= is_awaited;
        return false;
    }
    conn->frames_sent++;
    pending->sent += bytes;
    conn->has_posted_last = pending->sent > kn_header_length(&pending->header);
    return true;
}

/* Makes it the connection's `last_sent`, and says whether all of it is posted. */
static bool send_rest(struct kn_fabric_connection *conn, struct kn_pending_send *pending)
{
    if (conn->last_sent != pending) {
        conn->last_sent = pending;
        conn->has_posted_last = false;
        pending->sent = 1;
        pending->header.framing = 0;
        begin_in_place(conn, pending);
    }
    const struct kn_data *readable = kn_pending_readable(pending);
    if (readable && !conn->has_posted_last) {
        enum kn_post_status status = kn_rget_send_rts(conn, &pending->header, readable);
        if (status == KN_NO_ROOM)
            return false;
        conn->has_posted_last = status == KN_POSTED;
    }
    while (!conn->has_posted_last)
        if (!send_next(conn, pending))
            return false;
    end_in_place(conn);
    return true;
}

/* It posts the pending sends behind this one too, since each may have to wait for its completions.
 */
__attribute__((nonnull)) bool kn_fabric_push(struct kn_peer *peer, struct kn_pending_send *pending)
{
    struct kn_fabric_connection *conn = peer->link;
    KN_LOCK_WORKER(conn->state);
    if (kn_unlikely(conn->is_abandoned))
        return peer->failure || conn->has_left;
    bool is_posted = send_rest(conn, conn->last_sent ?: pending);
    for (struct kn_link *next; is_posted && (next = conn->last_sent->link.next);)
        is_posted = send_rest(conn, KN_CONTAINER(next, struct kn_pending_send, link));
    if (pending->header.framing || (conn->last_sent == pending && !conn->has_posted_last))
        return false;
    if (conn->last_sent == pending)
        conn->last_sent = NULL;
    return true;
}
