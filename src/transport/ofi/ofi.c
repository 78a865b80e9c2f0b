/* The driver for libfabric. A frame is a message, and a zcopy chunk is read with fi_read(). */
#include <rdma/fi_atomic.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdio.h>

#include "transport/ofi/resources.h"

/* Each read also takes messages from the network, which the library keeps without limit unless they
 * are handed on as fast. */
enum { COMPLETIONS_PER_POLL = 2 * KN_OFI_RECEIVES };

_Static_assert(sizeof(struct fi_context2) <= offsetof(struct kn_work_request, queued),
               "a work request begins with the provider's context");

static void deregister(void *registration)
{
    fi_close(&((struct fid_mr *)registration)->fid);
}

/* A provider that has no room, or is still connecting, asks for a poll and another try. */
static enum kn_post_status follow(struct kn_work_request *wr, ssize_t result)
{
    if (kn_likely(result == 0))
        return KN_POSTED;
    if (result != -FI_EAGAIN) {
        kn_work_request_fail(wr, kn_ofi.fi_strerror((int)-result));
        return KN_POSTED;
    }
    if (wr->registration)
        deregister(wr->registration);
    wr->registration = NULL;
    return KN_NO_ROOM;
}

static bool register_for(struct kn_work_request *wr, void *base, size_t bytes, uint64_t access)
{
    struct fid_mr *region = NULL;
    kn_ofi_register(wr->worker->objects, base, bytes, access, &region);
    wr->registration = region;
    return region;
}

static uint64_t remote_address_of(const struct kn_ofi_resources *own, const void *base)
{
    return own->mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)base : 0;
}

static enum kn_post_status send_buffer(struct kn_work_request *wr, size_t bytes)
{
    struct kn_ofi_resources *own = wr->worker->objects;
    return follow(wr, fi_send(own->ep, wr->buffer, bytes, kn_ofi_descriptor(own->send_region),
                              wr->conn->address, wr));
}

static enum kn_post_status send_zcopy(struct kn_work_request *wr, void *from, size_t bytes)
{
    if (!register_for(wr, from, bytes, FI_REMOTE_READ))
        return KN_UNREGISTERED;
    struct kn_remote_buffer source = {remote_address_of(wr->worker->objects, from),
                                      fi_mr_key(wr->registration), bytes};
    memcpy(wr->buffer + sizeof(struct kn_frame), &source, sizeof source);
    return send_buffer(wr, sizeof(struct kn_frame) + sizeof source);
}

static enum kn_post_status transfer(struct kn_work_request *wr, const struct kn_remote *remote,
                                    bool is_put, size_t offset, void *local, size_t bytes)
{
    struct kn_ofi_resources *own = wr->worker->objects;
    if (own->mr_mode & FI_MR_LOCAL && local != wr->buffer &&
        !register_for(wr, local, bytes, is_put ? FI_WRITE : FI_READ))
        return KN_UNREGISTERED;
    void *descriptor = kn_ofi_descriptor(wr->registration ?: own->send_region);
    struct fi_msg_rma message = {
        .msg_iov = &(struct iovec){local, bytes},
        .desc = &descriptor,
        .iov_count = 1,
        .addr = wr->conn->address,
        .rma_iov = &(struct fi_rma_iov){remote->address + offset, bytes, remote->key},
        .rma_iov_count = 1,
        .context = wr};
    return follow(wr, is_put ? fi_writemsg(own->ep, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE)
                             : fi_readmsg(own->ep, &message, FI_COMPLETION));
}

static enum kn_post_status read_zcopy(struct kn_work_request *wr,
                                      const struct kn_remote_buffer *source, void *to)
{
    struct kn_remote remote = {.address = source->address, .key = source->key};
    return transfer(wr, &remote, false, 0, to, source->bytes);
}

static enum kn_post_status update(struct kn_work_request *wr, const struct kn_remote *remote,
                                  enum kn_atomic atomic, size_t offset, size_t bytes)
{
    struct kn_ofi_resources *own = wr->worker->objects;
    struct kn_atomic_words *words = (struct kn_atomic_words *)wr->buffer;
    void *descriptor = kn_ofi_descriptor(own->send_region);
    enum fi_datatype word = bytes == sizeof(uint64_t) ? FI_UINT64 : FI_UINT32;
    fi_addr_t peer = wr->conn->address;
    uint64_t address = remote->address + offset;
    if (atomic == KN_ATOMIC_COMPARE_SWAP)
        return follow(wr,
                      fi_compare_atomic(own->ep, &words->operand, 1, descriptor, &words->expected,
                                        descriptor, &words->result, descriptor, peer, address,
                                        remote->key, word, FI_CSWAP, wr));
    return follow(wr, fi_fetch_atomic(own->ep, &words->operand, 1, descriptor, &words->result,
                                      descriptor, peer, address, remote->key, word,
                                      atomic == KN_ATOMIC_ADD ? FI_SUM : FI_ATOMIC_WRITE, wr));
}

