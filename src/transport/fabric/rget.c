/* The RGET rendezvous. An RTS carries a remote buffer with its whole message, which the receiver
 * keeps until a receive matches. It then reads the message, with no CTS.
 *
 * As a rule the receiver says when it has finished, with the FIN of the layer above. A library with
 * a rendezvous of its own may say so itself, which saves that packet. But it says the same of a
 * remote buffer that was refused. So the receiver keeps such a one until the sender has its CTS,
 * and has sent KN_FRAME_RELEASE.
 *
 * Either side may be device memory, if device_memory.h gives it a registration. If not, the RTS has
 * no remote buffer or that is refused, and the message is staged after a CTS. */
#include <limits.h>

#include "base/memory.h"
#include "base/memory_tools.h"
#include "gpu/data.h"
#include "transport/fabric/device_memory.h"

enum {
    /* A message is spread over rails in reads of at least this much. */
    SHORTEST_READ = 64 << 10,
    /* Reads into the receive's own memory that are under way, for each rail. */
    READS_PER_RAIL = 4,
};

/* The receiver's record of a remote buffer. */
struct rget {
    /* Among the connection's `reads`, or the spare ones. */
    struct kn_link link;
    struct kn_fabric_connection *conn;
    /* NULL if it is refused. */
    struct kn_destination *destination;
    /* Where contiguous data goes, and its registration if that is device memory. */
    char *to;
    struct kn_registration *on_device;
    size_t bytes, posted;
    int reads_out;
    /* Whether it is read through the work requests' buffers. */
    bool is_copied, is_listed;
    struct kn_remote_buffer source;
};

static uint32_t token_of(const struct kn_work_request *wr)
{
    return ((const struct kn_frame *)wr->buffer)->header.token;
}

static void was_taken(struct kn_work_request *wr)
{
    kn_map_remove(&wr->conn->rgets_sent, token_of(wr));
    kn_rget_was_read(wr->conn->peer, token_of(wr));
}

static enum kn_post_status expose(struct kn_fabric_connection *conn, const struct kn_header *header,
                                  const struct kn_data *data)
{
    struct kn_work_request *wr = kn_work_request_get_short(conn, true);
    if (!wr)
        return KN_NO_ROOM;
    /* No more buffers can be registered, and the last ones must not wait for a receive. */
    if (!wr->is_short)
        return kn_work_request_posted(conn, wr, KN_UNREGISTERED);
    char *from = data->base;
    if (kn_data_gpu(data) && !(wr->registration = kn_device_data_acquire(conn->state, data, &from)))
        return kn_work_request_posted(conn, wr, KN_UNREGISTERED);
    kn_fabric_write_frame(wr, header, KN_FRAME_RGET, conn->frames_sent);
    if (conn->driver->answers_rts)
        wr->on_complete = was_taken;
    else
        wr->completions_left++;
    kn_map_put(&conn->rgets_sent, header->token, wr);
    kn_work_request_set_exposing(wr);
    enum kn_post_status status = kn_fabric_expose(wr, from, data->bytes);
    if (status != KN_POSTED)
        kn_map_remove(&conn->rgets_sent, header->token);
    return kn_rendezvous_step_posted(conn, wr, status);
}

enum kn_post_status kn_rget_send_rts(struct kn_fabric_connection *conn,
                                     const struct kn_header *header, const struct kn_data *data)
{
    if ((data->type && !kn_data_gpu(data)) || data->bytes <= KN_FABRIC_EAGER_LIMIT)
        return KN_UNREGISTERED;
    /* An earlier try may have found no room for the frame. */
    if (!kn_map_get(&conn->rgets_sent, header->token)) {
        enum kn_post_status status = expose(conn, header, data);
        if (status != KN_POSTED)
            return status;
    }
    if (conn->driver->answers_rts) {
        conn->frames_sent++;
        return KN_POSTED;
    }
    const struct kn_work_request *wr = kn_map_get(&conn->rgets_sent, header->token);
    struct kn_data source = kn_data_bytes(kn_exposed_buffer(wr), wr->bytes);
    return kn_fabric_send_frame(conn, header, KN_FRAME_RGET, &source, source.bytes) ? KN_POSTED
                                                                                    : KN_NO_ROOM;
}

static enum kn_rts_status try_send_rts(struct kn_peer *peer, const struct kn_header *header,
                                       const struct kn_data *data)
{
    struct kn_fabric_connection *conn = peer->link;
    KN_LOCK_WORKER(conn->state);
    enum kn_post_status status =
        conn->has_answered ? kn_rget_send_rts(conn, header, data) : KN_NO_ROOM;
    return status == KN_POSTED ? KN_RTS_SENT : status == KN_NO_ROOM ? KN_RTS_WAITS : KN_RTS_KEYLESS;
}

