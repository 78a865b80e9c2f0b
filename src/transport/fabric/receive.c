/* Receiving: putting frames in order, and joining them into packets. A packet is complete before
 * the next begins, because the layers above act on that. */
#include "base/memory.h"
#include "transport/fabric/device_memory.h"
#include "wireup/wireup.h"

struct held {
    struct kn_link link;
    struct kn_frame frame;
    size_t bytes;
    char rest[];
};

void kn_fabric_resume_later(struct kn_fabric_connection *conn)
{
    if (!conn->is_unfinished)
        kn_list_append(&conn->state->unfinished, &conn->unfinished);
    conn->is_unfinished = true;
}

static void take_piece(struct kn_fabric_connection *conn, const struct kn_header *header,
                       const void *piece, size_t bytes)
{
    conn->frames_taken++;
    if (kn_likely(bytes == kn_header_length(header))) {
        kn_packet_arrived(conn->peer, header, piece);
        return;
    }
    if (!conn->destination) {
        conn->destination = kn_packet_arriving(conn->peer, header);
        conn->arrived = 0;
        conn->length = kn_header_length(header);
    }
    struct kn_destination *destination = conn->destination;
    kn_data_write(&destination->data, conn->arrived, piece, bytes);
    conn->arrived += bytes;
    if (conn->arrived < conn->length)
        return;
    conn->destination = NULL;
    kn_destination_done(destination);
}

KN_INLINE void take_next(struct kn_fabric_connection *conn, const struct kn_frame *frame,
                         const void *rest, size_t bytes)
{
    if (kn_likely(frame->kind == KN_FRAME_PIECE))
        take_piece(conn, &frame->header, rest, bytes);
    else if (frame->kind == KN_FRAME_RGET)
        kn_rget_arrived(conn, &frame->header, rest, bytes);
    else
        kn_rget_release(conn, frame->header.token);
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
    if (frame->kind == KN_FRAME_DEVICE_PROOF)
        kn_device_proof_arrived(conn->state, &frame->header, rest, bytes);
    else if (frame->kind >= KN_FRAME_ADDRESS_REQUEST)
        kn_fabric_address_arrived(conn, frame, rest, bytes);
    if (frame->kind == KN_FRAME_HELLO)
        kn_fabric_hello_arrived(conn, frame->header.framing);
    if (frame->kind == KN_FRAME_CLOSE) {
        conn->got_close = conn->owes_close_seen = true;
        conn->last_frame = frame->header.framing;
    }
    conn->got_close_seen |= frame->kind == KN_FRAME_CLOSE_SEEN;
    conn->pongs += frame->kind == KN_FRAME_PONG;
    if (frame->kind == KN_FRAME_PING)
        conn->got_ping = conn->owes_pong = true;
    kn_fabric_resume_later(conn);
}

/* A sender that had no other transport has not greeted. Only a connection to it tells of its exit,
 * and making one afterwards, in order to close, can abort UCX 1.13. */
static void connect_back(struct kn_fabric_connection *conn)
{
    conn->owes_hello = true;
    kn_fabric_resume_later(conn);
}

KN_INLINE bool take_frame(struct kn_fabric_state *state, const struct kn_frame *frame,
                          const void *rest, size_t bytes)
{
    struct kn_fabric_connection *conn = kn_fabric_connection_to(state, frame->source);
    if (kn_unlikely(conn->is_abandoned))
        return false;
    if (kn_unlikely(frame->kind > KN_FRAME_RELEASE)) {
        take_control(conn, frame, rest, bytes);
        return true;
    }
    if (kn_unlikely(kn_fabrics_are_closing)) {
        conn->frames_taken++;
        return false;
    }
    if (kn_unlikely(!conn->peer)) {
        kn_fabric_note_proof(conn);
        /* It has been settled on TCP, since it has failed. */
        if (!conn->peer)
            return false;
    }
    if (kn_unlikely(!conn->connected_at))
        connect_back(conn);
    if (kn_likely(frame->header.framing == (uint32_t)conn->frames_taken))
        take_next(conn, frame, rest, bytes);
    else
        hold(conn, frame, rest, bytes);
    if (kn_unlikely(conn->held.first))
        kn_fabric_resume_later(conn);
    return true;
}

static bool take_copied_frame(struct kn_fabric_state *state, struct kn_handover *handover)
{
    KN_LOCK_WORKER(state);
    const struct kn_frame *frame = (const struct kn_frame *)handover->data;
    const struct kn_driver *driver = state->fabric->driver;
    size_t bytes = handover->bytes - sizeof *frame;
    bool is_kept = take_frame(state, frame, frame + 1, bytes);
    struct kn_remote_buffer source = {0};
    if (!is_kept && frame->kind == KN_FRAME_RGET)
        driver->refuse(state->worker, memcpy(&source, frame + 1, KN_MIN(bytes, sizeof source)));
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
}

/* Whether nothing is left to try again. */
static bool resume(struct kn_fabric_connection *conn, bool *happened)
{
    while (conn->held.first && !kn_fabrics_are_closing) {
        struct held *held = held_at(conn->held.first);
        if (held->frame.header.framing != (uint32_t)conn->frames_taken)
            break;
        kn_list_remove(&conn->held, &held->link);
        take_next(conn, &held->frame, held->rest, held->bytes);
        free(held);
        *happened = true;
    }
    if (conn->is_abandoned)
        return true;
    if (conn->owes_pong)
        conn->owes_pong = !kn_fabric_send_control(conn, KN_FRAME_PONG, 0, (struct kn_data){0});
    bool is_done = kn_fabric_send_hello(conn);
    is_done &= kn_rgets_resume(conn);
    return kn_fabric_answer_close(conn) && is_done && !conn->owes_pong;
}

bool kn_fabric_resume(struct kn_fabric_state *state)
{
    bool happened = false;
    /* A read that completes meanwhile may put its connection back. */
    struct kn_list due = state->unfinished;
    state->unfinished = (struct kn_list){0};
    KN_LIST_FOR_EACH (item, &due) {
        struct kn_fabric_connection *conn =
            KN_CONTAINER(item, struct kn_fabric_connection, unfinished);
        conn->is_unfinished = false;
        if (!resume(conn, &happened))
            kn_fabric_resume_later(conn);
    }
    return happened;
}
