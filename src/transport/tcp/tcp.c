/* The TCP transport, which reaches every process. docs/networks.md describes it. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "transport/choice.h"
#include "transport/tcp/connect.h"
#include "transport/tcp/directory.h"
#include "transport/tcp/listener.h"

static void close_tcp(void)
{
    struct kn_tcp *tcp = kn_tcp_state();
    kn_tcp_stop_listening(tcp);
    kn_tcp_connectors_stop(tcp);
    kn_tcp_connections_close(tcp);
    close(tcp->epoll);
    tcp->epoll = -1;
}

static bool open_tcp(struct kn_reason *why)
{
    struct kn_tcp *tcp = kn_tcp_state();
    if (!kn_tcp_find_own_addresses(why))
        return false;
    if (!kn_tcp_start(tcp))
        return kn_decline(why, "there is no epoll descriptor: %s", kn_error_text(errno));
    tcp->shares_time = kn_better_transport_is_used(&kn_transport_tcp);
    uint16_t port;
    if (kn_tcp_listen(tcp, &port, why) &&
        (kn_tcp_publish(port) == MPI_SUCCESS || kn_decline(why, "%s", kn_fault())))
        return true;
    close_tcp();
    return false;
}

const struct kn_transport kn_transport_tcp = {
    .name = "tcp",
    .eager_limit = 256 << 10,
    .connect = kn_tcp_connection_create,
    .try_send = kn_tcp_try_send,
    .push = kn_tcp_push,
    .poll = kn_tcp_poll,
    .is_flushed = kn_tcp_is_flushed,
    .prepare_sleep = kn_tcp_prepare_sleep,
    .close = close_tcp,
};

static bool probe_tcp(const struct kn_transport *transport, struct kn_probe *probe)
{
    struct kn_probe_result *result = probe->result;
    if (!open_tcp(&result->why))
        return false;
    snprintf(result->device, sizeof result->device, "%s", kn_tcp_best_interface());
    return true;
}

const struct kn_candidate kn_candidate_tcp = {&kn_transport_tcp, .probe = probe_tcp};
