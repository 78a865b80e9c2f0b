/* A process has one listening socket, which is in the epoll set of each endpoint. So a thread that
 * waits on any of them accepts connections, and reads the first hello. If that is authentic and
 * names another endpoint, the handshake moves there with a task. */
#include "transport/tcp/listener.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/descriptors.h"
#include "base/log.h"
#include "base/memory.h"
#include "endpoint/task.h"
#include "transport/tcp/handshake.h"
#include "wireup/ports.h"
#include "wireup/stream.h"

/* Past this many unauthenticated connections the oldest is closed; a real peer connects again. */
enum { MOST_ANONYMOUS = 256, MOST_AT_ONCE = 64 };

/* A connection that is still unauthenticated after this long no longer counts as work. It stays
 * open, since it may be a stopped peer's, and the progress thread looks at it once a second. */
#define PROMPT_HELLO_TIME KN_SECOND

struct incoming {
    struct kn_tcp_handshake handshake;
    struct kn_link link;
    struct kn_task move;
    int64_t accepted_at;
    bool holds_work;
};

static int listener = -1;
/* Unauthenticated connections, over all endpoints. */
static atomic_int anonymous;

static struct incoming *incoming_of(struct kn_tcp_handshake *handshake)
{
    return KN_CONTAINER(handshake, struct incoming, handshake);
}

static void hold_work(struct kn_tcp *tcp, struct incoming *incoming, bool holds)
{
    kn_endpoint_add_work(tcp->endpoint, holds - incoming->holds_work);
    incoming->holds_work = holds;
}

/* The initiator waits for the handshake, so it must go on while this rank computes. */
static void enlist(struct kn_tcp *tcp, struct incoming *incoming)
{
    kn_list_append(&tcp->incoming, &incoming->link);
    hold_work(tcp, incoming, true);
}

static void delist(struct kn_tcp *tcp, struct incoming *incoming)
{
    kn_list_remove(&tcp->incoming, &incoming->link);
    hold_work(tcp, incoming, false);
}

static void drop(struct kn_tcp *tcp, struct incoming *incoming)
{
    anonymous -= kn_tcp_handshake_is_anonymous(&incoming->handshake);
    kn_tcp_shut(&incoming->handshake.socket);
    delist(tcp, incoming);
    free(incoming);
}

static void forget(struct kn_tcp_handshake *handshake, int error)
{
    drop(handshake->socket.tcp, incoming_of(handshake));
}

/* Only endpoint 0's lock allows opening another, so the way there may lead over endpoint 0. */
static void move_on(struct incoming *incoming)
{
    int index = (int)incoming->handshake.received.body.endpoint;
    if (kn_held_endpoint() == kn_endpoints)
        kn_endpoint_open(index);
    kn_task_post(&kn_endpoints[kn_open_endpoints >> index & 1 ? index : 0], &incoming->move);
}

static bool take_moved(struct kn_task *task)
{
    struct incoming *incoming = KN_CONTAINER(task, struct incoming, move);
    struct kn_endpoint *endpoint = kn_held_endpoint();
    if ((int)incoming->handshake.received.body.endpoint != kn_endpoint_index(endpoint)) {
        move_on(incoming);
        return true;
    }
    struct kn_tcp *tcp = kn_tcp_of(endpoint);
    enlist(tcp, incoming);
    kn_tcp_handshake_answer(&incoming->handshake, tcp);
    return true;
}

static void take_hello(struct kn_tcp_handshake *handshake)
{
    struct kn_tcp *tcp = handshake->socket.tcp;
    anonymous--;
    if ((int)handshake->received.body.endpoint == kn_endpoint_index(tcp->endpoint)) {
        hold_work(tcp, incoming_of(handshake), true);
        kn_tcp_handshake_answer(handshake, tcp);
        return;
    }
    handshake->socket.fd = kn_tcp_detach(&handshake->socket);
    delist(tcp, incoming_of(handshake));
    move_on(incoming_of(handshake));
}

/* Closes the oldest unauthenticated one if there are more than `allowed`, and says whether it did.
 */
static bool limit_anonymous(struct kn_tcp *tcp, int allowed)
{
    if (anonymous <= allowed)
        return false;
    KN_LIST_FOR_EACH (item, &tcp->incoming) {
        struct incoming *incoming = KN_CONTAINER(item, struct incoming, link);
        if (kn_tcp_handshake_is_anonymous(&incoming->handshake)) {
            drop(tcp, incoming);
            return true;
        }
    }
    return false;
}

bool kn_tcp_came_by_allowed_address(int fd)
{
    union kn_tcp_sockaddr here = {0};
    getsockname(fd, &here.any, &(socklen_t){sizeof here});
    struct in6_addr address = kn_tcp_address_of(&here.any);
    return kn_tcp_is_own(&address);
}

