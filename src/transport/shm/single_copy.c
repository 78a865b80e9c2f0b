/* When a receiver reads a message straight from its sender's memory: if that is shared, so that it
 * can be read in place; if it is unchanged, and that has been faster lately (node/copy_choice.h);
 * and if the sender is not waiting in MPI, since two copies need its CPU. */
#include <math.h>

#include "node/single_copy.h"
#include "transport/shm/ring.h"
#include "wireup/wireup.h"

/* Long enough for a sender to go from MPI_Isend to MPI_Wait. */
#define SENDER_DELAY (5 * KN_MICROSECOND)
/* And for a receiver to go from its own MPI_Send to MPI_Recv; a fraction of the copy's time. */
#define RECEIVER_DELAY (KN_MICROSECOND / 2)
/* For a receiver that keeps missing it, that time is spent only once in so many sends. */
enum { MISSES_PER_SPIN = 32 };

/* In an RTS's location. */
#define SENDER_WAITS (KN_IN_NODE_FILE >> 1)
#define IS_UNCHANGED (KN_IN_NODE_FILE >> 2)

/* Two copies also take the sender's time, which counts when the ranks send to each other. */
static const float BOTH_WAYS = 1.6F;

static int local_rank_of(const struct kn_peer *peer)
{
    return kn_job_local_rank_of(peer->proc);
}

static bool peer_waits(const struct kn_shm_link *link)
{
    return atomic_load_explicit(&link->control->has_waiter, memory_order_relaxed);
}

static uint64_t locate(struct kn_peer *peer, const struct kn_data *data, bool is_awaited)
{
    struct kn_shm_link *link = peer->link;
    const uint64_t location = kn_location_of(data);
    if (!location)
        return 0;
    const bool is_unchanged =
        data->bytes >= KN_SHORTEST_CHOICE && kn_seems_unchanged(&link->sent, data);
    return location | (is_awaited ? SENDER_WAITS : 0) | (is_unchanged ? IS_UNCHANGED : 0);
}

/* A packet that the peer has yet to read might end its wait. */
static bool waits_to_receive(const struct kn_shm_link *link)
{
    return kn_ring_is_read(link) && kn_shm_peer_has_receive(link) &&
           kn_control_block_is_polled(link->control);
}

KN_INLINE bool holds_within(bool (*condition)(const struct kn_shm_link *),
                            const struct kn_shm_link *link, int64_t delay)
{
    for (int64_t start = 0; !condition(link); kn_relax()) {
        if (!delay || (start && kn_now() - start >= delay))
            return false;
        start = start ?: kn_now();
    }
    return true;
}

/* A blocking send must not wait for a receiver that computes, even if that has posted a receive. */
static bool would_read_soon(struct kn_shm_link *link, bool is_awaited)
{
    if (!is_awaited)
        return kn_shm_peer_has_receive(link);
    const struct kn_endpoint *endpoint = link->peer->endpoint;
    if (endpoint->is_oversubscribed)
        return false;
    const bool may_spin =
        !endpoint->yields_at_once && link->missed_receivers % MISSES_PER_SPIN == 0;
    const bool waits = holds_within(waits_to_receive, link, may_spin ? RECEIVER_DELAY : 0);
    link->missed_receivers = waits ? 0 : link->missed_receivers + 1;
    return waits;
}

static bool is_invited(struct kn_peer *peer, const struct kn_data *data, bool is_awaited)
{
    struct kn_shm_link *link = peer->link;
    if (data->type || !link->out.ring ||
        !kn_chooses_single_copy(
            atomic_load_explicit(&link->out.ring->single_copies, memory_order_relaxed),
            data->bytes) ||
        !kn_seems_unchanged(&link->sent, data))
        return false;
    if (link->invitations_ignored) {
        link->invitations_ignored--;
        return false;
    }
    if (!would_read_soon(link, is_awaited) || !kn_location_of(data))
        return false;
    link->accepted_invitation = true;
    return true;
}

/* A sender is expected to do as it did with its last message. */
static bool sender_is_absent(const struct kn_shm_link *link, bool may_spin)
{
    if (atomic_load_explicit(&link->control->awaits_cts, memory_order_relaxed))
        return false;
    if (link->sender_was_absent)
        return true;
    return !holds_within(peer_waits, link, may_spin ? SENDER_DELAY : 0);
}

static void note_cost(struct kn_shm_link *link, size_t bytes, bool was_single, float cost)
{
    const uint16_t before = link->choice.singles;
    kn_copy_choice_note(&link->choice, bytes, was_single, cost);
    if (link->choice.singles != before)
        atomic_store_explicit(&link->in.ring->single_copies, link->choice.singles,
                              memory_order_relaxed);
}

static bool prefers_single_copy(const struct kn_shm_link *link, uint64_t location, size_t bytes)
{
    return location & IS_UNCHANGED && kn_chooses_single_copy(link->choice.singles, bytes);
}

static bool is_better(struct kn_peer *peer, uint64_t location, size_t bytes, bool may_spin)
{
    struct kn_shm_link *link = peer->link;
    const bool is_chosen = prefers_single_copy(link, location, bytes);
    if (!is_chosen && !(location & KN_IN_NODE_FILE) &&
        (location & SENDER_WAITS || !sender_is_absent(link, may_spin)))
        return false;
    if (kn_can_read(local_rank_of(peer), location))
        return true;
    if (is_chosen)
        note_cost(link, bytes, true, INFINITY);
    return false;
}

static bool read_piece(struct kn_peer *peer, uint64_t location, const struct kn_data *to,
                       size_t offset, size_t bytes)
{
    return kn_read_location(local_rank_of(peer), location & ~(SENDER_WAITS | IS_UNCHANGED), to,
                            offset, bytes);
}

static bool finish(struct kn_peer *peer, uint64_t location, size_t bytes, float cost)
{
    struct kn_shm_link *link = peer->link;
    const bool was_chosen = prefers_single_copy(link, location, bytes);
    if (location & KN_IN_NODE_FILE && !was_chosen)
        return true;
    if (!was_chosen)
        link->sender_was_absent = !peer_waits(link);
    if (location & IS_UNCHANGED && bytes >= KN_SHORTEST_CHOICE)
        note_cost(link, bytes, true, cost);
    return was_chosen;
}

void kn_ring_note_two_copies(struct kn_shm_link *link, size_t bytes)
{
    const bool sends_too =
        link->peer->backlog.first || link->peer->unanswered_rts ||
        (link->out.ring &&
         link->written != atomic_load_explicit(&link->out.ring->bytes_read, memory_order_relaxed));
    /* The time began once the first piece had been written. */
    const float factor =
        sends_too ? BOTH_WAYS : 1 + (float)kn_ring_piece_size(bytes) / (float)bytes;
    note_cost(link, bytes, false, factor * kn_cost_since(link->timed_since, bytes));
    link->timed_since = 0;
}

const struct kn_single_copy kn_shm_single_copy = {locate, is_better, read_piece, finish,
                                                  is_invited};
