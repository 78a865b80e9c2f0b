/* What the TCP transport keeps for one endpoint, and the sockets that its epoll set watches. */
#pragma once

#include <sys/epoll.h>

#include "base/map.h"
#include "endpoint/endpoint.h"

enum {
    KN_TCP_SEND_BUFFER_BYTES = 128 << 10,
    KN_TCP_RECEIVE_BUFFER_BYTES = 256 << 10,
    KN_TCP_MOST_BUSY = 2,
};

struct kn_tcp_socket {
    struct kn_tcp *tcp;
    int fd;
    /* What epoll watches it for; 0 while it is not in the set. */
    uint32_t events;
    /* Says whether anything happened. */
    bool (*on_ready)(struct kn_tcp_socket *socket);
};

struct kn_tcp {
    struct kn_endpoint *endpoint;

    /* poll.c */
    long last_tick;
    int64_t rests_until;
    unsigned polls, sleeps, turns_until_epoll, epoll_interval, fruitless_polls, gap_left;
    bool shares_time;
    /* The connections that are read directly, and are not in the epoll set. */
    int busy_count;
    struct kn_tcp_busy {
        struct kn_tcp_connection *conn;
        unsigned empty_reads;
    } busy[KN_TCP_MOST_BUSY];

    /* All connections use these, and keep nothing in them. */
    char *send_buffer, *receive_buffer;
    /* The block that holds both. With no pointer to its start, Memcheck would call it lost. */
    char *buffers;
    /* Connections: that wait for room in their socket; that are in a burst; all that are open. */
    struct kn_list stalled, coalescing, open;
    /* Those to failed ranks whose sockets are still open; see failure.c. */
    struct kn_list fenced;
    /* Outgoing and incoming connections whose handshakes are not over. */
    struct kn_list connectors, incoming;
    struct kn_tcp_socket listener;
    /* By process number: stand-in peers for the connections that only monitor. */
    struct kn_map monitors;
    int64_t next_silence_check, monitor_time;

    /* Turns readable when a watched socket is ready. */
    int epoll;
    int ready_count;
    struct epoll_event ready[64];
};

/* Gives a zeroed one its buffers and epoll set. False, with errno, if there is no descriptor. */
bool kn_tcp_init(struct kn_tcp *tcp);

struct kn_tcp *kn_tcp_create(struct kn_endpoint *endpoint);

KN_INLINE struct kn_tcp *kn_tcp_of(struct kn_endpoint *endpoint)
{
    return endpoint->states[KN_STATE_TCP] ?: kn_tcp_create(endpoint);
}

void kn_tcp_watch(struct kn_tcp_socket *socket, uint32_t events);
/* Stops watching, and returns the descriptor. The socket may then be freed, even by on_ready(). */
int kn_tcp_detach(struct kn_tcp_socket *socket);
void kn_tcp_shut(struct kn_tcp_socket *socket);

/* Calls on_ready() for the sockets that are ready. */
bool kn_tcp_dispatch(struct kn_tcp *tcp);
