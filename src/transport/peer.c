#include "transport/peer.h"

#include "base/events.h"
#include "base/memory.h"
#include "transport/contact.h"
#include "wireup/wireup.h"

/* Those that were open when the job had started, up to a NULL. */
static const struct kn_transport *job_transports[KN_MOST_TRANSPORTS + 1];

static void grow_table(struct kn_endpoint *endpoint, size_t capacity)
{
    /* Pages of a large table that no peer touches cost nothing. */
    struct kn_peer **table = kn_allocate(capacity, sizeof *table);
    if (endpoint->peers)
        memcpy(table, endpoint->peers, endpoint->peer_capacity * sizeof *table);
    free(endpoint->peers);
    endpoint->peers = table;
    endpoint->peer_capacity = capacity;
}

static struct kn_peer *create(struct kn_endpoint *endpoint, int proc)
{
    if ((size_t)proc >= endpoint->peer_capacity)
        grow_table(endpoint, proc < kn_job.size ? (size_t)kn_job.size : 2 * (size_t)proc);
    struct kn_peer *peer = endpoint->peers[proc] = KN_NEW_APART(struct kn_peer);
    peer->endpoint = endpoint;
    peer->proc = proc;
    KN_EVENT(KN_EVENT_PEER, proc);
    return peer;
}

struct kn_peer *kn_peer_find(int proc)
{
    struct kn_peer *peer = kn_peer_if_known(kn_held_endpoint(), proc);
    if (peer)
        return peer;
    peer = create(kn_held_endpoint(), proc);
    peer->transport = kn_transport_to(proc);
    if (kn_contact_is_needed(proc, peer->transport))
        kn_contact_start(peer);
    else if (peer->transport->connect)
        peer->transport->connect(peer);
    return peer;
}

struct kn_peer *kn_peer_find_failed(int proc)
{
    /* A ring may still hold what the process sent. */
    if (kn_peer_if_known(kn_held_endpoint(), proc) || kn_shm_reaches(proc))
        return kn_peer_find(proc);
    struct kn_peer *peer = create(kn_held_endpoint(), proc);
    peer->transport = &kn_transport_null;
    return peer;
}

static bool push_backlog(struct kn_peer *peer)
{
    bool moved = false;
    while (peer->backlog.first) {
        struct kn_pending_send *pending =
            KN_CONTAINER(peer->backlog.first, struct kn_pending_send, link);
        size_t sent = pending->sent;
        if (!peer->transport->push(peer, pending))
            return moved || pending->sent != sent;
        kn_list_remove(&peer->backlog, &pending->link);
        if (!peer->backlog.first) {
            kn_list_remove(&peer->endpoint->backlogged, &peer->among_backlogged);
            kn_endpoint_add_work(peer->endpoint, -1);
        }
        pending->done(pending);
        moved = true;
    }
    return moved;
}

static void enqueue(struct kn_peer *peer, struct kn_pending_send *pending)
{
    struct kn_endpoint *endpoint = peer->endpoint;
    const bool is_first = !peer->backlog.first;
    pending->sent = 0;
    endpoint->activity.packets_sent++;
    kn_list_append(&peer->backlog, &pending->link);
    if (is_first) {
        kn_list_append(&endpoint->backlogged, &peer->among_backlogged);
        kn_endpoint_add_work(endpoint, 1);
    }
    push_backlog(peer);
    /* A thread that sleeps must learn to wait for room too. */
    if (is_first && peer->backlog.first && endpoint->poller_sleeps)
        kn_endpoint_wake_poller(endpoint);
}

struct copied_send {
    struct kn_pending_send pending;
    struct kn_data readable;
    char payload[];
};

static void free_copy(struct kn_pending_send *pending)
{
    free(pending);
}

static struct copied_send *copy_packet(const struct kn_header *header, const struct kn_data *data)
{
    size_t bytes = kn_header_length(header);
    struct copied_send *copy = kn_allocate(1, sizeof *copy + bytes);
    kn_data_read(data, 0, copy->payload, bytes);
    copy->pending.header = *header;
    copy->pending.data = kn_data_bytes(copy->payload, bytes);
    copy->pending.done = free_copy;
    return copy;
}

void kn_peer_send(struct kn_peer *peer, struct kn_pending_send *pending)
{
    if (kn_peer_try_send(peer, &pending->header, &pending->data)) {
        pending->done(pending);
    } else if (kn_unlikely(peer->is_unsettled) && kn_contact_buffers(peer, &pending->header)) {
        enqueue(peer, &copy_packet(&pending->header, &pending->data)->pending);
        pending->done(pending);
    } else {
        enqueue(peer, pending);
    }
}

