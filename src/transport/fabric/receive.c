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

static void resume_later(struct kn_fabric_connection *conn)
{
    if (!conn->is_unfinished)
        kn_list_append(&conn->state->unfinished, &conn->unfinished);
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

static void take_control(struct kn_fabric_connection *conn, const struct kn_frame *frame,
                         const void *rest, size_t bytes)
{
    if (frame->kind >= KN_FRAME_ADDRESS_REQUEST)
        kn_fabric_address_arrived(conn, frame, rest, bytes);
    conn->got_close |= frame->kind == KN_FRAME_CLOSE;
    conn->pongs += frame->kind == KN_FRAME_PONG;
    if (frame->kind == KN_FRAME_FIN)
        kn_fabric_fin_arrived(conn, frame->header.framing);
    if (frame->kind == KN_FRAME_PING) {
        conn->got_ping = conn->owes_pong = true;
        resume_later(conn);
    }
}

KN_INLINE bool take_frame(struct kn_fabric_state *state, const struct kn_frame *frame,
                          const void *rest, size_t bytes)
{
    struct kn_fabric_connection *conn = kn_fabric_connection_to(state, frame->source);
    if (kn_unlikely(conn->is_abandoned))
        return false;
    if (frame->kind >= KN_FRAME_FIN) {
        take_control(conn, frame, rest, bytes);
        return true;
    }
    if (kn_unlikely(kn_fabrics_are_closing)) {
        conn->frames_taken++;
        return false;
    }
    if (kn_unlikely(!conn->peer))
        kn_peer_find(frame->source);
    if (kn_likely(frame->kind == KN_FRAME_PIECE &&
                  frame->header.framing == (uint32_t)conn->frames_taken)) {
        take_piece(conn, &frame->header, rest, bytes);
        if (kn_likely(!conn->held.first))
            return true;
    } else {
        hold(conn, frame, rest, bytes);
    }
    resume_later(conn);
    return true;
}

static bool take_copied_frame(struct kn_fabric_state *state, struct kn_handover *handover)
{
    KN_LOCK_WORKER(state);
    const struct kn_frame *frame = (const struct kn_frame *)handover->data;
    const struct kn_driver *driver = state->fabric->driver;
    bool is_kept = take_frame(state, frame, frame + 1, handover->bytes - sizeof *frame);
    if (!is_kept && driver->refuse &&
        (frame->kind == KN_FRAME_ZCOPY || frame->kind == KN_FRAME_RGET))
        driver->refuse(state->worker, (const struct kn_remote_buffer *)(frame + 1));
    return true;
}

/* For a frame that has come to a shared worker, and is not for the endpoint that polls it. */
static KN_NOINLINE bool hand_over_frame(struct kn_fabric *fabric, const struct kn_frame *frame,
                                        const void *rest, size_t bytes)
{
    if (frame->endpoint >= KN_MOST_ENDPOINTS || !fabric->states[frame->endpoint] ||
        bytes > KN_PIECE_BYTES)
        return false;
    char whole[KN_FRAME_BYTES];
    memcpy(mempcpy(whole, frame, sizeof *frame), rest, bytes);
    kn_fabric_hand_over(
        fabric->states[frame->endpoint],
        (struct kn_handover){.run = take_copied_frame, .bytes = sizeof *frame + bytes}, whole);
    return true;
}

bool kn_fabric_arrived(struct kn_fabric_worker *worker, const void *from, const void *rest,
                       size_t bytes)
{
    struct kn_frame frame;
    memcpy(&frame, from, sizeof frame);
    struct kn_fabric_state *state = kn_fabric_held_state(worker->fabric);
    if (kn_unlikely(frame.job_tag != kn_fabric_job_tag(state)))
        return false;
    if (kn_unlikely(frame.endpoint != kn_endpoint_index(state->endpoint)))
        return hand_over_frame(worker->fabric, &frame, rest, bytes);
    return take_frame(state, &frame, rest, bytes);
}

void kn_fabric_drop_unreceived(struct kn_fabric_connection *conn)
{
    KN_LIST_FOR_EACH (item, &conn->held)
        free(held_at(item));
    conn->held = (struct kn_list){0};
    conn->destination = NULL;
    conn->owes_fin = conn->owes_pong = false;
}

static void zcopy_was_read(struct kn_work_request *wr)
{
    wr->conn->zcopy = KN_ZCOPY_READ;
    resume_later(wr->conn);
}

static void use_staging(struct kn_fabric_connection *conn)
{
    conn->staging = conn->state->spare_staging ?: kn_reallocate(NULL, 1, KN_ZCOPY_BYTES);
    conn->state->spare_staging = NULL;
}

static void read_zcopy(struct kn_fabric_connection *conn, const struct kn_header *header,
                       const struct kn_remote_buffer *source)
{
    if (!conn->destination)
        begin_packet(conn, header);
    const struct kn_data *place = &conn->destination->data;
    if (!conn->staging && (place->type || conn->arrived + source->bytes > place->bytes))
        use_staging(conn);
    struct kn_work_request *wr = kn_work_request_get(conn, true);
    if (!wr)
        return;
    wr->on_complete = zcopy_was_read;
    conn->zcopy = KN_ZCOPY_READING;
    char *to = conn->staging ?: place->base + conn->arrived;
    enum kn_post_status status =
        kn_work_request_posted(conn, wr, conn->driver->read_zcopy(wr, source, to));
    if (status != KN_POSTED)
        conn->zcopy = KN_ZCOPY_NONE;
    if (status == KN_UNREGISTERED && conn->staging)
        kn_fatal("%s cannot register memory for a message from rank %d; see ulimit -l",
                 conn->state->fabric->transport.name, conn->proc);
    if (status == KN_UNREGISTERED)
        use_staging(conn);
}

static void send_fin(struct kn_fabric_connection *conn)
{
    if (conn->owes_fin)
        conn->owes_fin =
            !kn_fabric_send_control(conn, KN_FRAME_FIN, conn->zcopies_read, (struct kn_data){0});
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
    conn->owes_fin = conn->driver->needs_fin;
    send_fin(conn);
    advance_packet(conn, conn->staging, source->bytes);
    if (conn->staging) {
        free(conn->state->spare_staging);
        conn->state->spare_staging = conn->staging;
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

bool kn_fabric_resume(struct kn_fabric_state *state)
{
    bool happened = false;
    KN_LIST_FOR_EACH (item, &state->unfinished) {
        struct kn_fabric_connection *conn =
            KN_CONTAINER(item, struct kn_fabric_connection, unfinished);
        if (kn_unlikely(conn->owes_pong))
            conn->owes_pong = !kn_fabric_send_control(conn, KN_FRAME_PONG, 0, (struct kn_data){0});
        if (resume(conn, &happened) && !conn->owes_pong) {
            conn->is_unfinished = false;
            kn_list_remove(&state->unfinished, item);
        }
    }
    return happened;
}
