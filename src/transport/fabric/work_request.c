#include "transport/fabric/work_request.h"

#include "base/memory.h"
#include "transport/fabric/connection.h"

enum {
    RESERVE = 32,
    /* Covers a fast network's round trip, and leaves most work requests to other peers. */
    MOST_PER_CONNECTION = 64,
};

int kn_work_requests_out;

static char *buffers;
/* The one that completed last is used first, so that few buffers are ever touched. */
static struct kn_list idle;

char *kn_work_request_buffers(void)
{
    static struct kn_work_request *work_requests;
    if (buffers)
        return buffers;
    buffers = kn_allocate(KN_WORK_REQUESTS, KN_FRAME_BYTES);
    work_requests = kn_allocate(KN_WORK_REQUESTS, sizeof *work_requests);
    for (size_t i = 0; i < KN_WORK_REQUESTS; i++) {
        work_requests[i].buffer = buffers + i * KN_FRAME_BYTES;
        kn_list_append(&idle, &work_requests[i].queued);
    }
    return buffers;
}

struct kn_work_request *kn_work_request_get(struct kn_fabric_connection *conn, bool urgent)
{
    int most = conn->has_answered ? MOST_PER_CONNECTION : 1;
    if (urgent ? !idle.last
               : kn_work_requests_out >= KN_WORK_REQUESTS - RESERVE || conn->work_requests >= most)
        return NULL;
    struct kn_work_request *wr = KN_CONTAINER(idle.last, struct kn_work_request, queued);
    kn_list_remove(&idle, &wr->queued);
    kn_work_requests_out++;
    conn->work_requests++;
    wr->conn = conn;
    wr->completions_left = 1;
    wr->on_complete = NULL;
    return wr;
}

void kn_work_request_put(struct kn_work_request *wr)
{
    kn_work_requests_out--;
    wr->conn->work_requests--;
    kn_list_append(&idle, &wr->queued);
}

void kn_work_request_complete(struct kn_work_request *wr)
{
    if (--wr->completions_left)
        return;
    if (kn_unlikely(!wr->conn->has_answered))
        kn_fabric_connection_answered(wr->conn);
    if (wr->registration)
        wr->conn->fabric->driver->deregister(wr->registration);
    wr->registration = NULL;
    if (wr->on_complete)
        wr->on_complete(wr);
    kn_work_request_put(wr);
}

void kn_work_request_fail(struct kn_work_request *wr, const char *problem)
{
    kn_fabric_connection_fail(wr->conn, KN_FAILURE_MAY_HAVE_EXITED, problem);
    if (kn_fabrics_are_closing)
        kn_work_request_complete(wr);
}
