#include "transport/tcp/state.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "base/log.h"
#include "base/memory.h"

bool kn_tcp_init(struct kn_tcp *tcp)
{
    if (!tcp->send_buffer) {
        tcp->buffers = kn_reallocate(
            NULL, 1, KN_TCP_SEND_BUFFER_BYTES + KN_TCP_RECEIVE_BUFFER_BYTES + KN_CACHE_LINE);
        tcp->send_buffer = tcp->buffers + -(uintptr_t)tcp->buffers % KN_CACHE_LINE;
        tcp->receive_buffer = tcp->send_buffer + KN_TCP_SEND_BUFFER_BYTES;
    }
    do
        tcp->epoll = epoll_create1(EPOLL_CLOEXEC);
    while (tcp->epoll < 0 && errno == EMFILE && kn_allow_more_descriptors());
    return tcp->epoll >= 0;
}

void kn_tcp_watch(struct kn_tcp_socket *socket, uint32_t events)
{
    if (events == socket->events)
        return;
    int change = !events ? EPOLL_CTL_DEL : socket->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    struct epoll_event event = {.events = events, .data.ptr = socket};
    if (epoll_ctl(socket->tcp->epoll, change, socket->fd, &event) != 0)
        kn_fatal("a TCP socket cannot be watched: %s", strerror(errno));
    socket->events = events;
}

int kn_tcp_detach(struct kn_tcp_socket *socket)
{
    struct kn_tcp *tcp = socket->tcp;
    kn_tcp_watch(socket, 0);
    for (int i = 0; i < tcp->ready_count; i++)
        if (tcp->ready[i].data.ptr == socket)
            tcp->ready[i].data.ptr = NULL;
    int fd = socket->fd;
    socket->fd = -1;
    return fd;
}

void kn_tcp_shut(struct kn_tcp_socket *socket)
{
    if (socket->fd >= 0)
        close(kn_tcp_detach(socket));
}

bool kn_tcp_dispatch(struct kn_tcp *tcp)
{
    bool happened = false;
    tcp->ready_count = epoll_wait(tcp->epoll, tcp->ready, KN_LENGTH(tcp->ready), 0);
    for (int i = 0; i < tcp->ready_count; i++) {
        struct kn_tcp_socket *socket = tcp->ready[i].data.ptr;
        if (socket)
            happened |= socket->on_ready(socket);
    }
    tcp->ready_count = 0;
    return happened;
}
