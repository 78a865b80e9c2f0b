#include "comm/pending.h"

#include "p2p/p2p.h"
#include "p2p/transfer.h"

/* Requests keep their handles, so the table of handles lists them all at no cost to a transfer. */
static const struct kn_comm *comm_of_transfer(size_t handle)
{
    const struct kn_request *request = kn_import((void *)handle, KN_REQUEST);
    if (!request || request->phase != KN_REQUEST_ACTIVE ||
        request->class->release != kn_transfer_release ||
        (request->unmatched && !kn_request_is_send(request)))
        return NULL;
    const struct kn_comm_base *comm = request->envelope.comm;
    return (const struct kn_comm *)(comm->extended ? comm->extended : comm);
}

void kn_await_transfers(bool (*concerns)(const struct kn_comm *comm, const void *subject),
                        const void *subject)
{
    for (size_t handle = KN_FIRST_USER_HANDLE, end = kn_handles_used(); handle < end; handle++) {
        const struct kn_comm *comm;
        KN_WAIT_UNTIL(!(comm = comm_of_transfer(handle)) || !concerns(comm, subject));
    }
}
