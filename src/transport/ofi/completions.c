/* Reading libfabric's completion queues. */
#include <rdma/fi_errno.h>

#include "base/memory.h"
#include "transport/ofi/resources.h"
#include "wireup/pmi/supervisor.h"

enum {
    /* Each read also takes messages from the network, which the library keeps without limit unless
     * they are handed on as fast. */
    COMPLETIONS_PER_POLL = 2 * KN_OFI_RECEIVES,
    /* While no long message is under way, the other rails only answer proofs. */
    POLLS_PER_IDLE_RAIL = 256,
};

/* A provider that has no room, or is still connecting, asks for a poll and another try. */
enum kn_post_status kn_ofi_follow(struct kn_work_request *wr, ssize_t result)
{
    if (kn_unlikely(result) && result != -FI_EAGAIN)
        kn_work_request_fail(wr, kn_ofi.fi_strerror((int)-result));
    return result == -FI_EAGAIN ? KN_NO_ROOM : KN_POSTED;
}

struct kn_work_request *kn_ofi_new_context(struct kn_fabric_worker *worker)
{
    struct kn_work_request *context = KN_NEW(struct kn_work_request);
    context->worker = worker;
    kn_list_append(&((struct kn_ofi_resources *)worker->objects)->contexts, &context->queued);
    return context;
}

static void free_context(struct kn_work_request *context)
{
    kn_list_remove(&((struct kn_ofi_resources *)context->worker->objects)->contexts,
                   &context->queued);
    free(context);
}

bool kn_ofi_context_posted(struct kn_work_request *context, ssize_t result)
{
    if (result)
        free_context(context);
    return !result;
}

static void end_context(struct kn_work_request *context, bool has_failed)
{
    context->has_failed = has_failed;
    if (context->on_complete)
        context->on_complete(context);
    free_context(context);
}

static bool is_receive(const struct kn_ofi_resources *own, const void *context)
{
    return (uintptr_t)context - (uintptr_t)own->receives < sizeof own->receives;
}

KN_INLINE void release_receive(struct kn_ofi_resources *own, struct kn_ofi_receive *receive,
                               uint64_t flags)
{
    if (!own->uses_multi_receive || flags & FI_MULTI_RECV)
        kn_list_append(&own->unposted, &receive->unposted);
}

static void take_received(struct kn_fabric_worker *worker, const struct fi_cq_data_entry *entry)
{
    struct kn_ofi_resources *own = worker->objects;
    struct kn_ofi_receive *receive = entry->op_context;
    const size_t frame_bytes = sizeof(struct kn_frame);
    const char *frame = own->uses_multi_receive ? entry->buf : receive->buffer;
    /* A buffer for many messages may be released by an entry that has none. */
    bool has_message = !own->uses_multi_receive || entry->flags & ~FI_MULTI_RECV;
    if (has_message && entry->len >= frame_bytes)
        kn_fabric_arrived(worker, frame, frame + frame_bytes, entry->len - frame_bytes);
    release_receive(own, receive, entry->flags);
}

/* The frame lies in the provider's own buffer. */
static void take_buffered(struct kn_fabric_worker *worker, const struct fi_cq_data_entry *entry)
{
    const size_t frame_bytes = sizeof(struct kn_frame);
    if (entry->len >= frame_bytes && !(entry->flags & FI_MORE))
        kn_fabric_arrived(worker, entry->buf, (char *)entry->buf + frame_bytes,
                          entry->len - frame_bytes);
    fi_recvmsg(kn_ofi_ep(worker), &(struct fi_msg){.context = entry->op_context}, FI_DISCARD);
}

KN_INLINE bool is_buffered(const struct kn_ofi_resources *own, int rail, uint64_t flags)
{
    return own->uses_buffered_receive && !rail && flags & FI_RECV;
}

static KN_COLD void take_error(struct kn_ofi_resources *own, int rail, ssize_t result)
{
    /* Newer libraries have added to the end of the entry. */
    struct {
        struct fi_cq_err_entry entry;
        uint64_t room[8];
    } error = {0};
    bool has_entry =
        result == -FI_EAVAIL && fi_cq_readerr(own->rails[rail].completions, &error.entry, 0) == 1;
    const char *problem = kn_ofi.fi_strerror(has_entry ? error.entry.err : (int)-result);
    struct kn_work_request *wr =
        is_receive(own, error.entry.op_context) || is_buffered(own, rail, error.entry.flags)
            ? NULL
            : error.entry.op_context;
    /* Its sender may have died in the midst of a frame. */
    if (error.entry.op_context && is_receive(own, error.entry.op_context))
        release_receive(own, error.entry.op_context, error.entry.flags);
    if (wr && wr->conn)
        kn_work_request_fail(wr, problem);
    else if (wr)
        end_context(wr, true);
    /* An injected frame names no peer. If it was for a rank that has left, a later one will tell.
     */
    else if (!has_entry || error.entry.op_context || !kn_supervisor_knows_any_has_left())
        kn_fabric_note_loss(&kn_fabric_ofi, problem);
}

KN_INLINE bool poll_rail(struct kn_fabric_worker *worker, int rail)
{
    struct kn_ofi_resources *own = worker->objects;
    struct fi_cq_data_entry entries[COMPLETIONS_PER_POLL];
    ssize_t count = fi_cq_read(own->rails[rail].completions, entries, COMPLETIONS_PER_POLL);
    if (kn_unlikely(count < 0 && count != -FI_EAGAIN))
        take_error(own, rail, count);
    for (ssize_t i = 0; i < count; i++) {
        struct kn_work_request *wr = entries[i].op_context;
        if (is_receive(own, wr))
            take_received(worker, &entries[i]);
        else if (is_buffered(own, rail, entries[i].flags))
            take_buffered(worker, &entries[i]);
        else if (wr && wr->conn)
            kn_work_request_complete(wr);
        else if (wr)
            end_context(wr, false);
    }
    return count > 0 || count == -FI_EAVAIL;
}

static KN_NOINLINE bool poll_other_rails(struct kn_fabric_worker *worker)
{
    struct kn_ofi_resources *own = worker->objects;
    if (!worker->pool.out[true] && ++own->polls % POLLS_PER_IDLE_RAIL)
        return false;
    bool happened = false;
    for (int rail = 1; rail < kn_ofi.rail_count; rail++)
        happened |= poll_rail(worker, rail);
    return happened;
}

bool kn_ofi_poll(struct kn_fabric_worker *worker)
{
    struct kn_ofi_resources *own = worker->objects;
    /* Posting only now keeps it out of the time between a message and its answer. */
    int refusal = own->unposted.first ? kn_ofi_post_receives(own) : 0;
    if (kn_unlikely(refusal))
        kn_transport_failed("libfabric refuses a receive: %s", kn_ofi.fi_strerror(-refusal));
    bool happened = poll_rail(worker, 0);
    return (kn_unlikely(kn_ofi.rail_count > 1) && poll_other_rails(worker)) || happened;
}

int kn_ofi_arm(struct kn_fabric_worker *worker, int64_t *timeout)
{
    const struct kn_ofi_rail *rail = ((const struct kn_ofi_resources *)worker->objects)->rails;
    struct fid *queue = &rail->completions->fid;
    int result = worker->wait_fd < 0 ? -FI_ENOSYS : fi_trywait(rail->fabric, &queue, 1);
    if (result == -FI_EAGAIN)
        *timeout = 0;
    return result == 0 ? worker->wait_fd : -1;
}