static bool register_memory(struct kn_fabric_worker *worker, struct kn_memory_region *region,
                            size_t bytes)
{
    struct fid_mr *mr;
    if (kn_ofi_register(worker->objects, region->base, bytes, FI_REMOTE_READ | FI_REMOTE_WRITE,
                        &mr) != 0)
        return false;
    uint64_t key = fi_mr_key(mr);
    region->registration = mr;
    kn_memory_region_set_key(region, remote_address_of(worker->objects, region->base), &key,
                             sizeof key);
    return true;
}

static void unpack_key(struct kn_remote *remote, const void *key)
{
    memcpy(&remote->key, key, sizeof remote->key);
}

static bool connect_to(struct kn_fabric_connection *conn, const void *address,
                       struct kn_reason *problem)
{
    const struct kn_ofi_resources *own = conn->state->worker->objects;
    fi_addr_t known;
    if (fi_av_insert(own->addresses, address, 1, &known, 0, NULL) != 1)
        return kn_decline(problem,
                          "libfabric refuses its address; KOINE_TRANSPORTS=shm,tcp avoids it");
    conn->address = known;
    return true;
}

static bool is_receive(const struct kn_ofi_resources *own, const void *context)
{
    return (uintptr_t)context - (uintptr_t)own->receives < sizeof own->receives;
}

static void take_completion(struct kn_fabric_worker *worker, const struct fi_cq_msg_entry *entry)
{
    struct kn_ofi_resources *own = worker->objects;
    if (!is_receive(own, entry->op_context)) {
        if (entry->op_context)
            kn_work_request_complete(entry->op_context);
        return;
    }
    struct kn_ofi_receive *receive = entry->op_context;
    const size_t frame_bytes = sizeof(struct kn_frame);
    if (entry->len >= frame_bytes)
        kn_fabric_arrived(worker, receive->buffer, receive->buffer + frame_bytes,
                          entry->len - frame_bytes);
    kn_list_append(&own->unposted, &receive->unposted);
}

static KN_COLD void take_error(const struct kn_ofi_resources *own, ssize_t result)
{
    /* Newer libraries have added to the end of the entry. */
    struct {
        struct fi_cq_err_entry entry;
        uint64_t room[8];
    } error = {0};
    if (result != -FI_EAVAIL || fi_cq_readerr(own->completions, &error.entry, 0) != 1)
        error.entry.err = (int)-result;
    const char *problem = kn_ofi.fi_strerror(error.entry.err);
    if (error.entry.op_context && !is_receive(own, error.entry.op_context))
        kn_work_request_fail(error.entry.op_context, problem);
    else
        kn_transport_failed("a message has been lost on ofi: %s", problem);
}

static bool poll_completions(struct kn_fabric_worker *worker)
{
    struct kn_ofi_resources *own = worker->objects;
    /* Posting only now keeps it out of the time between a message and its answer. */
    int refusal = own->unposted.first ? kn_ofi_post_receives(own) : 0;
    if (kn_unlikely(refusal))
        kn_transport_failed("libfabric refuses a receive: %s", kn_ofi.fi_strerror(-refusal));
    struct fi_cq_msg_entry entries[COMPLETIONS_PER_POLL];
    ssize_t count = fi_cq_read(own->completions, entries, COMPLETIONS_PER_POLL);
    if (kn_unlikely(count < 0 && count != -FI_EAGAIN))
        take_error(own, count);
    for (ssize_t i = 0; i < count; i++)
        take_completion(worker, &entries[i]);
    return count > 0 || count == -FI_EAVAIL;
}

static int arm(struct kn_fabric_worker *worker, int64_t *timeout)
{
    const struct kn_ofi_resources *own = worker->objects;
    struct fid *queue = &own->completions->fid;
    int result = worker->wait_fd < 0 ? -FI_ENOSYS : fi_trywait(own->fabric, &queue, 1);
    if (result == -FI_EAGAIN)
        *timeout = 0;
    return result == 0 ? worker->wait_fd : -1;
}

const struct kn_driver kn_driver_ofi = {
    .environment = kn_ofi_environment,
    .needs_fin = true,
    .bind = kn_ofi_bind,
    .open = kn_ofi_open,
    .open_worker = kn_ofi_open_worker,
    .close_worker = kn_ofi_close_worker,
    .connect = connect_to,
    .close = kn_ofi_close,
    .poll = poll_completions,
    .arm = arm,
    .send = send_buffer,
    .send_zcopy = send_zcopy,
    .read_zcopy = read_zcopy,
    .transfer = transfer,
    .atomic = update,
    .register_memory = register_memory,
    .deregister = deregister,
    .unpack_key = unpack_key,
};