static void start_handshake(struct kn_tcp *tcp, int fd)
{
    if (!kn_tcp_came_by_allowed_address(fd)) {
        close(fd);
        return;
    }
    struct incoming *incoming = KN_NEW(struct incoming);
    incoming->handshake.on_end = forget;
    incoming->handshake.on_hello = take_hello;
    incoming->move.run = take_moved;
    incoming->accepted_at = kn_running_time();
    enlist(tcp, incoming);
    anonymous++;
    kn_tcp_handshake_accept(&incoming->handshake, tcp, fd);
    limit_anonymous(tcp, MOST_ANONYMOUS);
}

/* With no descriptor left, accept4() fails for that even if nothing waits. */
static bool has_connection(const struct kn_tcp_socket *socket)
{
    return poll(&(struct pollfd){socket->fd, POLLIN, 0}, 1, 0) > 0;
}

static bool accept_connections(struct kn_tcp_socket *socket)
{
    for (int i = 0; i < MOST_AT_ONCE; i++) {
        int fd = accept4(socket->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0)
            start_handshake(socket->tcp, fd);
        else if (errno == EAGAIN || (errno == EMFILE && !has_connection(socket)))
            break;
        /* An endpoint that has unauthenticated connections comes here too, and closes one. */
        else if (errno == EMFILE && !kn_allow_more_descriptors() &&
                 !limit_anonymous(socket->tcp, 0) && !anonymous)
            kn_fatal("too many files are open to take a TCP connection; raise the limit with "
                     "ulimit -n");
    }
    return true;
}

int kn_tcp_open_listener(int skipped, uint16_t *port, struct kn_reason *why)
{
    struct kn_ports ports;
    if (!kn_ports_allowed(&ports, why))
        return -1;
    union kn_tcp_sockaddr only = kn_tcp_sockaddr_of(&kn_tcp_own.list[0], 0);
    int fd = -1;
    /* Each rank starts at a port of its own, so that few try more than one. */
    for (int i = 0; i < ports.count && fd < 0; i++)
        fd = kn_port_listen(kn_tcp_own.count == 1 ? &only.any : NULL,
                            ports.first + (skipped + kn_job.local_rank + i) % ports.count);
    if (fd >= 0) {
        getsockname(fd, &only.any, &(socklen_t){sizeof only});
        *port = ntohs(only.v4.sin_port);
    } else if (ports.first) {
        kn_decline(why,
                   "no port of KOINE_TCP_PORTS, %d-%d, is free (%s); each rank of a node needs %s",
                   ports.first, ports.first + ports.count - 1, kn_error_text(errno),
                   kn_job.tolerates_failures ? "two" : "one");
    } else {
        kn_decline(why, "no socket can listen: %s", kn_error_text(errno));
    }
    return fd;
}

bool kn_tcp_listen(uint16_t *port, struct kn_reason *why)
{
    listener = kn_tcp_open_listener(0, port, why);
    if (listener >= 0 && kn_job.nodes == 1)
        kn_tcp_disable_pacing(listener);
    return listener >= 0;
}

void kn_tcp_stop_listening(void)
{
    listener = kn_discard_socket(listener);
}

int kn_tcp_listener(void)
{
    return listener;
}

void kn_tcp_start_accepting(struct kn_tcp *tcp)
{
    tcp->listener = (struct kn_tcp_socket){tcp, listener, .on_ready = accept_connections};
    kn_tcp_watch(&tcp->listener, EPOLLIN);
}

void kn_tcp_incoming_check(struct kn_tcp *tcp, int64_t now)
{
    KN_LIST_FOR_EACH (item, &tcp->incoming) {
        struct incoming *incoming = KN_CONTAINER(item, struct incoming, link);
        if (kn_tcp_handshake_is_anonymous(&incoming->handshake) &&
            now - incoming->accepted_at > PROMPT_HELLO_TIME)
            hold_work(tcp, incoming, false);
    }
}

void kn_tcp_incoming_drop(struct kn_tcp *tcp, int proc)
{
    KN_LIST_FOR_EACH (item, &tcp->incoming) {
        struct incoming *incoming = KN_CONTAINER(item, struct incoming, link);
        if (!kn_tcp_handshake_is_anonymous(&incoming->handshake) &&
            kn_proc_of(incoming->handshake.last.body.initiator) == proc)
            drop(tcp, incoming);
    }
}

void kn_tcp_stop_accepting(struct kn_tcp *tcp)
{
    kn_tcp_detach(&tcp->listener);
    KN_LIST_FOR_EACH (item, &tcp->incoming)
        drop(tcp, KN_CONTAINER(item, struct incoming, link));
}
