/* The TCP transport, which reaches every process. docs/networks.md describes it. */
#include <errno.h>
#include <stdio.h>

#include "base/descriptors.h"
#include "base/log.h"
#include "transport/choice.h"
#include "transport/tcp/connect.h"
#include "transport/tcp/directory.h"
#include "transport/tcp/listener.h"

/* NULL, with errno, if there is no descriptor for it. */
static struct kn_tcp *start(struct kn_endpoint *endpoint)
{
    struct kn_tcp *tcp = kn_endpoint_state(endpoint, KN_STATE_TCP, sizeof *tcp);
    tcp->endpoint = endpoint;
    tcp->shares_time = kn_better_transport_is_used(&kn_transport_tcp);
    if (!kn_tcp_init(tcp))
        return NULL;
    kn_tcp_start_accepting(tcp);
    return tcp;
}

struct kn_tcp *kn_tcp_create(struct kn_endpoint *endpoint)
{
    struct kn_tcp *tcp = start(endpoint);
    if (!tcp)
        kn_fatal("there is no epoll descriptor for TCP: %s", kn_error_text(errno));
    return tcp;
}

static bool open_tcp(struct kn_reason *why)
{
    uint16_t port;
    if (!kn_tcp_find_own_addresses(why) || !kn_tcp_listen(&port, why))
        return false;
    if (kn_tcp_publish(port) != MPI_SUCCESS)
        kn_decline(why, "%s", kn_fault());
    else if (!start(kn_endpoints))
        kn_decline(why, "there is no epoll descriptor: %s", kn_error_text(errno));
    else
        return true;
    kn_tcp_stop_listening();
    return false;
}

static void for_each_state(void (*step)(struct kn_tcp *tcp))
{
    KN_FOR_EACH_ENDPOINT (endpoint) {
        KN_HOLD(endpoint);
        if (endpoint->states[KN_STATE_TCP])
            step(endpoint->states[KN_STATE_TCP]);
    }
}

static void close_epoll(struct kn_tcp *tcp)
{
    tcp->epoll = kn_discard_socket(tcp->epoll);
}

static void close_tcp(void)
{
    for_each_state(kn_tcp_stop_accepting);
    kn_tcp_stop_listening();
    for_each_state(kn_tcp_connectors_stop);
    for_each_state(kn_tcp_connections_announce_close);
    for_each_state(kn_tcp_connections_close);
    for_each_state(close_epoll);
}

const struct kn_transport kn_transport_tcp = {
    .name = "tcp",
    .eager_limit = 256 << 10,
    .connect = kn_tcp_connection_create,
    .try_send = kn_tcp_try_send,
    .push = kn_tcp_push,
    .poll = kn_tcp_poll,
    .is_flushed = kn_tcp_is_flushed,
    .fail = kn_tcp_fail,
    .prepare_sleep = kn_tcp_prepare_sleep,
    .listener = kn_tcp_listener,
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

const struct kn_candidate kn_candidate_tcp = {&kn_transport_tcp, .probe = probe_tcp,
                                              .fence = kn_tcp_fence};
