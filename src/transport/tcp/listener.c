#include "transport/tcp/listener.h"

#include <errno.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "base/log.h"
#include "base/memory.h"
#include "transport/tcp/handshake.h"
#include "wireup/ports.h"

/* Past this many unauthenticated connections the oldest is closed; a real peer connects again. */
enum { MOST_ANONYMOUS = 256, MOST_AT_ONCE = 64 };

struct incoming {
    struct kn_tcp_handshake handshake;
    struct kn_link link;
};

static void forget(struct kn_tcp_handshake *handshake, int error)
{
    struct incoming *incoming = KN_CONTAINER(handshake, struct incoming, handshake);
    kn_tcp_shut(&handshake->socket);
    kn_list_remove(&handshake->socket.tcp->incoming, &incoming->link);
    free(incoming);
}

/* Closes the oldest unauthenticated one if there are more than `allowed`, and says whether it did.
 */
static bool limit_anonymous(struct kn_tcp *tcp, int allowed)
{
    struct kn_tcp_handshake *oldest = NULL;
    int count = 0;
    KN_LIST_FOR_EACH (item, &tcp->incoming) {
        struct kn_tcp_handshake *handshake = &KN_CONTAINER(item, struct incoming, link)->handshake;
        if (kn_tcp_handshake_is_anonymous(handshake) && !count++)
            oldest = handshake;
    }
    if (count > allowed)
        forget(oldest, 0);
    return count > allowed;
}

static bool came_by_allowed_address(int fd)
{
    union kn_tcp_sockaddr here = {0};
    getsockname(fd, &here.any, &(socklen_t){sizeof here});
    struct in6_addr address = kn_tcp_address_of(&here.any);
    return kn_tcp_is_own(&address);
}

static void start_handshake(struct kn_tcp *tcp, int fd)
{
    if (!came_by_allowed_address(fd)) {
        close(fd);
        return;
    }
    struct incoming *incoming = KN_NEW(struct incoming);
    incoming->handshake.on_end = forget;
    kn_list_append(&tcp->incoming, &incoming->link);
    kn_tcp_handshake_accept(&incoming->handshake, tcp, fd);
    limit_anonymous(tcp, MOST_ANONYMOUS);
}

static bool accept_connections(struct kn_tcp_socket *socket)
{
    for (int i = 0; i < MOST_AT_ONCE; i++) {
        int fd = accept4(socket->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0)
            start_handshake(socket->tcp, fd);
        else if (errno == EAGAIN)
            break;
        else if (errno == EMFILE && !kn_allow_more_descriptors() &&
                 !limit_anonymous(socket->tcp, 0))
            kn_fatal("too many files are open to take a TCP connection; raise the limit with "
                     "ulimit -n");
    }
    return true;
}

bool kn_tcp_listen(struct kn_tcp *tcp, uint16_t *port, struct kn_reason *why)
{
    struct kn_ports ports;
    if (!kn_ports_allowed(&ports, why))
        return false;
    union kn_tcp_sockaddr only = kn_tcp_sockaddr_of(&kn_tcp_own.list[0], 0);
    /* Each rank starts at a port of its own, so that few try more than one. */
    for (int i = 0; i < ports.count && tcp->listener.fd < 0; i++)
        tcp->listener.fd = kn_port_listen(kn_tcp_own.count == 1 ? &only.any : NULL,
                                          ports.first + (kn_job.local_rank + i) % ports.count);
    if (tcp->listener.fd < 0 && ports.first)
        return kn_decline(why,
                          "no port of KOINE_TCP_PORTS, %d-%d, is free (%s); each rank of a "
                          "node needs one",
                          ports.first, ports.first + ports.count - 1, kn_error_text(errno));
    if (tcp->listener.fd < 0)
        return kn_decline(why, "no socket can listen: %s", kn_error_text(errno));
    getsockname(tcp->listener.fd, &only.any, &(socklen_t){sizeof only});
    *port = ntohs(only.v4.sin_port);
    if (kn_job.nodes == 1)
        kn_tcp_disable_pacing(tcp->listener.fd);
    tcp->listener.on_ready = accept_connections;
    kn_tcp_watch(&tcp->listener, EPOLLIN);
    return true;
}

void kn_tcp_stop_listening(struct kn_tcp *tcp)
{
    kn_tcp_shut(&tcp->listener);
    KN_LIST_FOR_EACH (item, &tcp->incoming)
        forget(&KN_CONTAINER(item, struct incoming, link)->handshake, 0);
}
