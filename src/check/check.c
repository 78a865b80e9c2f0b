#include "check/check.h"

#include "check/buffers.h"
#include "check/requests.h"
#include "check/threads.h"
#include "debug/site.h"
#include "wireup/wireup.h"

void kn_check_begin(struct kn_checked_call *call, void *return_address, bool is_persistent)
{
    *call = (struct kn_checked_call){
        .side = {kn_job.rank, kn_call, kn_checked_kinds ? kn_site_here(return_address) : ""},
        .return_address = return_address,
        .is_persistent = is_persistent};
    kn_check_thread(call->side);
}

int kn_check_end(struct kn_checked_call *call, int rc, struct kn_request **request)
{
    if (rc == MPI_SUCCESS && request && *request) {
        kn_check_follow_request(call, request);
        return rc;
    }
    if (call->operation)
        call->operation->class->destroy(call->operation);
    kn_buffers_return(&call->buffers);
    kn_buffers_free(&call->buffers);
    return rc;
}
