/* The transport between the ranks of a node. */
#include "base/memory.h"
#include "transport/shm/ring.h"
#include "wireup/wireup.h"

static bool shm_open_rings(struct kn_reason *why)
{
    kn_node_shares_memory = true;
    return true;
}

static void shm_connect(struct kn_peer *peer)
{
    struct kn_shm_link *link = KN_NEW(struct kn_shm_link);
    link->peer = peer;
    link->mailbox = &kn_node->mailboxes[kn_job_local_rank_of(peer->proc)];
    peer->link = link;
}

const struct kn_transport kn_transport_shm = {
    .name = "shm",
    .eager_limit = KN_SHM_EAGER_LIMIT,
    .open = shm_open_rings,
    .connect = shm_connect,
    .try_send = kn_shm_try_send,
    .push = kn_shm_push,
    .poll = kn_shm_poll,
};
