#include "check/messages.h"

#include "base/hash.h"
#include "base/map.h"
#include "base/memory.h"
#include "check/hold.h"
#include "check/packets.h"
#include "p2p/p2p.h"
#include "p2p/packet.h"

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

struct channel {
    uint64_t context;
    int source, tag;
    /* Announcements, oldest first, and all of the first list before the second. */
    struct kn_list acknowledged, unacknowledged;
    /* The receives that name this source and tag. */
    struct kn_list receives;
    size_t acknowledged_count, receive_count;
    /* In its context's list, while it has unacknowledged announcements. */
    struct kn_link link;
    bool is_unchecked;
};

struct context {
    struct kn_list wildcards, unacknowledged_channels;
};

struct state {
    struct kn_map channels, contexts, outgoing;
    uint64_t last_number;
};

static struct state *held_state(void)
{
    return kn_endpoint_state(kn_held_endpoint(), KN_STATE_CHECKED_MESSAGES, sizeof(struct state));
}

static uint64_t key_of(uint64_t context, int source, int tag)
{
    return kn_hash_number(kn_hash_number(0, context), (uint64_t)source << 32 | (uint32_t)tag);
}

static struct context *context_of(uint64_t id)
{
    struct context *context = kn_map_get(&held_state()->contexts, id);
    if (!context)
        kn_map_put(&held_state()->contexts, id, context = KN_NEW(struct context));
    return context;
}

