/* A pledge is a loan that goes with the offer of a message. It takes no place in the order of
 * frames: it waits at the receiver until the layer above takes or refuses it. */
#include "base/memory.h"
#include "transport/fabric/link.h"

/* Each holds a flight and locked memory for as long as its receive is not posted. */
enum { MOST_PLEDGES = 32 };

struct pledge {
    struct kn_link link;
    uint32_t token;
    struct kn_ticket ticket;
};

int kn_pledges_out;

static bool try_send_rts(struct kn_peer *peer, const struct kn_header *header,
                         const struct kn_data *data)
{
    struct kn_fabric_link *link = peer->link;
    if (data->type || data->bytes <= KN_FABRIC_EAGER_LIMIT || data->bytes > KN_LOAN_BYTES ||
        !link->has_answered || kn_pledges_out == MOST_PLEDGES)
        return false;
    struct kn_flight *flight = kn_fabric_board(link, header, KN_FRAME_PLEDGE, link->frames_sent);
    if (!flight)
        return false;
    flight->legs++;
    enum kn_takeoff takeoff = link->fabric->driver->lend(flight, data->base, data->bytes);
    if (kn_flight_settle(flight, takeoff) != KN_TAKEN)
        return false;
    link->frames_sent++;
    kn_pledges_out++;
    kn_list_append(&link->pledges_given, &flight->queued);
    return true;
}

static void release(struct kn_flight *flight)
{
    kn_pledges_out--;
    kn_list_remove(&flight->link->pledges_given, &flight->queued);
    kn_flight_land(flight);
}

static void answered(struct kn_peer *peer, uint32_t token)
{
    struct kn_fabric_link *link = peer->link;
    KN_LIST_FOR_EACH (item, &link->pledges_given) {
        struct kn_flight *flight = KN_CONTAINER(item, struct kn_flight, queued);
        if (((struct kn_frame *)flight->buffer)->header.token == token) {
            release(flight);
            return;
        }
    }
}

void kn_pledge_arrived(struct kn_fabric_link *link, const struct kn_header *header,
                       const struct kn_ticket *ticket)
{
    struct pledge *pledge = KN_NEW(struct pledge);
    *pledge = (struct pledge){.token = header->token, .ticket = *ticket};
    kn_list_append(&link->pledges_held, &pledge->link);
    link->frames_taken++;
    kn_packet_arrived(link->peer, header, &ticket->bytes);
}

static void was_read(struct kn_flight *flight)
{
    kn_destination_done(flight->owner);
}

/* The read counts as a packet, so that a rank which waits for it is not taken to be deadlocked. */
static bool start_reading(struct kn_fabric_link *link, const struct kn_ticket *ticket,
                          struct kn_destination *destination)
{
    if (destination->data.type || destination->data.bytes < ticket->bytes)
        return false;
    kn_fabric_link_connect(link);
    struct kn_flight *flight = kn_flight_take(link, false);
    if (!flight)
        return false;
    flight->owner = destination;
    flight->landed = was_read;
    enum kn_takeoff takeoff = link->fabric->driver->borrow(flight, ticket, destination->data.base);
    kn_activity.packets_sent += takeoff == KN_TAKEN;
    return kn_flight_settle(flight, takeoff) == KN_TAKEN;
}

static bool redeem(struct kn_fabric_link *link, struct pledge *pledge,
                   struct kn_destination *destination)
{
    kn_list_remove(&link->pledges_held, &pledge->link);
    bool is_taken = destination && start_reading(link, &pledge->ticket, destination);
    if (!is_taken && link->fabric->driver->refuse)
        link->fabric->driver->refuse(&pledge->ticket);
    free(pledge);
    return is_taken;
}

static bool take(struct kn_peer *peer, uint32_t token, struct kn_destination *destination)
{
    struct kn_fabric_link *link = peer->link;
    KN_LIST_FOR_EACH (item, &link->pledges_held) {
        struct pledge *pledge = KN_CONTAINER(item, struct pledge, link);
        if (pledge->token == token)
            return redeem(link, pledge, destination);
    }
    return false;
}

void kn_pledges_drop(struct kn_fabric_link *link)
{
    KN_LIST_FOR_EACH (item, &link->pledges_held)
        redeem(link, KN_CONTAINER(item, struct pledge, link), NULL);
    KN_LIST_FOR_EACH (item, &link->pledges_given)
        release(KN_CONTAINER(item, struct kn_flight, queued));
}

const struct kn_rget kn_fabric_rget = {try_send_rts, answered, take};
