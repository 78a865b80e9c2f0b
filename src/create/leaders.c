#include "create/leaders.h"

#include <assert.h>

#include "base/error.h"
#include "base/memory.h"
#include "object/error_class.h"

enum { EXCHANGES = 2 };

static int check_watched(const struct kn_leaders *leaders)
{
    if (!leaders->watched)
        return MPI_SUCCESS;
    const struct kn_comm_base *comm = &leaders->watched->base;
    KN_HOLD(kn_endpoint_of(comm));
    return kn_comm_fault(comm) ? kn_fail_for_comm(comm) : MPI_SUCCESS;
}

static void free_buffer(struct kn_request *request, void *buffer)
{
    free(buffer);
}

/* As kn_request_finish(), but a message that it gives up waiting for stays under way. So that has a
 * buffer of its own, which this copies to `place` and frees. */
static int finish(const struct kn_leaders *leaders, struct kn_request *request,
                  struct kn_data buffer, const struct kn_data *place, struct kn_status *status)
{
    int rc = MPI_SUCCESS;
    /* The first test may give up the lock. */
    KN_WAIT_FOR(.request = request,
                (rc = check_watched(leaders)) || request->phase == KN_REQUEST_COMPLETE);
    if (rc) {
        kn_request_then(request, free_buffer, buffer.base);
        return rc;
    }
    rc = kn_request_finish(request, status);
    if (place)
        kn_data_copy(place, &buffer);
    free(buffer.base);
    return rc;
}

int kn_leaders_exchange(struct kn_leaders *leaders, struct kn_data ours, struct kn_data theirs)
{
    assert(leaders->other.comm);
    KN_HOLD(kn_endpoint_of(leaders->other.comm));
    leaders->exchanges++;
    const struct kn_data out = kn_data_bytes(kn_allocate(ours.bytes, 1), ours.bytes);
    const struct kn_data in = kn_data_bytes(kn_allocate(theirs.bytes, 1), theirs.bytes);
    kn_data_copy(&out, &ours);
    struct kn_request *receive = kn_post_receive(&leaders->other, &in);
    struct kn_request *send = kn_post_send(&leaders->other, &out, KN_SEND_STANDARD);
    const int sent = kn_error_capture(finish(leaders, send, out, NULL, NULL));
    struct kn_status status = {0};
    KN_TRY(finish(leaders, receive, in, &theirs, &status));
    if (status.bytes == 1)
        return kn_fail(*(uint8_t *)theirs.base, "the call has failed in the remote group");
    return sent;
}

int kn_leaders_fail(struct kn_leaders *leaders, int rc)
{
    const int code = kn_error_capture(rc);
    const uint8_t class = (uint8_t)kn_error_class_of(code);
    while (leaders->exchanges < EXCHANGES)
        kn_leaders_exchange(leaders, kn_data_bytes(&class, 1), kn_data_bytes(&(uint8_t){0}, 1));
    kn_forget_fault();
    return code;
}
