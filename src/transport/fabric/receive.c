/* Receiving: putting frames in order, and joining them into packets. A packet is complete before
 * the next begins, because the layers above act on that. */
#include "base/log.h"
#include "base/memory.h"
#include "transport/fabric/connection.h"
#include "wireup/wireup.h"

struct held {
    struct kn_link link;
    struct kn_frame frame;
    size_t bytes;
    _Alignas(struct kn_remote_buffer) char rest[];
};

struct kn_list kn_fabric_unfinished;

/* For zcopy chunks that cannot be read straight into their place. One is kept. */
static char *spare_staging;

static void resume_later(struct kn_fabric_connection *conn)
{
    if (!conn->is_unfinished)
        kn_list_append(&kn_fabric_unfinished, &conn->unfinished);
    conn->is_unfinished = true;
}

static void begin_packet(struct kn_fabric_connection *conn, const struct kn_header *header)
{
    conn->destination = kn_packet_arriving(conn->peer, header);
    conn->arrived = 0;
    conn->length = kn_header_length(header);
}

static void advance_packet(struct kn_fabric_connection *conn, const void *from, size_t bytes)
{
    struct kn_destination *destination = conn->destination;
    if (from)
        kn_data_write(&destination->data, conn->arrived, from, bytes);
    conn->arrived += bytes;
    if (conn->arrived < conn->length)
        return;
    conn->destination = NULL;
    kn_destination_done(destination);
}

static void take_piece(struct kn_fabric_connection *conn, const struct kn_header *header,
                       const void *piece, size_t bytes)
{
    conn->frames_taken++;
    if (kn_likely(bytes == kn_header_length(header))) {
        kn_packet_arrived(conn->peer, header, piece);
        return;
    }
    if (!conn->destination)
        begin_packet(conn, header);
    advance_packet(conn, piece, bytes);
}

static struct held *held_at(struct kn_link *item)
{
    return KN_CONTAINER(item, struct held, link);
}

static void hold(struct kn_fabric_connection *conn, const struct kn_frame *frame, const void *rest,
                 size_t bytes)
{
    struct held *held = kn_reallocate(NULL, 1, sizeof *held + bytes);
    held->frame = *frame;
    held->bytes = bytes;
    memcpy(held->rest, rest, bytes);
    struct kn_link *before = conn->held.last;
    while (before && (int32_t)(held_at(before)->frame.header.framing - frame->header.framing) > 0)
        before = before->previous;
    struct kn_link **next = before ? &before->next : &conn->held.first;
    held->link = (struct kn_link){*next, before};
    *(*next ? &(*next)->previous : &conn->held.last) = &held->link;
    *next = &held->link;
}

static void take_control(struct kn_fabric_connection *conn, const struct kn_frame *frame)
{
    conn->got_close |= frame->kind == KN_FRAME_CLOSE;
    conn->pongs += frame->kind == KN_FRAME_PONG;
    if (frame->kind == KN_FRAME_FIN)
        kn_fabric_fin_arrived(conn, frame->header.framing);
    if (frame->kind == KN_FRAME_PING) {
        conn->got_ping = conn->owes_pong = true;
        resume_later(conn);
    }
}

bool kn_fabric_arrived(struct kn_fabric *fabric, const void *from, const void *rest, size_t bytes)
{
    struct kn_frame frame;
    memcpy(&frame, from, sizeof frame);
    if (kn_unlikely(frame.job_tag != kn_fabric_job_tag()))
        return false;
    struct kn_fabric_connection *conn = kn_fabric_connection_to(fabric, frame.source);
    if (frame.kind >= KN_FRAME_FIN) {
        take_control(conn, &frame);
        return true;
    }
    if (kn_unlikely(kn_fabrics_are_closing)) {
        conn->frames_taken++;
        return false;
    }
    if (kn_unlikely(!conn->peer))
        kn_peer_find(frame.source);
    if (kn_likely(frame.kind == KN_FRAME_PIECE &&
                  frame.header.framing == (uint32_t)conn->frames_taken)) {
        take_piece(conn, &frame.header, rest, bytes);
        if (kn_likely(!conn->held.first))
            return true;
    } else {
        hold(conn, &frame, rest, bytes);
    }
    resume_later(conn);
    return true;
}

