#include "check/messages.h"

#include "base/hash.h"
#include "base/map.h"
#include "base/memory.h"
#include "check/hold.h"
#include "check/packets.h"
#include "p2p/p2p.h"
#include "p2p/packet.h"
#include "transport/peer.h"
#include "wireup/failed.h"

/* It has no padding. */
struct packet {
    enum { ANNOUNCEMENT, RETRACTION, ACKNOWLEDGEMENT } kind;
    enum kn_outgoing_mode mode;
    uint64_t context, token;
    int source, tag;
    struct kn_signature signature;
};

struct kn_announcement {
    struct kn_link link;
    struct kn_side side;
    struct packet packet;
};

/* One whose source or tag is a wildcard has only receives. */
struct channel {
    uint64_t context;
    int source, tag;
    /* Announcements, oldest first, and all of the first list before the second. */
    struct kn_list acknowledged, unacknowledged;
    /* The receives that name this source and tag. */
    struct kn_list receives;
    size_t acknowledged_count, receive_count;
    /* The channel with both wildcards lists those that have unacknowledged announcements. */
    struct kn_list waiting_channels;
    struct kn_link link;
    bool is_unchecked;
};

struct state {
    struct kn_map channels, outgoing;
    uint64_t last_number;
};

/* Stands for a send that was let go on before its receive was posted. */
static struct kn_outgoing released;

static struct state *held_state(void)
{
    return kn_endpoint_state(kn_held_endpoint(), KN_STATE_CHECKED_MESSAGES, sizeof(struct state));
}

static uint64_t key_of(uint64_t context, int source, int tag)
{
    return kn_hash_number(kn_hash_number(0, context), (uint64_t)source << 32 | (uint32_t)tag);
}

static struct channel *channel_of(uint64_t context, int source, int tag)
{
    const uint64_t key = key_of(context, source, tag);
    struct channel *channel = kn_map_get(&held_state()->channels, key);
    if (!channel) {
        channel = KN_NEW(struct channel);
        *channel = (struct channel){.context = context, .source = source, .tag = tag};
        kn_map_put(&held_state()->channels, key, channel);
    }
    return channel;
}

static struct channel *widest_channel(uint64_t context)
{
    return channel_of(context, MPI_ANY_SOURCE, MPI_ANY_TAG);
}

/* Programs may use any number of tags and communicators. */
static void tidy(struct channel *channel)
{
    if (channel->acknowledged.first || channel->unacknowledged.first || channel->receives.first ||
        channel->waiting_channels.first || channel->is_unchecked)
        return;
    kn_map_remove(&held_state()->channels, key_of(channel->context, channel->source, channel->tag));
    free(channel);
}

static void acknowledge_first(struct channel *channel)
{
    struct kn_announcement *first = (struct kn_announcement *)channel->unacknowledged.first;
    kn_list_remove(&channel->unacknowledged, &first->link);
    kn_list_append(&channel->acknowledged, &first->link);
    channel->acknowledged_count++;
    if (!channel->unacknowledged.first) {
        struct channel *widest = widest_channel(channel->context);
        kn_list_remove(&widest->waiting_channels, &channel->link);
        tidy(widest);
    }
    const struct packet answer = {ACKNOWLEDGEMENT, .token = first->packet.token};
    if (answer.token)
        kn_check_tell(first->side.rank, KN_TOPIC_MESSAGE, KN_NO_SIDE, &answer, sizeof answer);
}

static void acknowledge(struct channel *channel, bool all)
{
    while (channel->unacknowledged.first &&
           (all || channel->acknowledged_count < channel->receive_count))
        acknowledge_first(channel);
}

/* The oldest, or NULL. */
static struct kn_announcement *take_announcement(struct channel *channel)
{
    if (!channel->acknowledged.first && channel->unacknowledged.first)
        acknowledge_first(channel);
    struct kn_announcement *first = (struct kn_announcement *)channel->acknowledged.first;
    if (first) {
        kn_list_remove(&channel->acknowledged, &first->link);
        channel->acknowledged_count--;
    }
    return first;
}

static void stop_checking(struct channel *channel)
{
    channel->is_unchecked = true;
    for (struct kn_announcement *first; (first = take_announcement(channel));)
        free(first);
}

/* Of the receives that could take such a message, the one that was posted first; or NULL. */
static struct kn_incoming *first_receive(uint64_t context, int source, int tag, bool only_wildcards)
{
    struct kn_incoming *first = NULL;
    for (int wild = only_wildcards; wild < 4; wild++) {
        const struct channel *channel =
            kn_map_get(&held_state()->channels, key_of(context, wild & 1 ? MPI_ANY_SOURCE : source,
                                                       wild & 2 ? MPI_ANY_TAG : tag));
        if (!channel || !channel->receives.first)
            continue;
        struct kn_incoming *found = KN_CONTAINER(channel->receives.first, struct kn_incoming, link);
        if (!first || found->number < first->number)
            first = found;
    }
    return first;
}

