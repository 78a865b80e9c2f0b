#include "tool/stuck/markers.h"

#include "endpoint/task.h"
#include "transport/peer.h"
#include "wireup/wireup.h"

/* By endpoint. */
static struct markers {
    struct kn_task task;
    bool are_due;
    uint64_t round_sent, round_received;
    struct kn_marker_counts in_round, in_all;
} markers[KN_MOST_ENDPOINTS];

/* It reports that nothing happened, since markers are no sign that the job can go on. */
static bool send_markers(struct kn_task *task)
{
    struct markers *own = KN_CONTAINER(task, struct markers, task);
    struct kn_header header = kn_header_of(KN_PACKET_MARKER, 0, 0);
    header.context = own->round_sent;
    own->are_due = false;
    for (int proc = 0; proc < kn_job.size; proc++) {
        struct kn_peer *peer = kn_peer_if_known(kn_held_endpoint(), proc);
        if (!peer || peer->failure || proc == kn_job.rank)
            continue;
        kn_peer_send_copy(peer, &header, "");
        own->in_round.sent++;
        own->in_all.sent++;
    }
    return false;
}

static void begin_round(struct kn_endpoint *endpoint, struct markers *own, uint64_t round)
{
    own->round_sent = round;
    own->in_round.sent = 0;
    if (own->are_due)
        return;
    own->are_due = true;
    own->task = (struct kn_task){.run = send_markers, .follows_peers = true};
    kn_task_post(endpoint, &own->task);
}

struct kn_marker_counts kn_markers_of_round(uint64_t round)
{
    struct kn_marker_counts sum = {0};
    KN_FOR_EACH_ENDPOINT (endpoint) {
        struct markers *own = &markers[kn_endpoint_index(endpoint)];
        if (round > own->round_sent)
            begin_round(endpoint, own, round);
        sum.sent += own->in_round.sent + own->are_due;
        sum.received += own->round_received == round ? own->in_round.received : 0;
    }
    return sum;
}

struct kn_marker_counts kn_markers_in_all(void)
{
    struct kn_marker_counts sum = {0};
    KN_FOR_EACH_ENDPOINT (endpoint) {
        sum.sent += markers[kn_endpoint_index(endpoint)].in_all.sent;
        sum.received += markers[kn_endpoint_index(endpoint)].in_all.received;
    }
    return sum;
}

void kn_marker_arrived(struct kn_peer *peer, const struct kn_header *header, const void *payload)
{
    struct markers *own = &markers[kn_endpoint_index(peer->endpoint)];
    own->in_all.received++;
    if (header->context > own->round_received) {
        own->round_received = header->context;
        own->in_round.received = 0;
    }
    own->in_round.received += header->context == own->round_received;
}