static void answered(struct kn_peer *peer, uint32_t token)
{
    struct kn_fabric_connection *conn = peer->link;
    KN_LOCK_WORKER(conn->state);
    struct kn_work_request *wr = kn_map_get(&conn->rgets_sent, token);
    if (!wr || conn->failure)
        return;
    kn_map_remove(&conn->rgets_sent, token);
    wr->on_complete = NULL;
    if (conn->driver->answers_rts)
        kn_fabric_send_frame(conn, &(struct kn_header){.token = token}, KN_FRAME_RELEASE,
                             &(struct kn_data){0}, 0);
    else
        kn_work_request_complete(wr);
}

void kn_rget_arrived(struct kn_fabric_connection *conn, const struct kn_header *header,
                     const void *source, size_t bytes)
{
    struct kn_list *spares = &conn->state->spare_rgets;
    struct rget *rget = spares->last ? KN_CONTAINER(spares->last, struct rget, link) : NULL;
    if (rget)
        kn_list_remove(spares, &rget->link);
    else
        rget = KN_NEW(struct rget);
    *rget = (struct rget){.conn = conn};
    memcpy(&rget->source, source, KN_MIN(bytes, sizeof rget->source));
    kn_map_put(&conn->rgets_held, header->token, rget);
    conn->frames_taken++;
    struct kn_header rts = *header;
    const uint64_t length = rget->source.bytes;
    rts.length_and_kind = sizeof length << 8 | (rts.length_and_kind & 0xff);
    kn_packet_arrived(conn->peer, &rts, &length);
}

static void release_device_memory(struct rget *rget)
{
    if (rget->on_device)
        kn_device_registration_release(rget->on_device);
    rget->on_device = NULL;
}

static void retire(struct rget *rget)
{
    release_device_memory(rget);
    if (rget->is_listed)
        kn_list_remove(&rget->conn->reads, &rget->link);
    kn_list_append(&rget->conn->state->spare_rgets, &rget->link);
}

static void end_read(struct rget *rget)
{
    if (--rget->reads_out || rget->posted < rget->bytes)
        return;
    struct kn_destination *destination = rget->destination;
    /* The data is there in any case. A GPU that has failed tells the program so itself. */
    struct kn_gpu *gpu = rget->on_device ? rget->on_device->gpu : NULL;
    if (gpu && gpu->driver->flush_remote_writes(gpu) != MPI_SUCCESS)
        kn_forget_fault();
    retire(rget);
    if (destination)
        kn_destination_done(destination);
}

static void was_read(struct kn_work_request *wr)
{
    struct rget *rget = wr->owner;
    if (wr->bytes)
        kn_data_write(&rget->destination->data, (size_t)wr->destination, wr->buffer, wr->bytes);
    if (rget->posted < rget->bytes)
        kn_fabric_resume_later(rget->conn);
    end_read(rget);
}

static size_t next_length(const struct rget *rget)
{
    size_t left = rget->bytes - rget->posted, rails = rget->conn->rails;
    if (rget->source.is_whole)
        return left;
    size_t share = KN_MAX((rget->bytes + rails - 1) / rails, (size_t)SHORTEST_READ);
    return KN_MIN(left, rget->is_copied ? KN_FRAME_BYTES : KN_MIN(share, (size_t)KN_ZCOPY_BYTES));
}

static enum kn_post_status post_read(struct rget *rget)
{
    struct kn_fabric_connection *conn = rget->conn;
    struct kn_work_request *wr = rget->is_copied ? kn_work_request_get(conn, !rget->reads_out)
                                                 : kn_work_request_get_short(conn, true);
    if (!wr)
        return KN_NO_ROOM;
    size_t offset = rget->posted, bytes = next_length(rget);
    wr->owner = rget;
    wr->destination = (void *)offset;
    wr->bytes = rget->is_copied ? bytes : 0;
    wr->on_complete = was_read;
    wr->lends_memory = !rget->is_copied;
    rget->posted += bytes;
    rget->reads_out++;
    char *to = rget->is_copied ? wr->buffer : rget->to + offset;
    if (kn_runs_under(KN_MEMCHECK) && !rget->on_device)
        kn_tools_mark_defined(to, bytes);
    if (rget->on_device)
        wr->registration = kn_device_registration_retain(rget->on_device);
    enum kn_post_status status = kn_fabric_read(wr, &rget->source, offset, to, bytes);
    if (status != KN_POSTED) {
        rget->posted -= bytes;
        rget->reads_out--;
    }
    return kn_rendezvous_step_posted(conn, wr, status);
}

/* KN_POSTED if nothing is left to post before a read completes. Only a remote buffer that must be
 * read whole gives KN_UNREGISTERED. The caller counts as one read, so that the record lasts. */
static enum kn_post_status post_reads(struct rget *rget)
{
    int most = rget->is_copied ? INT_MAX : READS_PER_RAIL * rget->conn->rails;
    while (rget->posted < rget->bytes && rget->reads_out <= most) {
        enum kn_post_status status = post_read(rget);
        if (status == KN_UNREGISTERED && !rget->source.is_whole && !rget->is_copied)
            rget->is_copied = true;
        else if (status != KN_POSTED)
            return status;
    }
    return KN_POSTED;
}