void kn_peer_send_copy(struct kn_peer *peer, const struct kn_header *header, const void *payload)
{
    struct kn_data data = kn_data_bytes(payload, kn_header_length(header));
    if (!kn_peer_try_send(peer, header, &data))
        enqueue(peer, &copy_packet(header, &data)->pending);
}

void kn_peer_send_rts(struct kn_peer *peer, const struct kn_header *header, const void *payload,
                      const struct kn_data *message)
{
    const struct kn_rget *rget = peer->transport->rget;
    enum kn_rts_status status = rget || peer->is_unsettled ? KN_RTS_WAITS : KN_RTS_KEYLESS;
    if (rget && !peer->backlog.first)
        status = rget->try_send_rts(peer, header, message);
    if (status == KN_RTS_SENT) {
        peer->endpoint->activity.packets_sent++;
    } else if (status == KN_RTS_KEYLESS) {
        kn_peer_send_copy(peer, header, payload);
    } else {
        struct kn_data data = kn_data_bytes(payload, kn_header_length(header));
        struct copied_send *copy = copy_packet(header, &data);
        copy->readable = *message;
        enqueue(peer, &copy->pending);
    }
}

const struct kn_data *kn_pending_readable(const struct kn_pending_send *pending)
{
    if (pending->done != free_copy)
        return NULL;
    const struct kn_data *readable = &((const struct copied_send *)pending)->readable;
    return readable->bytes ? readable : NULL;
}

static KN_NOINLINE bool push_backlogs(struct kn_endpoint *endpoint)
{
    bool moved = false;
    KN_LIST_FOR_EACH (link, &endpoint->backlogged)
        moved |= push_backlog(KN_CONTAINER(link, struct kn_peer, among_backlogged));
    return moved;
}

#define FOR_EACH_TRANSPORT(transport, list)                                                        \
    for (const struct kn_transport *const *transport##_at = (list), *transport;                    \
         (transport = *transport##_at); transport##_at++)

void kn_transports_attach(struct kn_endpoint *endpoint)
{
    if (!kn_endpoints[0].transports)
        memcpy(job_transports, kn_open_transports, sizeof job_transports);
    endpoint->transports = kn_endpoint_index(endpoint) ? job_transports : kn_open_transports;
    FOR_EACH_TRANSPORT (transport, endpoint->transports)
        endpoint->has_network |= transport != &kn_transport_shm;
    if (endpoint->has_network)
        endpoint->control->alerts |= KN_HAS_NETWORK;
}

void kn_transports_add(struct kn_endpoint *endpoint, const struct kn_transport *transport)
{
    size_t count = 0;
    for (; endpoint->transports[count]; count++)
        if (endpoint->transports[count] == transport)
            return;
    /* Other endpoints read the list that it has had so far. */
    static const struct kn_transport *lists[KN_MOST_ENDPOINTS][KN_MOST_TRANSPORTS + 1];
    const struct kn_transport **list = lists[kn_endpoint_index(endpoint)];
    memmove(list, endpoint->transports, count * sizeof *list);
    list[count] = transport;
    endpoint->transports = list;
}

bool kn_transports_have_costly_endpoints(void)
{
    FOR_EACH_TRANSPORT (transport, job_transports)
        if (transport->has_costly_endpoints)
            return true;
    return false;
}

KN_HOT bool kn_transports_poll(struct kn_endpoint *endpoint)
{
    bool busy = false;
    FOR_EACH_TRANSPORT (transport, endpoint->transports)
        busy |= transport == &kn_transport_shm ? kn_shm_poll(endpoint) : transport->poll(endpoint);
    if (kn_unlikely(endpoint->backlogged.first))
        busy |= push_backlogs(endpoint);
    return busy;
}

bool kn_transports_are_flushed(struct kn_endpoint *endpoint)
{
    FOR_EACH_TRANSPORT (transport, endpoint->transports)
        if (transport->is_flushed && !transport->is_flushed(endpoint))
            return false;
    return !endpoint->backlogged.first;
}

int kn_transports_prepare_sleep(struct kn_endpoint *endpoint, int fds[KN_MOST_TRANSPORTS],
                                int64_t *timeout)
{
    int count = 0;
    FOR_EACH_TRANSPORT (transport, endpoint->transports)
        if (transport->prepare_sleep)
            fds[count++] = transport->prepare_sleep(endpoint, timeout);
    return count;
}
