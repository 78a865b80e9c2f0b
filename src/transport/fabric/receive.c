/* Receiving: putting frames in order, and joining them into packets. A packet is complete before
 * the next begins, because the layers above act on that. */
#include "base/log.h"
#include "base/memory.h"
#include "transport/fabric/link.h"
#include "wireup/wireup.h"

struct held {
    struct kn_link link;
    struct kn_frame frame;
    size_t bytes;
    _Alignas(struct kn_ticket) char rest[];
};

struct kn_list kn_fabric_attention;

/* For loans that cannot be read straight into their place. One is kept. */
static char *spare_staging;

static void call_for_attention(struct kn_fabric_link *link)
{
    if (!link->wants_attention)
        kn_list_append(&kn_fabric_attention, &link->attention);
    link->wants_attention = true;
}

static void begin_packet(struct kn_fabric_link *link, const struct kn_header *header)
{
    link->destination = kn_packet_arriving(link->peer, header);
    link->arrived = 0;
    link->length = kn_header_length(header);
}

static void advance_packet(struct kn_fabric_link *link, const void *from, size_t bytes)
{
    struct kn_destination *destination = link->destination;
    if (from)
        kn_data_write(&destination->data, link->arrived, from, bytes);
    link->arrived += bytes;
    if (link->arrived < link->length)
        return;
    link->destination = NULL;
    kn_destination_done(destination);
}

static void take_piece(struct kn_fabric_link *link, const struct kn_header *header,
                       const void *piece, size_t bytes)
{
    link->frames_taken++;
    if (kn_likely(bytes == kn_header_length(header))) {
        kn_packet_arrived(link->peer, header, piece);
        return;
    }
    if (!link->destination)
        begin_packet(link, header);
    advance_packet(link, piece, bytes);
}

static struct held *held_at(struct kn_link *item)
{
    return KN_CONTAINER(item, struct held, link);
}

static void hold(struct kn_fabric_link *link, const struct kn_frame *frame, const void *rest,
                 size_t bytes)
{
    struct held *held = kn_reallocate(NULL, 1, sizeof *held + bytes);
    held->frame = *frame;
    held->bytes = bytes;
    memcpy(held->rest, rest, bytes);
    struct kn_link *before = link->held.last;
    while (before && (int32_t)(held_at(before)->frame.header.framing - frame->header.framing) > 0)
        before = before->previous;
    struct kn_link **next = before ? &before->next : &link->held.first;
    held->link = (struct kn_link){*next, before};
    *(*next ? &(*next)->previous : &link->held.last) = &held->link;
    *next = &held->link;
}

static void take_signal(struct kn_fabric_link *link, const struct kn_frame *frame)
{
    link->heard_goodbye |= frame->kind == KN_FRAME_GOODBYE;
    link->pongs += frame->kind == KN_FRAME_PONG;
    if (frame->kind == KN_FRAME_RETURN)
        kn_fabric_loans_returned(link, frame->header.framing);
    if (frame->kind == KN_FRAME_PING) {
        link->heard_ping = link->owes_pong = true;
        call_for_attention(link);
    }
}

bool kn_fabric_arrived(struct kn_fabric *fabric, const void *from, const void *rest, size_t bytes)
{
    struct kn_frame frame;
    memcpy(&frame, from, sizeof frame);
    if (kn_unlikely(frame.stamp != kn_fabric_stamp()))
        return false;
    struct kn_fabric_link *link = kn_fabric_link_to(fabric, frame.source);
    if (frame.kind >= KN_FRAME_RETURN) {
        take_signal(link, &frame);
        return true;
    }
    if (kn_unlikely(kn_fabrics_are_closing)) {
        link->frames_taken++;
        return false;
    }
    if (kn_unlikely(!link->peer))
        kn_peer_find(frame.source);
    if (kn_likely(frame.kind == KN_FRAME_PIECE &&
                  frame.header.framing == (uint32_t)link->frames_taken)) {
        take_piece(link, &frame.header, rest, bytes);
        if (kn_likely(!link->held.first))
            return true;
    } else {
        hold(link, &frame, rest, bytes);
    }
    call_for_attention(link);
    return true;
}