static void enlist(struct rget *rget)
{
    rget->is_listed = true;
    kn_list_append(&rget->conn->reads, &rget->link);
}

static bool try_refuse(struct rget *rget)
{
    const struct kn_driver *driver = rget->conn->driver;
    if (!driver->refuse(rget->conn->state->worker, &rget->source))
        return false;
    retire(rget);
    return true;
}

static void refuse(struct rget *rget)
{
    rget->destination = NULL;
    if (try_refuse(rget))
        return;
    enlist(rget);
    rget->conn->refusals_owed++;
    kn_fabric_resume_later(rget->conn);
}

/* The read counts as a packet, so that a rank which waits for it is not taken to be deadlocked. So
 * does the library's own answer. */
static bool start_reading(struct rget *rget, struct kn_destination *destination)
{
    struct kn_fabric_connection *conn = rget->conn;
    const struct kn_data *to = &destination->data;
    rget->bytes = KN_MIN(to->bytes, rget->source.bytes);
    rget->to = to->base;
    rget->is_copied = to->type && !kn_data_gpu(to);
    /* A refused tag may have been used again, so its refusal must go first. */
    if (!rget->bytes ||
        (rget->source.is_whole &&
         (rget->is_copied || rget->bytes < rget->source.bytes || conn->refusals_owed)))
        return false;
    if (kn_data_gpu(to)) {
        const struct kn_data filled = {to->base, to->type, rget->bytes};
        rget->on_device = kn_device_data_acquire(conn->state, &filled, &rget->to);
        if (!rget->on_device)
            return false;
    }
    rget->destination = destination;
    rget->reads_out = 1;
    enum kn_post_status status = post_reads(rget);
    if (status != KN_POSTED && rget->source.is_whole) {
        release_device_memory(rget);
        return false;
    }
    conn->state->endpoint->activity.packets_sent += 1 + conn->driver->answers_rts;
    enlist(rget);
    if (status != KN_POSTED)
        kn_fabric_resume_later(conn);
    end_read(rget);
    return true;
}

static bool take(struct kn_peer *peer, uint32_t token, struct kn_destination *destination)
{
    struct kn_fabric_connection *conn = peer->link;
    KN_LOCK_WORKER(conn->state);
    struct rget *rget = kn_map_get(&conn->rgets_held, token);
    if (!rget)
        return false;
    kn_map_remove(&conn->rgets_held, token);
    if (destination && start_reading(rget, destination))
        return true;
    if (conn->driver->answers_rts)
        kn_map_put(&conn->rgets_refused, token, rget);
    else
        refuse(rget);
    return false;
}

void kn_rget_release(struct kn_fabric_connection *conn, uint32_t token)
{
    conn->frames_taken++;
    struct rget *rget = kn_map_get(&conn->rgets_refused, token);
    if (!rget)
        return;
    kn_map_remove(&conn->rgets_refused, token);
    refuse(rget);
}

bool kn_rgets_resume(struct kn_fabric_connection *conn)
{
    KN_LIST_FOR_EACH (item, &conn->reads) {
        struct rget *rget = KN_CONTAINER(item, struct rget, link);
        if (!rget->destination) {
            if (!try_refuse(rget))
                return false;
            conn->refusals_owed--;
            continue;
        }
        rget->reads_out++;
        enum kn_post_status status = post_reads(rget);
        end_read(rget);
        if (status != KN_POSTED)
            return false;
    }
    return true;
}

static void drop_held(struct kn_map *map, bool refuses)
{
    for (size_t i = 0; i < map->capacity; i++) {
        struct rget *rget = map->entries[i].value;
        if (rget && !(refuses && try_refuse(rget)))
            retire(rget);
    }
    kn_map_clear(map);
}

void kn_rgets_drop(struct kn_fabric_connection *conn)
{
    /* A refusal gives the library its descriptor back, and sends nothing once it is severed. */
    const bool refuses = !conn->is_abandoned || conn->is_severed;
    drop_held(&conn->rgets_held, refuses);
    drop_held(&conn->rgets_refused, refuses);
    /* No read of an abandoned connection runs its on_complete(). */
    if (conn->is_abandoned)
        KN_LIST_FOR_EACH (item, &conn->reads)
            retire(KN_CONTAINER(item, struct rget, link));
    for (size_t i = 0; i < conn->rgets_sent.capacity; i++) {
        struct kn_work_request *wr = conn->rgets_sent.entries[i].value;
        /* One that has failed may be in other use by now. */
        if (!wr || wr->conn != conn || !wr->is_exposing)
            continue;
        wr->on_complete = NULL;
        if (!conn->driver->answers_rts)
            kn_work_request_complete(wr);
    }
    kn_map_clear(&conn->rgets_sent);
}

const struct kn_rget kn_fabric_rget = {try_send_rts, answered, take, .answers_rts = false};
const struct kn_rget kn_fabric_answering_rget = {try_send_rts, answered, take, .answers_rts = true};
