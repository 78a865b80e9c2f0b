/* The RGET rendezvous. The RTS of a message of one zcopy chunk carries a remote buffer, which the
 * receiver keeps until a receive matches. It then reads the message with no CTS. */
#include "base/memory.h"
#include "transport/fabric/connection.h"

/* Each holds a work request and locked memory for as long as its receive is not posted. */
enum { MOST_RGETS = 32 };

struct rget {
    struct kn_link link;
    uint32_t token;
    struct kn_remote_buffer source;
};

static bool try_send_rts(struct kn_peer *peer, const struct kn_header *header,
                         const struct kn_data *data)
{
    struct kn_fabric_connection *conn = peer->link;
    KN_LOCK_WORKER(conn->state);
    if (data->type || data->bytes <= KN_FABRIC_EAGER_LIMIT || data->bytes > KN_ZCOPY_BYTES ||
        !conn->has_answered || conn->is_abandoned || conn->state->worker->rgets_out == MOST_RGETS)
        return false;
    struct kn_work_request *wr =
        kn_fabric_start_frame(conn, header, KN_FRAME_RGET, conn->frames_sent);
    if (!wr)
        return false;
    wr->completions_left++;
    enum kn_post_status status = conn->driver->send_zcopy(wr, data->base, data->bytes);
    if (kn_work_request_posted(conn, wr, status) != KN_POSTED)
        return false;
    conn->frames_sent++;
    conn->state->rgets_out++;
    wr->worker->rgets_out++;
    kn_list_append(&conn->rgets_sent, &wr->queued);
    return true;
}

static void release(struct kn_work_request *wr)
{
    wr->conn->state->rgets_out--;
    wr->worker->rgets_out--;
    kn_list_remove(&wr->conn->rgets_sent, &wr->queued);
    kn_work_request_complete(wr);
}

static void answered(struct kn_peer *peer, uint32_t token)
{
    struct kn_fabric_connection *conn = peer->link;
    KN_LOCK_WORKER(conn->state);
    KN_LIST_FOR_EACH (item, &conn->rgets_sent) {
        struct kn_work_request *wr = KN_CONTAINER(item, struct kn_work_request, queued);
        if (((struct kn_frame *)wr->buffer)->header.token == token) {
            release(wr);
            return;
        }
    }
}

void kn_rget_arrived(struct kn_fabric_connection *conn, const struct kn_header *header,
                     const struct kn_remote_buffer *source)
{
    struct rget *rget = KN_NEW(struct rget);
    *rget = (struct rget){.token = header->token, .source = *source};
    kn_list_append(&conn->rgets_held, &rget->link);
    conn->frames_taken++;
    kn_packet_arrived(conn->peer, header, &source->bytes);
}

static void was_read(struct kn_work_request *wr)
{
    kn_destination_done(wr->owner);
}

/* The read counts as a packet, so that a rank which waits for it is not taken to be deadlocked. */
static bool start_reading(struct kn_fabric_connection *conn, const struct kn_remote_buffer *source,
                          struct kn_destination *destination)
{
    if (destination->data.type || destination->data.bytes < source->bytes)
        return false;
    struct kn_work_request *wr = kn_work_request_get(conn, false);
    if (!wr)
        return false;
    wr->owner = destination;
    wr->on_complete = was_read;
    enum kn_post_status status = conn->driver->read_zcopy(wr, source, destination->data.base);
    conn->state->endpoint->activity.packets_sent += status == KN_POSTED;
    return kn_work_request_posted(conn, wr, status) == KN_POSTED;
}

static bool read_or_refuse(struct kn_fabric_connection *conn, struct rget *rget,
                           struct kn_destination *destination)
{
    kn_list_remove(&conn->rgets_held, &rget->link);
    bool is_taken = destination && start_reading(conn, &rget->source, destination);
    if (!is_taken && !conn->is_abandoned && conn->driver->refuse)
        conn->driver->refuse(conn->state->worker, &rget->source);
    free(rget);
    return is_taken;
}

static bool take(struct kn_peer *peer, uint32_t token, struct kn_destination *destination)
{
    struct kn_fabric_connection *conn = peer->link;
    KN_LOCK_WORKER(conn->state);
    KN_LIST_FOR_EACH (item, &conn->rgets_held) {
        struct rget *rget = KN_CONTAINER(item, struct rget, link);
        if (rget->token == token)
            return read_or_refuse(conn, rget, destination);
    }
    return false;
}

void kn_rgets_drop(struct kn_fabric_connection *conn)
{
    KN_LIST_FOR_EACH (item, &conn->rgets_held)
        read_or_refuse(conn, KN_CONTAINER(item, struct rget, link), NULL);
    KN_LIST_FOR_EACH (item, &conn->rgets_sent)
        release(KN_CONTAINER(item, struct kn_work_request, queued));
}

const struct kn_rget kn_fabric_rget = {try_send_rts, answered, take};