/* A failure or a revocation ends receives, and a program then leaves messages behind. */
static bool may_lose_messages(void)
{
    return kn_held_endpoint()->has_faults || kn_failed_count();
}

static void take_in(struct channel *channel, struct kn_side from, const struct packet *packet)
{
    struct kn_announcement *announcement = KN_NEW(struct kn_announcement);
    *announcement = (struct kn_announcement){.side = from, .packet = *packet};
    if (!channel->unacknowledged.first)
        kn_list_append(&widest_channel(channel->context)->waiting_channels, &channel->link);
    kn_list_append(&channel->unacknowledged, &announcement->link);
    acknowledge(channel, first_receive(channel->context, channel->source, channel->tag, true));
    if (packet->mode == KN_OUTGOING_READY && channel->unacknowledged.first &&
        !channel->is_unchecked && !may_lose_messages())
        kn_finding(KN_FINDING_READY, from, KN_NO_SIDE,
                   "the message of %s with tag %d came before its receive was posted", from.call,
                   packet->tag);
}

static void stop_awaiting(struct kn_outgoing *outgoing)
{
    kn_map_remove(&held_state()->outgoing, outgoing->token);
    outgoing->peer->unanswered_rts--;
    outgoing->token = 0;
    outgoing->is_over = true;
}

static void take_acknowledgement(uint64_t token)
{
    struct kn_outgoing *outgoing = kn_map_get(&held_state()->outgoing, token);
    if (outgoing == &released) {
        kn_map_remove(&held_state()->outgoing, token);
        kn_check_confirm_release();
    } else if (outgoing) {
        stop_awaiting(outgoing);
    }
}

static void listen(struct kn_side from, const void *body, size_t bytes)
{
    const struct packet *packet = body;
    if (packet->kind == ACKNOWLEDGEMENT) {
        take_acknowledgement(packet->token);
        return;
    }
    struct channel *channel = channel_of(packet->context, packet->source, packet->tag);
    if (packet->kind == ANNOUNCEMENT)
        take_in(channel, from, packet);
    if (packet->kind == RETRACTION || channel->is_unchecked)
        stop_checking(channel);
    tidy(channel);
}

KN_AT_LOAD void listen_to_messages(void)
{
    kn_check_listen(KN_TOPIC_MESSAGE, listen);
}

static bool reaches(const struct kn_comm_base *comm, int rank)
{
    return rank >= 0 && kn_check_reaches(kn_procs_at(&comm->peers, rank));
}

static void tell(const struct kn_outgoing *outgoing, int kind)
{
    const struct kn_envelope *to = &outgoing->to;
    const struct packet packet = {
        kind,           outgoing->mode, kn_envelope_context(to), outgoing->token,
        to->comm->rank, to->tag,        outgoing->signature};
    if (reaches(to->comm, to->rank))
        kn_check_tell(kn_procs_at(&to->comm->peers, to->rank), KN_TOPIC_MESSAGE, outgoing->side,
                      &packet, sizeof packet);
}

void kn_outgoing_announce(struct kn_outgoing *outgoing)
{
    const struct kn_envelope *to = &outgoing->to;
    if (outgoing->mode == KN_OUTGOING_STANDARD && kn_checks(KN_FINDING_BUFFERING) &&
        reaches(to->comm, to->rank)) {
        outgoing->token = ++held_state()->last_number;
        outgoing->is_over = false;
        kn_map_put(&held_state()->outgoing, outgoing->token, outgoing);
        /* As for an RTS, a wait then wakes the progress thread of a receiver that computes. */
        outgoing->peer = kn_peer_of(kn_procs_at(&to->comm->peers, to->rank));
        outgoing->peer->unanswered_rts++;
    }
    tell(outgoing, ANNOUNCEMENT);
}

void kn_outgoing_retract(struct kn_outgoing *outgoing)
{
    tell(outgoing, RETRACTION);
    kn_outgoing_end(outgoing, false);
}

void kn_outgoing_end(struct kn_outgoing *outgoing, bool may_hold)
{
    const bool is_released =
        outgoing->token && may_hold &&
        kn_check_hold(&outgoing->is_over, outgoing->side, outgoing->to.comm, &outgoing->to);
    const uint64_t token = outgoing->token;
    if (token)
        stop_awaiting(outgoing);
    if (is_released)
        kn_map_put(&held_state()->outgoing, token, &released);
}

static bool is_wildcard(const struct kn_incoming *incoming)
{
    return incoming->from.rank == MPI_ANY_SOURCE || incoming->from.tag == MPI_ANY_TAG;
}

