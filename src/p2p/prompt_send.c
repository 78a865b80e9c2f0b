#include "p2p/prompt_send.h"

/* About what it costs to wake the progress thread. */
#define PATIENCE_FOR_CTS (50 * KN_MICROSECOND)
/* A slow link must not keep the program from computing. */
#define PATIENCE_FOR_DATA (200 * KN_MICROSECOND)

/* After a receiver has not answered in time, so many sends go without the attempt. */
enum { BACKOFF = 16 };

void kn_note_cts(struct kn_peer *peer)
{
    const struct kn_endpoint *endpoint = peer->endpoint;
    if (kn_is_progress_thread() ||
        (endpoint->polls_since_isend == 1 && kn_now() - endpoint->isend_time > PATIENCE_FOR_CTS))
        kn_note_overlapped_send(peer);
}

struct kn_request *kn_post_prompt_send(struct kn_peer *peer, const struct kn_envelope *to,
                                       const struct kn_data *data)
{
    struct kn_endpoint *endpoint = peer->endpoint;
    atomic_store_explicit(&endpoint->control->awaits_cts, true, memory_order_relaxed);
    struct kn_request *send = kn_post_send(to, data, KN_SEND_STANDARD);
    const int64_t start = kn_now();
    while (send->phase == KN_REQUEST_ACTIVE && kn_endpoint_may_spin(endpoint) &&
           kn_now() - start < (send->unmatched ? PATIENCE_FOR_CTS : PATIENCE_FOR_DATA))
        if (!kn_poll_transports(endpoint))
            kn_relax();
    atomic_store_explicit(&endpoint->control->awaits_cts, false, memory_order_relaxed);
    if (send->unmatched)
        peer->overlapped_sends = -BACKOFF;
    return send;
}
