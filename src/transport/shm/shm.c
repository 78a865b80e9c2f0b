/* The transport between the ranks of a node. */
#include "base/memory.h"
#include "node/single_copy.h"
#include "transport/choice.h"
#include "transport/failure.h"
#include "transport/shm/buffers.h"
#include "wireup/wireup.h"

static bool shm_open_rings(struct kn_reason *why)
{
    kn_node_shares_memory = true;
    kn_single_copy_allow();
    return true;
}

static void shm_connect(struct kn_peer *peer)
{
    struct kn_shm_link *link = KN_NEW_APART(struct kn_shm_link);
    link->peer = peer;
    link->control =
        kn_control_block_of(kn_job_local_rank_of(peer->proc), kn_endpoint_index(peer->endpoint));
    kn_list_append(&kn_shm_state(peer->endpoint)->all_links, &link->among_links);
    peer->link = link;
}

static bool owes_data(const struct kn_shm_link *link)
{
    return link->peer->unanswered_cts ||
           (link->in.ring &&
            atomic_load_explicit(&link->in.ring->backlogged, memory_order_relaxed));
}

static bool holds_up_sends(const struct kn_shm_link *link)
{
    return (link->peer->backlog.first || link->peer->unanswered_rts) && !kn_ring_is_read(link);
}

/* A rank that only computes is not disturbed: it would have nowhere to put the message. When it
 * posts a receive, it finds KN_WANTS_POLL. */
static bool may_receive(const struct kn_shm_link *link, int local_rank)
{
    return kn_shm_peer_has_receive(link) || kn_node->processes[local_rank].sleeping_waiters;
}

/* Says whether it has newly set KN_WANTS_POLL, and woken nobody. */
static bool wake_if_absent(struct kn_shm_link *link)
{
    const bool is_owing = owes_data(link), is_holding_up = holds_up_sends(link);
    if ((!is_owing && !is_holding_up) || link->control->has_waiter)
        return false;
    const int local_rank = kn_job_local_rank_of(link->peer->proc);
    link->sender_was_absent |= link->peer->unanswered_cts > 0;
    const bool is_news =
        is_holding_up && !(atomic_fetch_or(&link->control->alerts, KN_WANTS_POLL) & KN_WANTS_POLL);
    /* A short message that waits to be read would have been eager, had its sender known. */
    enum { MOST_IGNORED = 4096 };
    const bool was_invited = link->accepted_invitation && link->peer->unanswered_rts;
    link->accepted_invitation = false;
    if (was_invited)
        link->invitations_ignored = link->last_ignored =
            (uint16_t)KN_MIN(2 * link->last_ignored + 1, MOST_IGNORED);
    else if (!is_owing && !may_receive(link, local_rank))
        return is_news;
    kn_wake_progress_thread(local_rank, kn_endpoint_index(link->peer->endpoint));
    return false;
}

static struct kn_list *watched_links(struct kn_endpoint *endpoint)
{
    struct kn_shm_state *state = kn_shm_state(endpoint);
    KN_LIST_FOR_EACH (item, &state->watched_links) {
        struct kn_shm_link *link = KN_CONTAINER(item, struct kn_shm_link, among_watched);
        link->is_watched = (link->in.ring && link->position < state->polled) || owes_data(link) ||
                           link->peer->backlog.first || link->peer->unanswered_rts;
        if (!link->is_watched)
            kn_list_remove(&state->watched_links, item);
    }
    return &state->watched_links;
}

static bool wake_all_absent(struct kn_endpoint *endpoint)
{
    struct kn_list *links = watched_links(endpoint);
    bool is_news = false;
    KN_LIST_FOR_EACH (item, links)
        is_news |= wake_if_absent(KN_CONTAINER(item, struct kn_shm_link, among_watched));
    return is_news;
}

void kn_shm_wake_absent_peers(struct kn_endpoint *endpoint)
{
    /* A peer posts a receive and reads its alerts with no fence between. */
    if (wake_all_absent(endpoint)) {
        kn_await_stores();
        wake_all_absent(endpoint);
    }
}

/* Stays the same for as long as the peer keeps this endpoint waiting; 0 if it does not. */
static uint64_t stall_of(const struct kn_shm_link *link)
{
    if (holds_up_sends(link))
        return UINT64_C(1) << 32 |
               atomic_load_explicit(&link->out.ring->slots_read, memory_order_relaxed);
    return owes_data(link) ? UINT64_C(2) << 32 | link->in.turn : 0;
}

void kn_shm_wake_stalled_peers(struct kn_endpoint *endpoint)
{
    struct kn_list *links = watched_links(endpoint);
    KN_LIST_FOR_EACH (item, links) {
        struct kn_shm_link *link = KN_CONTAINER(item, struct kn_shm_link, among_watched);
        const uint64_t stall = stall_of(link);
        if (stall && stall == link->last_stall)
            wake_if_absent(link);
        link->last_stall = stall;
    }
}

static void shm_fail(struct kn_peer *peer, const char *text)
{
    struct kn_shm_link *link = peer->link;
    struct kn_shm_state *state = kn_shm_state(peer->endpoint);
    kn_ring_finish_receiving(link);
    kn_list_remove(&state->all_links, &link->among_links);
    if (link->is_watched)
        kn_list_remove(&state->watched_links, &link->among_watched);
    kn_ring_give_up_buffers(link);
    peer->transport = &kn_transport_null;
    kn_peer_failed(&(struct kn_failure){peer->proc, KN_FAILURE_CONFIRMED, text, peer,
                                        link->received ? link->destination : NULL});
}

const struct kn_transport kn_transport_shm = {
    .name = "shm",
    .eager_limit = KN_SHM_EAGER_LIMIT,
    .single_copy = &kn_shm_single_copy,
    .open = shm_open_rings,
    .connect = shm_connect,
    .try_send = kn_shm_try_send,
    .push = kn_shm_push,
    .poll = kn_shm_poll,
    .fail = shm_fail,
};

const struct kn_candidate kn_candidate_shm = {&kn_transport_shm, .reaches = kn_shm_reaches};
