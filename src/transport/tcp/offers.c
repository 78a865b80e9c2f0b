#include "transport/tcp/offers.h"

#include <poll.h>
#include <unistd.h>

#include "base/log.h"
#include "base/memory.h"
#include "transport/contact.h"
#include "transport/tcp/connection.h"

enum { LONGEST_OFFER = 64 << 10 };

struct arriving {
    struct kn_destination destination;
    int proc;
    char offer[];
};

static struct kn_tcp_connection *connection_to(int proc)
{
    return kn_tcp_connection_to(kn_tcp_of(kn_endpoints), proc);
}

bool kn_tcp_connect_for_offers(int proc)
{
    struct kn_tcp_connection *conn = connection_to(proc);
    kn_tcp_connection_need(conn);
    return conn->state == KN_TCP_OPEN;
}

bool kn_tcp_send_offer(int proc, const void *offer, size_t bytes)
{
    struct kn_header header = {.framing = KN_TCP_OFFER, .length_and_kind = bytes << 8};
    struct kn_data data = kn_data_bytes(offer, bytes);
    return kn_tcp_connect_for_offers(proc) && kn_tcp_send_own(connection_to(proc), &header, &data);
}

bool kn_tcp_peer_has_closed(int proc)
{
    const struct kn_peer *monitor = kn_map_get(&kn_tcp_of(kn_endpoints)->monitors, proc);
    return monitor && ((const struct kn_tcp_connection *)monitor->link)->peer_closed;
}

bool kn_tcp_peer_has_hung_up(int proc)
{
    const struct kn_peer *monitor = kn_map_get(&kn_tcp_of(kn_endpoints)->monitors, proc);
    const struct kn_tcp_connection *conn = monitor ? monitor->link : NULL;
    return conn && conn->state == KN_TCP_OPEN &&
           poll(&(struct pollfd){conn->socket.fd, POLLRDHUP, 0}, 1, 0) > 0;
}

bool kn_tcp_is_on_this_host(int proc)
{
    char host[KN_TCP_HOST_BYTES + 1] = "";
    gethostname(host, KN_TCP_HOST_BYTES);
    return strcmp(host, connection_to(proc)->host) == 0;
}

void kn_tcp_carry_packets(struct kn_tcp_connection *conn)
{
    kn_contact_settle(kn_peer_find(conn->peer->proc), &kn_transport_tcp);
    if (!conn->peer->transport)
        kn_contact_disagrees(conn->peer->proc);
}

static void take_offer(struct kn_destination *destination)
{
    struct arriving *arriving = KN_CONTAINER(destination, struct arriving, destination);
    /* It was not counted as a packet when it was sent. */
    kn_held_endpoint()->activity.packets_received--;
    kn_contact_offer_arrived(arriving->proc, arriving->offer, destination->data.bytes);
    free(arriving);
}

struct kn_destination *kn_tcp_offer_arriving(struct kn_tcp_connection *conn, size_t bytes)
{
    if (bytes > LONGEST_OFFER || conn->peer->endpoint != kn_endpoints)
        kn_fatal("process %d sent an offer that this one cannot take; all ranks must run the same "
                 "version of Koine",
                 conn->peer->proc);
    struct arriving *arriving = kn_allocate(1, sizeof *arriving + bytes);
    arriving->destination =
        (struct kn_destination){kn_data_bytes(arriving->offer, bytes), take_offer};
    arriving->proc = conn->peer->proc;
    return &arriving->destination;
}