static void tidy_context(uint64_t id)
{
    struct context *context = kn_map_get(&held_state()->contexts, id);
    if (context && !context->wildcards.first && !context->unacknowledged_channels.first) {
        kn_map_remove(&held_state()->contexts, id);
        free(context);
    }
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

/* Programs may use any number of tags and communicators. */
static void tidy(struct channel *channel)
{
    tidy_context(channel->context);
    if (channel->acknowledged.first || channel->unacknowledged.first || channel->receives.first ||
        channel->is_unchecked)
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
    if (!channel->unacknowledged.first)
        kn_list_remove(&context_of(channel->context)->unacknowledged_channels, &channel->link);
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

static struct kn_incoming *incoming_at(struct kn_link *link)
{
    return link ? KN_CONTAINER(link, struct kn_incoming, link) : NULL;
}

static bool could_match(const struct kn_incoming *incoming, const struct channel *channel)
{
    return kn_matches(incoming->from.rank, incoming->from.tag, channel->source, channel->tag);
}

static void take_in(struct channel *channel, struct kn_side from, const struct packet *packet)
{
    struct context *context = context_of(channel->context);
    struct kn_announcement *announcement = KN_NEW(struct kn_announcement);
    *announcement = (struct kn_announcement){.side = from, .packet = *packet};
    if (!channel->unacknowledged.first)
        kn_list_append(&context->unacknowledged_channels, &channel->link);
    kn_list_append(&channel->unacknowledged, &announcement->link);
    struct kn_link *wildcard = context->wildcards.first;
    while (wildcard && !could_match(incoming_at(wildcard), channel))
        wildcard = wildcard->next;
    acknowledge(channel, wildcard || channel->is_unchecked);
    if (packet->mode == KN_OUTGOING_READY && channel->unacknowledged.first)
        kn_finding(KN_FINDING_READY, from, KN_NO_SIDE,
                   "the message of %s with tag %d came before its receive was posted", from.call,
                   packet->tag);
}

static void listen(struct kn_side from, const void *body, size_t bytes)
{
    const struct packet *packet = body;
    if (packet->kind == ACKNOWLEDGEMENT) {
        struct kn_outgoing *outgoing = kn_map_get(&held_state()->outgoing, packet->token);
        if (outgoing)
            outgoing->is_acknowledged = true;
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
    outgoing->is_acknowledged = false;
    if (outgoing->mode == KN_OUTGOING_STANDARD && kn_checks(KN_FINDING_BUFFERING) &&
        reaches(outgoing->to.comm, outgoing->to.rank)) {
        outgoing->token = ++held_state()->last_number;
        kn_map_put(&held_state()->outgoing, outgoing->token, outgoing);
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
    if (!outgoing->token)
        return;
    if (may_hold)
        kn_check_hold(&outgoing->is_acknowledged, outgoing->side, &outgoing->to);
    kn_map_remove(&held_state()->outgoing, outgoing->token);
    outgoing->token = 0;
}

static bool is_wildcard(const struct kn_incoming *incoming)
{
    return incoming->from.rank == MPI_ANY_SOURCE || incoming->from.tag == MPI_ANY_TAG;
}

void kn_incoming_post(struct kn_incoming *incoming)
{
    const struct kn_envelope *from = &incoming->from;
    if (from->rank != MPI_ANY_SOURCE && !reaches(from->comm, from->rank))
        return;
    incoming->number = ++held_state()->last_number;
    if (is_wildcard(incoming)) {
        struct context *context = context_of(kn_envelope_context(from));
        kn_list_append(&context->wildcards, &incoming->link);
        KN_LIST_FOR_EACH (link, &context->unacknowledged_channels) {
            struct channel *channel = KN_CONTAINER(link, struct channel, link);
            acknowledge(channel, could_match(incoming, channel));
        }
        return;
    }
    struct channel *channel = channel_of(kn_envelope_context(from), from->rank, from->tag);
    kn_list_append(&channel->receives, &incoming->link);
    channel->receive_count++;
    acknowledge(channel, false);
    tidy(channel);
}

/* `channel` is its own, unless it is a wildcard. */
static void unpost(struct kn_incoming *incoming, struct channel *channel)
{
    incoming->number = 0;
    if (is_wildcard(incoming)) {
        kn_list_remove(&context_of(kn_envelope_context(&incoming->from))->wildcards,
                       &incoming->link);
    } else {
        kn_list_remove(&channel->receives, &incoming->link);
        channel->receive_count--;
    }
}

static void give_announcement(struct kn_incoming *incoming, struct channel *channel)
{
    unpost(incoming, channel);
    incoming->announcement = take_announcement(channel);
    if (!incoming->announcement)
        stop_checking(channel);
}

/* For a receive that could match, and was posted before one that has. */
static void pair_earlier(struct kn_incoming *incoming, struct channel *channel)
{
    const struct kn_request *request = incoming->request;
    if (request ? !request->unmatched && request->status.source == channel->source &&
                      request->status.tag == channel->tag
                : !is_wildcard(incoming))
        give_announcement(incoming, channel);
    else if (!request)
        stop_checking(channel);
    else if (!is_wildcard(incoming))
        unpost(incoming, channel);
}

void kn_incoming_pair(struct kn_incoming *incoming, const struct kn_status *status)
{
    if (!incoming->number)
        return;
    const struct kn_envelope *from = &incoming->from;
    const uint64_t context = kn_envelope_context(from);
    if (status->cancelled || !reaches(from->comm, status->source)) {
        struct channel *own = channel_of(context, from->rank, from->tag);
        unpost(incoming, own);
        tidy(own);
        return;
    }
    struct channel *channel = channel_of(context, status->source, status->tag);
    struct kn_incoming *wildcard = incoming_at(context_of(context)->wildcards.first);
    for (;;) {
        struct kn_incoming *next = incoming_at(channel->receives.first);
        if (wildcard && (!next || wildcard->number < next->number)) {
            next = wildcard;
            wildcard = incoming_at(wildcard->link.next);
        }
        if (next == incoming || !next)
            break;
        if (could_match(next, channel))
            pair_earlier(next, channel);
    }
    give_announcement(incoming, channel);
    tidy(channel);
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

void kn_check_unreceived_messages(void)
{
    const struct kn_map *channels = &held_state()->channels;
    for (size_t i = 0; i < channels->capacity; i++) {
        const struct channel *channel = channels->entries[i].value;
        /* A partitioned send is announced when it is made, and need never start. */
        if (!channel || channel->context % KN_SUBCONTEXTS != KN_SUBCONTEXT_USER)
            continue;
        KN_LIST_FOR_EACH (link, &channel->unacknowledged) {
            const struct kn_side sender = ((struct kn_announcement *)link)->side;
            kn_finding(KN_FINDING_LEAK, sender, kn_side_here(),
                       "a message of %s with tag %d was never received", sender.call, channel->tag);
        }
    }
}
