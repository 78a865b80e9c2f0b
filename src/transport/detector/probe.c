#include "transport/detector/probe.h"

#include <errno.h>
#include <poll.h>

#include "base/descriptors.h"
#include "wireup/stream.h"

enum { MOST_SOCKETS = 256 };

struct batch {
    int count, answers;
    struct pollfd sockets[MOST_SOCKETS];
    struct kn_probed *nodes[MOST_SOCKETS];
};

static void note_outcome(struct batch *batch, struct kn_probed *node, int error)
{
    if (node->has_answered || (error && error != ECONNREFUSED))
        return;
    node->has_answered = true;
    batch->answers++;
}

static void connect_to(struct batch *batch, struct kn_probed *node, const struct in6_addr *address)
{
    const union kn_tcp_sockaddr to = kn_tcp_sockaddr_of(address, node->address.port);
    const int fd = socket(to.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return;
    kn_spare_descriptors_above(fd);
    const int error = connect(fd, &to.any, sizeof to) == 0 ? 0 : errno;
    if (error == EINPROGRESS) {
        batch->nodes[batch->count] = node;
        batch->sockets[batch->count++] = (struct pollfd){.fd = fd, .events = POLLOUT};
    } else {
        note_outcome(batch, node, error);
        kn_discard_socket(fd);
    }
}

static void await_answers(struct batch *batch, int enough)
{
    const int64_t deadline = kn_now() + KN_PROBE_TIME;
    for (int64_t left; batch->answers < enough && (left = deadline - kn_now()) > 0;) {
        const struct timespec limit = kn_timespec(left);
        ppoll(batch->sockets, batch->count, &limit, NULL);
        for (int i = 0; i < batch->count; i++) {
            struct pollfd *socket = &batch->sockets[i];
            int error = ETIMEDOUT;
            if (socket->fd < 0 || !socket->revents)
                continue;
            getsockopt(socket->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
            note_outcome(batch, batch->nodes[i], error);
            socket->fd = kn_discard_socket(socket->fd);
        }
    }
    while (batch->count)
        kn_discard_socket(batch->sockets[--batch->count].fd);
}

int kn_probe_nodes(struct kn_probed *nodes, int count, int enough, int64_t duration)
{
    struct batch batch = {0};
    const int64_t deadline = kn_running_time() + duration;
    do {
        for (int i = 0; i < count && batch.answers < enough; i++) {
            const struct kn_tcp_host *host = nodes[i].address.host;
            if (batch.count + host->usable > MOST_SOCKETS)
                await_answers(&batch, enough);
            for (int place = 0; place < host->usable && !nodes[i].has_answered; place++)
                connect_to(&batch, &nodes[i], &host->addresses.list[place]);
        }
        await_answers(&batch, enough);
    } while (batch.answers < enough && kn_running_time() < deadline);
    return batch.answers;
}