static void loan_read(struct kn_flight *flight)
{
    flight->link->loan = KN_LOAN_READ;
    call_for_attention(flight->link);
}

static void use_staging(struct kn_fabric_link *link)
{
    link->staging = spare_staging ?: kn_reallocate(NULL, 1, KN_LOAN_BYTES);
    spare_staging = NULL;
}

static void borrow(struct kn_fabric_link *link, const struct kn_header *header,
                   const struct kn_ticket *ticket)
{
    if (!link->destination)
        begin_packet(link, header);
    const struct kn_data *place = &link->destination->data;
    if (!link->staging && (place->type || link->arrived + ticket->bytes > place->bytes))
        use_staging(link);
    kn_fabric_link_connect(link);
    struct kn_flight *flight = kn_flight_take(link, true);
    if (!flight)
        return;
    flight->landed = loan_read;
    link->loan = KN_LOAN_READING;
    char *to = link->staging ?: place->base + link->arrived;
    enum kn_takeoff takeoff =
        kn_flight_settle(flight, link->fabric->driver->borrow(flight, ticket, to));
    if (takeoff != KN_TAKEN)
        link->loan = KN_LOAN_NONE;
    if (takeoff == KN_UNREGISTERED && link->staging)
        kn_fatal("%s cannot register memory for a message from rank %d; see ulimit -l",
                 link->fabric->transport.name, link->proc);
    if (takeoff == KN_UNREGISTERED)
        use_staging(link);
}

static void give_return(struct kn_fabric_link *link)
{
    if (link->owes_return)
        link->owes_return = !kn_fabric_signal(link, KN_FRAME_RETURN, link->loans_read);
}

/* Whether the loan has been read, and taken. */
static bool take_loan(struct kn_fabric_link *link, const struct held *held)
{
    const struct kn_ticket *ticket = (const struct kn_ticket *)held->rest;
    if (link->loan == KN_LOAN_NONE)
        borrow(link, &held->frame.header, ticket);
    if (link->loan != KN_LOAN_READ)
        return false;
    link->loan = KN_LOAN_NONE;
    link->frames_taken++;
    link->loans_read++;
    link->owes_return = link->fabric->driver->needs_returns;
    give_return(link);
    advance_packet(link, link->staging, ticket->bytes);
    if (link->staging) {
        free(spare_staging);
        spare_staging = link->staging;
        link->staging = NULL;
    }
    return true;
}

/* Whether nothing is left to try again. */
static bool attend_to(struct kn_fabric_link *link, bool *happened)
{
    give_return(link);
    while (link->held.first && !kn_fabrics_are_closing) {
        struct held *held = held_at(link->held.first);
        if (held->frame.header.framing != (uint32_t)link->frames_taken)
            break;
        if (held->frame.kind == KN_FRAME_PIECE)
            take_piece(link, &held->frame.header, held->rest, held->bytes);
        else if (held->frame.kind == KN_FRAME_PLEDGE)
            kn_pledge_arrived(link, &held->frame.header, (const struct kn_ticket *)held->rest);
        else if (!take_loan(link, held))
            return link->loan == KN_LOAN_READING && !link->owes_return;
        kn_list_remove(&link->held, &held->link);
        free(held);
        *happened = true;
    }
    return !link->owes_return;
}

bool kn_fabric_attend(void)
{
    bool happened = false;
    KN_LIST_FOR_EACH (item, &kn_fabric_attention) {
        struct kn_fabric_link *link = KN_CONTAINER(item, struct kn_fabric_link, attention);
        if (kn_unlikely(link->owes_pong))
            link->owes_pong = !kn_fabric_signal(link, KN_FRAME_PONG, 0);
        if (attend_to(link, &happened) && !link->owes_pong) {
            link->wants_attention = false;
            kn_list_remove(&kn_fabric_attention, item);
        }
    }
    return happened;
}
