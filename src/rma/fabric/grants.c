/* A NIC's atomics are not atomic against a processor's. So each rank's part of a window is updated
 * by the NIC for all origins, the owner included, or for none. The first to ask decides.
 *
 * The owner keeps the origins to which it has granted the NIC. When one asks for the processor, it
 * revokes the grants, for good. Each holder returns its grant once its atomics have ended. Until
 * the last has, the owner holds back the packets of those that ask, and then it answers them. */
#include "base/memory.h"
#include "rma/fabric/state.h"
#include "wireup/wireup.h"

struct held_packet {
    struct kn_link link;
    struct kn_peer *origin;
    struct kn_header header;
    char payload[];
};

#define FOR_EACH_PEER(peer, map)                                                                   \
    for (size_t peer##_at = 0; peer##_at < (map)->capacity; peer##_at++)                           \
        for (struct kn_peer *peer = (map)->entries[peer##_at].value; peer; peer = NULL)

bool kn_grants_hold_back(const struct kn_win *win, const struct kn_peer *origin)
{
    return kn_map_get(&win->fabric->grants.waiters, origin->proc);
}

void kn_grants_hold(struct kn_win *win, struct kn_peer *origin, const struct kn_header *header,
                    const void *payload)
{
    const size_t bytes = kn_header_length(header);
    struct held_packet *packet = kn_reallocate(NULL, 1, sizeof *packet + bytes);
    *packet = (struct held_packet){.origin = origin, .header = *header};
    if (bytes)
        memcpy(packet->payload, payload, bytes);
    kn_list_append(&win->fabric->grants.held_packets, &packet->link);
}

/* A process that has failed has no atomics in flight. */
static bool has_live_holder(const struct kn_grants *grants)
{
    FOR_EACH_PEER (holder, &grants->holders)
        if (!holder->failure)
            return true;
    return false;
}

static bool finish_revoking(struct kn_task *task)
{
    struct kn_win_fabric *own = KN_CONTAINER(task, struct kn_win_fabric, grants.revocation);
    struct kn_grants *grants = &own->grants;
    struct kn_win *win = own->win;
    if (grants->holders.count && (!win->endpoint->has_failed_peers || has_live_holder(grants))) {
        kn_task_enqueue(win->endpoint, task);
        return false;
    }
    /* Pairs with kn_atomics_mode_propose() in the ranks of the node. */
    atomic_store_explicit(&win->locks->atomics_mode, KN_ATOMICS_BY_CPU, memory_order_release);
    FOR_EACH_PEER (waiter, &grants->waiters)
        kn_win_notify(win, waiter, KN_WIRE_PERMISSION, false);
    KN_LIST_FOR_EACH (link, &grants->held_packets) {
        const struct held_packet *packet = (struct held_packet *)link;
        if (!win->has_failed)
            kn_serve_packet(win, packet->origin, &packet->header, packet->payload);
    }
    kn_grants_close(win);
    return true;
}

void kn_grants_request_arrived(struct kn_win *win, struct kn_peer *origin, bool is_for_nic)
{
    struct kn_grants *grants = &win->fabric->grants;
    if (kn_atomics_mode_propose(win->locks, is_for_nic ? KN_ATOMICS_BY_NIC : KN_ATOMICS_BY_CPU) ==
        KN_ATOMICS_BY_CPU) {
        kn_win_notify(win, origin, KN_WIRE_PERMISSION, false);
        return;
    }
    const bool is_revoking = grants->waiters.count;
    if (is_for_nic && !is_revoking) {
        kn_map_put(&grants->holders, origin->proc, origin);
        kn_win_notify(win, origin, KN_WIRE_PERMISSION, true);
        return;
    }
    kn_map_put(&grants->waiters, origin->proc, origin);
    if (is_revoking)
        return;
    /* This rank may return its own grant at once, which would reorder the map. */
    struct kn_peer *own = kn_map_get(&grants->holders, kn_job.rank);
    FOR_EACH_PEER (holder, &grants->holders)
        if (holder != own)
            kn_win_notify(win, holder, KN_WIRE_REVOCATION, 0);
    if (own)
        kn_win_notify(win, own, KN_WIRE_REVOCATION, 0);
    grants->revocation.run = finish_revoking;
    grants->revocation.follows_peers = true;
    kn_task_add(win->endpoint, &grants->revocation);
}

void kn_grants_returned(struct kn_win *win, const struct kn_peer *origin)
{
    kn_map_remove(&win->fabric->grants.holders, origin->proc);
}

void kn_grants_close(struct kn_win *win)
{
    struct kn_grants *grants = &win->fabric->grants;
    kn_task_remove(win->endpoint, &grants->revocation);
    kn_map_clear(&grants->holders);
    kn_map_clear(&grants->waiters);
    KN_LIST_FOR_EACH (link, &grants->held_packets)
        free(link);
    grants->held_packets = (struct kn_list){0};
}
