#include "transport/peer.h"

#include "base/events.h"
#include "base/lock.h"
#include "base/memory.h"
#include "transport/choice.h"
#include "wireup/wireup.h"

struct kn_peers kn_peers;
struct kn_activity kn_activity;
bool kn_receiver_is_content;

static void grow_table(size_t capacity)
{
    /* Pages of a large table that no peer touches cost nothing. */
    struct kn_peer **table = kn_allocate(capacity, sizeof *table);
    if (kn_peers.table)
        memcpy(table, kn_peers.table, kn_peers.capacity * sizeof *table);
    free(kn_peers.table);
    kn_peers.table = table;
    kn_peers.capacity = capacity;
}

struct kn_peer *kn_peer_find(int proc)
{
    struct kn_peer *peer = kn_peer_if_known(proc);
    if (peer)
        return peer;
    if ((size_t)proc >= kn_peers.capacity)
        grow_table(proc < kn_job.size ? (size_t)kn_job.size : 2 * (size_t)proc);
    peer = kn_peers.table[proc] = KN_NEW(struct kn_peer);
    peer->proc = proc;
    KN_EVENT(KN_EVENT_PEER, proc);
    peer->transport = kn_transport_to(proc);
    if (peer->transport->connect)
        peer->transport->connect(peer);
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
        if (!peer->backlog.first)
            kn_list_remove(&kn_peers.waiting, &peer->waiting);
        pending->done(pending);
        moved = true;
    }
    return moved;
}

static void enqueue(struct kn_peer *peer, struct kn_pending_send *pending)
{
    bool first = !peer->backlog.first;
    pending->sent = 0;
    kn_activity.packets_sent++;
    kn_list_append(&peer->backlog, &pending->link);
    if (first) {
        kn_list_append(&kn_peers.waiting, &peer->waiting);
        /* A thread that sleeps must learn to wait for room too. */
        kn_control_block_wake(kn_own_control_block, KN_ASLEEP);
    }
    push_backlog(peer);
}

void kn_peer_send(struct kn_peer *peer, struct kn_pending_send *pending)
{
    if (kn_peer_try_send(peer, &pending->header, &pending->data))
        pending->done(pending);
    else
        enqueue(peer, pending);
}

struct copied_parcel {
    struct kn_pending_send pending;
    char payload[KN_SMALL_PAYLOAD];
};

static void free_copy(struct kn_pending_send *pending)
{
    free(pending);
}

void kn_peer_send_copy(struct kn_peer *peer, const struct kn_header *header, const void *payload)
{
    struct kn_data data = kn_data_bytes(payload, kn_header_length(header));
    if (kn_peer_try_send(peer, header, &data))
        return;
    struct copied_parcel *copy = KN_NEW(struct copied_parcel);
    kn_data_read(&data, 0, copy->payload, data.bytes);
    copy->pending.header = *header;
    copy->pending.data = kn_data_bytes(copy->payload, data.bytes);
    copy->pending.done = free_copy;
    enqueue(peer, &copy->pending);
}

static KN_NOINLINE bool push_backlogs(void)
{
    bool moved = false;
    KN_LIST_FOR_EACH (link, &kn_peers.waiting)
        moved |= push_backlog(KN_CONTAINER(link, struct kn_peer, waiting));
    return moved;
}

KN_HOT bool kn_transports_poll(void)
{
    bool busy = false;
    for (const struct kn_transport **transport = kn_open_transports; *transport; transport++)
        busy |= *transport == &kn_transport_shm ? kn_shm_poll() : (*transport)->poll();
    if (kn_unlikely(kn_peers.waiting.first))
        busy |= push_backlogs();
    return busy;
}

bool kn_transports_are_flushed(void)
{
    for (const struct kn_transport **transport = kn_open_transports; *transport; transport++)
        if ((*transport)->is_flushed && !(*transport)->is_flushed())
            return false;
    return !kn_peers.waiting.first;
}

void kn_nap_announce(struct kn_nap *nap)
{
    nap->state = KN_ASLEEP | (kn_peers.waiting.first ? KN_WANTS_ROOM : 0);
    for (const struct kn_transport **transport = kn_open_transports; *transport; transport++)
        if ((*transport)->prepare_sleep)
            nap->state |= KN_AT_DOORBELL;
    kn_sleep_announce(nap->state);
}

void kn_nap_take(const struct kn_nap *nap, int64_t timeout)
{
    struct pollfd fds[KN_MOST_TRANSPORTS + 1];
    int count = 0;
    for (const struct kn_transport **transport = kn_open_transports; *transport; transport++)
        if ((*transport)->prepare_sleep)
            fds[count++] = (struct pollfd){(*transport)->prepare_sleep(&timeout), POLLIN, 0};
    KN_UNLOCKED(kn_sleep(nap->state, fds, count, timeout));
}
