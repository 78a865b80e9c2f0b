/* The transport to a process that has failed. */
#include "transport/failure.h"

static bool drop(struct kn_peer *peer, const struct kn_header *header, const struct kn_data *data)
{
    return true;
}

static bool drop_pending(struct kn_peer *peer, struct kn_pending_send *pending)
{
    return true;
}

static void fail(struct kn_peer *peer, const char *text)
{
    kn_peer_failed(&(struct kn_failure){peer->proc, KN_FAILURE_CONFIRMED, text, peer, NULL});
}

const struct kn_transport kn_transport_null = {
    .name = "none",
    .try_send = drop,
    .push = drop_pending,
    .fail = fail,
};