/* Past the first few it takes all, so that no channel is passed over again and again. */
static void acknowledge_for_wildcard(const struct kn_envelope *from)
{
    enum { MOST_PASSED_OVER = 64 };
    const struct channel *widest = kn_map_get(
        &held_state()->channels, key_of(kn_envelope_context(from), MPI_ANY_SOURCE, MPI_ANY_TAG));
    if (!widest)
        return;
    int passed_over = 0;
    KN_LIST_FOR_EACH (link, &widest->waiting_channels) {
        struct channel *channel = KN_CONTAINER(link, struct channel, link);
        if (kn_matches(from->rank, from->tag, channel->source, channel->tag) ||
            ++passed_over > MOST_PASSED_OVER)
            acknowledge(channel, true);
    }
}

static struct channel *own_channel(const struct kn_incoming *incoming)
{
    const struct kn_envelope *from = &incoming->from;
    return channel_of(kn_envelope_context(from), from->rank, from->tag);
}

void kn_incoming_post(struct kn_incoming *incoming)
{
    const struct kn_envelope *from = &incoming->from;
    if (from->rank != MPI_ANY_SOURCE && !reaches(from->comm, from->rank))
        return;
    incoming->number = ++held_state()->last_number;
    struct channel *channel = own_channel(incoming);
    kn_list_append(&channel->receives, &incoming->link);
    channel->receive_count++;
    if (is_wildcard(incoming))
        acknowledge_for_wildcard(from);
    else
        acknowledge(channel, false);
}

/* For a receive that was posted before one that has matched, and could have taken that message. So
 * it has matched too. False if it cannot tell with what. */
static bool pair_earlier(struct kn_incoming *incoming)
{
    const struct kn_request *request = incoming->request;
    if (request ? request->unmatched : is_wildcard(incoming))
        return false;
    const struct kn_status named = {.source = incoming->from.rank, .tag = incoming->from.tag};
    kn_incoming_pair(incoming, request ? &request->status : &named);
    return true;
}

static void give_announcement(struct kn_incoming *incoming, int source, int tag)
{
    const uint64_t context = kn_envelope_context(&incoming->from);
    struct kn_incoming *first;
    do
        first = first_receive(context, source, tag, false);
    while (first && first != incoming && pair_earlier(first));
    struct channel *channel = channel_of(context, source, tag);
    if (first == incoming)
        incoming->announcement = take_announcement(channel);
    if (!incoming->announcement)
        stop_checking(channel);
    tidy(channel);
}

void kn_incoming_pair(struct kn_incoming *incoming, const struct kn_status *status)
{
    if (!incoming->number)
        return;
    if (!status->cancelled && reaches(incoming->from.comm, status->source))
        give_announcement(incoming, status->source, status->tag);
    struct channel *own = own_channel(incoming);
    kn_list_remove(&own->receives, &incoming->link);
    own->receive_count--;
    incoming->number = 0;
    tidy(own);
}

static void compare(const struct kn_incoming *incoming, const struct kn_announcement *announcement,
                    const struct kn_status *status)
{
    const struct kn_signature *sent = &announcement->packet.signature;
    const MPI_Count room = incoming->count * incoming->type->size;
    /* Two threads' messages of one channel may leave in another order than they were announced. */
    const bool is_other = incoming->from.subcontext == KN_SUBCONTEXT_USER &&
                          (status->bytes != KN_MIN(sent->bytes, room) ||
                           (sent->bytes > room && status->error == MPI_SUCCESS));
    if (is_other || kn_signature_fits(sent, incoming->type, incoming->count))
        return;
    const struct kn_signature wanted = kn_signature_of(incoming->type, incoming->count);
    kn_finding(KN_FINDING_TYPE, announcement->side, incoming->side,
               "%s sends %s, but %s receives %s", announcement->side.call,
               kn_signature_text(sent).text, incoming->side.call, kn_signature_text(&wanted).text);
}

void kn_incoming_end(struct kn_incoming *incoming, const struct kn_status *status)
{
    kn_incoming_pair(incoming, status);
    if (incoming->announcement)
        compare(incoming, incoming->announcement, status);
    free(incoming->announcement);
    incoming->announcement = NULL;
}

static void report_unreceived(const struct kn_list *announcements)
{
    KN_LIST_FOR_EACH (link, announcements) {
        const struct kn_announcement *each = (struct kn_announcement *)link;
        kn_finding(KN_FINDING_LEAK, each->side, kn_side_here(),
                   "a message of %s with tag %d was never received", each->side.call,
                   each->packet.tag);
    }
}

void kn_check_unreceived_messages(void)
{
    const struct kn_map *channels = &held_state()->channels;
    for (size_t i = 0; i < channels->capacity && !may_lose_messages(); i++) {
        const struct channel *channel = channels->entries[i].value;
        /* A partitioned send is announced when it is made, and need never start. */
        if (!channel || channel->context % KN_SUBCONTEXTS != KN_SUBCONTEXT_USER)
            continue;
        report_unreceived(&channel->unacknowledged);
        if (!first_receive(channel->context, channel->source, channel->tag, false))
            report_unreceived(&channel->acknowledged);
    }
}
