#include "p2p/counters.h"

#include "p2p/context.h"
#include "p2p/flow_control.h"
#include "transport/peer.h"

static void add_traffic(struct kn_traffic *total, const struct kn_peer *peer)
{
    total->messages += peer->messages_sent;
    total->bytes += peer->bytes_sent;
}

struct kn_traffic kn_count_sent(const struct kn_transport *transport)
{
    struct kn_traffic total = {0};
    KN_FOR_EACH_ENDPOINT (endpoint) {
        KN_HOLD(endpoint);
        for (size_t proc = 0; proc < endpoint->peer_capacity; proc++)
            if (endpoint->peers[proc] && endpoint->peers[proc]->transport == transport)
                add_traffic(&total, endpoint->peers[proc]);
    }
    return total;
}

struct kn_traffic kn_count_sent_to(int proc)
{
    struct kn_traffic total = {0};
    KN_FOR_EACH_ENDPOINT (endpoint) {
        KN_HOLD(endpoint);
        const struct kn_peer *peer = kn_peer_if_known(endpoint, proc);
        if (peer)
            add_traffic(&total, peer);
    }
    return total;
}

static bool is_known_before(const struct kn_endpoint *endpoint, int proc)
{
    KN_FOR_ENDPOINTS_IN (earlier, kn_open_endpoints & (kn_endpoint_bit(endpoint) - 1))
        if (kn_peer_if_known(earlier, proc))
            return true;
    return false;
}

static uint64_t count_peers(const struct kn_transport *transport)
{
    uint64_t count = 0;
    KN_FOR_EACH_ENDPOINT (endpoint)
        for (size_t proc = 0; proc < endpoint->peer_capacity; proc++)
            count += endpoint->peers[proc] && endpoint->peers[proc]->transport == transport &&
                     !is_known_before(endpoint, (int)proc);
    return count;
}

uint64_t kn_count_peers(const struct kn_transport *transport)
{
    uint64_t count;
    KN_WITH_ALL_LOCKS(count = count_peers(transport));
    return count;
}

static void count_messages(struct kn_queues *queues, void *count)
{
    for (const struct kn_link *link = queues->unexpected.entries.first; link; link = link->next)
        ++*(uint64_t *)count;
}

uint64_t kn_count_queued(bool unexpected)
{
    uint64_t count = 0;
    KN_FOR_EACH_ENDPOINT (endpoint) {
        KN_HOLD(endpoint);
        count += unexpected ? kn_flow_of(endpoint)->overflow_entries
                            : endpoint->control->posted_receives;
        if (unexpected)
            kn_queues_visit(endpoint, count_messages, &count);
    }
    return count;
}

size_t kn_count_unexpected_bytes(void)
{
    size_t bytes = 0;
    KN_FOR_EACH_ENDPOINT (endpoint) {
        KN_HOLD(endpoint);
        bytes += kn_flow_of(endpoint)->held_bytes;
    }
    return bytes;
}
