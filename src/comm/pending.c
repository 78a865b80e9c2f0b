#include "comm/pending.h"

#include "p2p/p2p.h"
#include "p2p/transfer.h"

static const struct kn_comm *comm_of_transfer(const struct kn_request *request)
{
    if (!request || request->phase != KN_REQUEST_ACTIVE ||
        kn_request_own_class(request)->release != kn_transfer_release ||
        (request->unmatched && !kn_request_is_send(request)))
        return NULL;
    const struct kn_comm_base *comm = request->envelope.comm;
    return (const struct kn_comm *)(comm && comm->extended ? comm->extended : comm);
}

/* The pools list all requests, at no cost to a transfer. */
void kn_await_transfers(bool (*concerns)(const struct kn_comm *comm, const void *subject),
                        const void *subject)
{
    KN_FOR_EACH_ENDPOINT (endpoint) {
        KN_HOLD(endpoint);
        for (size_t place = 0, end = kn_request_pool_size(endpoint); place < end; place++) {
            const struct kn_comm *comm;
            KN_WAIT_UNTIL(!(comm = comm_of_transfer(kn_request_in_pool(endpoint, place))) ||
                          !concerns(comm, subject));
        }
    }
}