static void zcopy_was_read(struct kn_work_request *wr)
{
    wr->conn->zcopy = KN_ZCOPY_READ;
    resume_later(wr->conn);
}

static void use_staging(struct kn_fabric_connection *conn)
{
    conn->staging = spare_staging ?: kn_reallocate(NULL, 1, KN_ZCOPY_BYTES);
    spare_staging = NULL;
}

static void read_zcopy(struct kn_fabric_connection *conn, const struct kn_header *header,
                       const struct kn_remote_buffer *source)
{
    if (!conn->destination)
        begin_packet(conn, header);
    const struct kn_data *place = &conn->destination->data;
    if (!conn->staging && (place->type || conn->arrived + source->bytes > place->bytes))
        use_staging(conn);
    kn_fabric_connection_open(conn);
    struct kn_work_request *wr = kn_work_request_get(conn, true);
    if (!wr)
        return;
    wr->on_complete = zcopy_was_read;
    conn->zcopy = KN_ZCOPY_READING;
    char *to = conn->staging ?: place->base + conn->arrived;
    enum kn_post_status status =
        kn_work_request_posted(wr, conn->fabric->driver->read_zcopy(wr, source, to));
    if (status != KN_POSTED)
        conn->zcopy = KN_ZCOPY_NONE;
    if (status == KN_UNREGISTERED && conn->staging)
        kn_fatal("%s cannot register memory for a message from rank %d; see ulimit -l",
                 conn->fabric->transport.name, conn->proc);
    if (status == KN_UNREGISTERED)
        use_staging(conn);
}

static void send_fin(struct kn_fabric_connection *conn)
{
    if (conn->owes_fin)
        conn->owes_fin = !kn_fabric_send_control(conn, KN_FRAME_FIN, conn->zcopies_read);
}

/* Whether the zcopy chunk has been read, and taken. */
static bool take_zcopy(struct kn_fabric_connection *conn, const struct held *held)
{
    const struct kn_remote_buffer *source = (const struct kn_remote_buffer *)held->rest;
    if (conn->zcopy == KN_ZCOPY_NONE)
        read_zcopy(conn, &held->frame.header, source);
    if (conn->zcopy != KN_ZCOPY_READ)
        return false;
    conn->zcopy = KN_ZCOPY_NONE;
    conn->frames_taken++;
    conn->zcopies_read++;
    conn->owes_fin = conn->fabric->driver->needs_fin;
    send_fin(conn);
    advance_packet(conn, conn->staging, source->bytes);
    if (conn->staging) {
        free(spare_staging);
        spare_staging = conn->staging;
        conn->staging = NULL;
    }
    return true;
}

/* Whether nothing is left to try again. */
static bool resume(struct kn_fabric_connection *conn, bool *happened)
{
    send_fin(conn);
    while (conn->held.first && !kn_fabrics_are_closing) {
        struct held *held = held_at(conn->held.first);
        if (held->frame.header.framing != (uint32_t)conn->frames_taken)
            break;
        if (held->frame.kind == KN_FRAME_PIECE)
            take_piece(conn, &held->frame.header, held->rest, held->bytes);
        else if (held->frame.kind == KN_FRAME_RGET)
            kn_rget_arrived(conn, &held->frame.header, (const struct kn_remote_buffer *)held->rest);
        else if (!take_zcopy(conn, held))
            return conn->zcopy == KN_ZCOPY_READING && !conn->owes_fin;
        kn_list_remove(&conn->held, &held->link);
        free(held);
        *happened = true;
    }
    return !conn->owes_fin;
}

bool kn_fabric_resume(void)
{
    bool happened = false;
    KN_LIST_FOR_EACH (item, &kn_fabric_unfinished) {
        struct kn_fabric_connection *conn =
            KN_CONTAINER(item, struct kn_fabric_connection, unfinished);
        if (kn_unlikely(conn->owes_pong))
            conn->owes_pong = !kn_fabric_send_control(conn, KN_FRAME_PONG, 0);
        if (resume(conn, &happened) && !conn->owes_pong) {
            conn->is_unfinished = false;
            kn_list_remove(&kn_fabric_unfinished, item);
        }
    }
    return happened;
}
